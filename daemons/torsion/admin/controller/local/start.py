"""`torsion local up`: writes a local cluster's files and starts what is not running."""

import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from msgspec.structs import replace

from torsion.admin.controller.local.files import write_files
from torsion.admin.controller.local.processes import HEAD_DAEMONS, MOM_PREFIX, REDIS, WEB, Processes
from torsion.admin.controller.site.description import BATCH_PORT
from torsion.admin.local_directory import (
    LIBTORQUE_SOCKET,
    LOOPBACK,
    SERVER_HOST,
    LocalDirectory,
    LocalSpec,
)
from torsion.admin.server_queries import all_nodes
from torsion.authd.batch.listeners import is_in_use
from torsion.bus.torn_log import cut_off_torn_write
from torsion.commands.framework.session import Session
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.errors import Failure, listed
from torsion.protocol.client.replies import Description, Done
from torsion.protocol.client.requests import (
    Assignment,
    Configure,
    Declare,
    Describe,
    QmgrCommand,
    QmgrObject,
)
from torsion.runtime.daemon import AUTHD
from torsion.runtime.settings import LibtorqueSettings

_PATIENCE_SECONDS = 90
_PORTS = range(20000, 32000)  # below those that the kernel hands to outgoing connections


def bring_up(
    directory: LocalDirectory, nodes: int | None, np: int | None, libtorque: str | None = None
) -> LocalSpec:
    """`libtorque` is the path of its socket, or empty to switch it off. None changes nothing."""
    redis_server = shutil.which("redis-server")
    if not redis_server:
        advice = "install Redis 7 or later, as with `sudo apt-get install redis-server`"
        raise Failure(f"redis-server is not on PATH; {advice}")
    os.umask(0o022)
    os.environ.pop("NOTIFY_SOCKET", None)
    with directory.locked():
        processes = Processes(directory)
        before = directory.load_spec() or LocalSpec(
            nodes or LocalSpec().nodes, np or LocalSpec().np
        )
        if REDIS not in processes.running() and not _is_free(before.port):
            processes.stop(processes.running())  # they know the old port
            before = replace(before, port=_free_port(besides=before.web_port))
        if WEB not in processes.running() and not _is_free(before.web_port):
            before = replace(before, web_port=_free_port(besides=before.port))
        before = _with_libtorque(before, libtorque, processes)
        directory.save_spec(before)
        spec = replace(before, nodes=nodes or before.nodes, np=np or before.np)
        # Nodes that are to go keep their MOMs until the server has agreed.
        if write_files(directory, replace(spec, nodes=max(spec.nodes, before.nodes))):
            processes.stop([REDIS])
        _start_what_is_missing(directory, spec, processes, redis_server)
        _install_commands(directory)
        _while_alive(processes, lambda: _configure(directory, processes, before, spec))
        processes.stop(MOM_PREFIX + name for name in before.node_names[spec.nodes :])
    return spec


def _with_libtorque(spec: LocalSpec, wanted: str | None, processes: Processes) -> LocalSpec:
    current = spec.libtorque.socket if spec.libtorque else ""
    path = current if wanted is None else wanted
    if path == current and (not path or AUTHD.name in processes.running()):
        return spec
    if path and is_in_use(path):
        advice = "stop the cluster or the trqauthd that has it, or use --no-libtorque"
        raise Failure(f"{path} is in use, and libtorque knows no other path; {advice}")
    processes.stop([AUTHD.name])
    if not path:
        return replace(spec, libtorque=None)
    # Only the cluster that has libtorque's own path takes libtorque's own port.
    usual = BATCH_PORT if path == LIBTORQUE_SOCKET else 0
    port = spec.libtorque.port if spec.libtorque and path == current else usual
    while not _is_free(port) or port == spec.web_port:
        port = _free_port(besides=spec.port)
    return replace(spec, libtorque=LibtorqueSettings(path, port))


def _free_port(besides: int) -> int:
    return next(port for port in random.sample(_PORTS, 1000) if port != besides and _is_free(port))


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return port != 0


def _start_what_is_missing(
    directory: LocalDirectory, spec: LocalSpec, processes: Processes, redis_server: str
) -> None:
    def daemon(package: str, host: str) -> list[str]:
        return [sys.executable, "-m", f"torsion.{package}", "--config", str(directory.config(host))]

    wanted = {
        REDIS: [redis_server, str(directory.redis / "redis.conf")],
        **{name: daemon(package, SERVER_HOST) for name, package in HEAD_DAEMONS.items()},
        **{MOM_PREFIX + node: daemon("mom", node) for node in spec.node_names},
    }
    running = processes.running()
    if REDIS not in running:
        cut_off_torn_write(directory.redis)
    for name, argv in wanted.items():
        if name not in running:
            processes.start(name, argv)


def _install_commands(directory: LocalDirectory) -> None:
    options = ["--bin", str(directory.commands), "--socket", str(directory.socket)]
    options += ["--share", str(directory.path / "share")]  # man looks beside each PATH entry
    argv = [sys.executable, "-m", "torsion.admin.controller.install_commands", *options]
    result = subprocess.run(argv, capture_output=True, text=True, cwd="/")
    if result.returncode:
        raise Failure(
            f"cannot write the commands into {directory.commands}: {result.stderr.strip()}"
        )


def _while_alive(processes: Processes, work: Callable[[], None]) -> None:
    """Runs `work` in a thread, and fails at once if a daemon dies, for which it would wait long."""
    outcome: Future[None] = Future()

    def report() -> None:
        try:
            work()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=report, daemon=True).start()
    while not wait([outcome], timeout=0.05).done:
        processes.check_started()
    processes.check_started()
    outcome.result()


def _configure(
    directory: LocalDirectory, processes: Processes, before: LocalSpec, spec: LocalSpec
) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with Session(directory.socket, _PATIENCE_SECONDS) as session:
        if not (session.ask(Describe(), Description).queues or all_nodes(session)):  # a new server
            session.ask(Declare(_first_directives(directory)), Done)
        if changes := _resize(before, spec, set(all_nodes(session))):
            session.ask(Configure(changes), Done)
        directory.save_spec(spec)
        # The server may still count a daemon's predecessor as running.
        while missing := processes.starting() or _missing(session, spec):
            if time.monotonic() > deadline:
                raise Failure(
                    f"no word from {listed(missing)}; the logs are under {directory.path}"
                )
            time.sleep(0.03)


def _first_directives(directory: LocalDirectory) -> tuple[QmgrCommand, ...]:
    qmgr, nodes = directory.settings / "server.qmgr", directory.settings / "nodes"
    return (
        *parse_declaration(qmgr.read_bytes(), str(qmgr)),
        *parse_nodes_file(nodes.read_bytes(), str(nodes)),
    )


def _resize(before: LocalSpec, spec: LocalSpec, known: set[str]) -> tuple[QmgrCommand, ...]:
    """Returns only what --nodes and --np changed, so that whatever was set with qmgr stays."""
    slots = (Assignment("np", "=", str(spec.np)),)
    added = [name for name in spec.node_names[before.nodes :] if name not in known]
    removed = [name for name in before.node_names[spec.nodes :] if name in known]
    resized = [name for name in spec.node_names if name in known and spec.np != before.np]
    return (
        *(QmgrCommand("create", QmgrObject.NODE, (name,), slots) for name in added),
        *(QmgrCommand("delete", QmgrObject.NODE, (name,)) for name in removed),
        *(QmgrCommand("set", QmgrObject.NODE, (name,), slots) for name in resized),
    )


def _missing(session: Session, spec: LocalSpec) -> list[str]:
    ours = set(spec.node_names)
    silent = [name for name, row in all_nodes(session).items() if row.node.down and name in ours]
    scheduling = session.ask(Describe(), Description).scheduler_running
    silent += [WEB] * _is_free(spec.web_port)  # a request would make it load its libraries
    return silent if scheduling else ["pbs_sched", *silent]
