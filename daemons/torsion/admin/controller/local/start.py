"""`torsion local up`."""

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
from torsion.admin.local_directory import LOOPBACK, SERVER_HOST, LocalDirectory, LocalSpec
from torsion.admin.server_queries import all_nodes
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

_PATIENCE_SECONDS = 90
_PORTS = range(20000, 32000)  # below those that the kernel hands to outgoing connections


def bring_up(folder: LocalDirectory, nodes: int | None, np: int | None) -> LocalSpec:
    redis_server = shutil.which("redis-server")
    if not redis_server:
        advice = "install Redis 7 or later, as with `sudo apt-get install redis-server`"
        raise Failure(f"redis-server is not on PATH; {advice}")
    os.umask(0o022)
    os.environ.pop("NOTIFY_SOCKET", None)
    with folder.locked():
        processes = Processes(folder)
        before = folder.recall() or LocalSpec(nodes or LocalSpec().nodes, np or LocalSpec().np)
        if REDIS not in processes.running() and not _is_free(before.port):
            processes.stop(processes.running())  # they know the old port
            before = replace(before, port=_free_port(besides=before.web_port))
        if WEB not in processes.running() and not _is_free(before.web_port):
            before = replace(before, web_port=_free_port(besides=before.port))
        folder.remember(before)
        shape = replace(before, nodes=nodes or before.nodes, np=np or before.np)
        # Nodes that are to go keep their MOMs until the server has agreed.
        if write_files(folder, replace(shape, nodes=max(shape.nodes, before.nodes))):
            processes.stop([REDIS])
        _start_what_is_missing(folder, shape, processes, redis_server)
        _install_commands(folder)
        _while_alive(processes, lambda: _configure(folder, processes, before, shape))
        processes.stop(MOM_PREFIX + name for name in before.node_names[shape.nodes :])
    return shape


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
    folder: LocalDirectory, shape: LocalSpec, processes: Processes, redis_server: str
) -> None:
    def daemon(package: str, host: str) -> list[str]:
        return [sys.executable, "-m", f"torsion.{package}", "--config", str(folder.config(host))]

    wanted = {
        REDIS: [redis_server, str(folder.redis / "redis.conf")],
        **{name: daemon(package, SERVER_HOST) for name, package in HEAD_DAEMONS.items()},
        **{MOM_PREFIX + node: daemon("mom", node) for node in shape.node_names},
    }
    running = processes.running()
    if REDIS not in running:
        cut_off_torn_write(folder.redis)
    for name, argv in wanted.items():
        if name not in running:
            processes.start(name, argv)


def _install_commands(folder: LocalDirectory) -> None:
    options = ["--bin", str(folder.commands), "--socket", str(folder.socket)]
    options += ["--share", str(folder.path / "share")]  # man looks beside each folder on PATH
    argv = [sys.executable, "-m", "torsion.admin.controller.install_commands", *options]
    result = subprocess.run(argv, capture_output=True, text=True, cwd="/")
    if result.returncode:
        raise Failure(f"cannot write the commands into {folder.commands}: {result.stderr.strip()}")


def _while_alive(processes: Processes, work: Callable[[], None]) -> None:
    """A request would wait long for a daemon that has died, so `work` runs on the side."""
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
    folder: LocalDirectory, processes: Processes, before: LocalSpec, shape: LocalSpec
) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with Session(folder.socket, _PATIENCE_SECONDS) as session:
        if not (session.ask(Describe(), Description).queues or all_nodes(session)):  # a new server
            session.ask(Declare(_first_directives(folder)), Done)
        if changes := _resize(before, shape, set(all_nodes(session))):
            session.ask(Configure(changes), Done)
        folder.remember(shape)
        # The server may still believe in a daemon's predecessor.
        while missing := processes.starting() or _missing(session, shape):
            if time.monotonic() > deadline:
                raise Failure(f"no word from {listed(missing)}; the logs are under {folder.path}")
            time.sleep(0.03)


def _first_directives(folder: LocalDirectory) -> tuple[QmgrCommand, ...]:
    qmgr, nodes = folder.settings / "server.qmgr", folder.settings / "nodes"
    return (
        *parse_declaration(qmgr.read_bytes(), str(qmgr)),
        *parse_nodes_file(nodes.read_bytes(), str(nodes)),
    )


def _resize(before: LocalSpec, shape: LocalSpec, known: set[str]) -> tuple[QmgrCommand, ...]:
    """Only what --nodes and --np changed, so that whatever was set with qmgr stays."""
    slots = (Assignment("np", "=", str(shape.np)),)
    added = [name for name in shape.node_names[before.nodes :] if name not in known]
    removed = [name for name in before.node_names[shape.nodes :] if name in known]
    resized = [name for name in shape.node_names if name in known and shape.np != before.np]
    return (
        *(QmgrCommand("create", QmgrObject.NODE, (name,), slots) for name in added),
        *(QmgrCommand("delete", QmgrObject.NODE, (name,)) for name in removed),
        *(QmgrCommand("set", QmgrObject.NODE, (name,), slots) for name in resized),
    )


def _missing(session: Session, shape: LocalSpec) -> list[str]:
    ours = set(shape.node_names)
    silent = [name for name, row in all_nodes(session).items() if row.node.down and name in ours]
    scheduling = session.ask(Describe(), Description).scheduler_running
    silent += [WEB] * _is_free(shape.web_port)  # a visit would make it load its libraries
    return silent if scheduling else ["pbs_sched", *silent]
