"""Gathers the facts about this host. Nothing here changes anything or waits for long."""

import asyncio
import base64
import os
import pwd
import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil
from msgspec.structs import replace

from torsion import __version__
from torsion.admin.host.doctor.facts import DaemonProcess, Disk, Facts
from torsion.admin.layout import Layout
from torsion.admin.local_directory import LocalDirectory
from torsion.admin.server_queries import all_nodes
from torsion.bus.probe import (
    NO_CONTACT,
    Probe,
    ReplicationStatus,
    Stage,
    probe,
    replication_statuses,
)
from torsion.commands import relay
from torsion.commands.framework.call import NoAnswer
from torsion.commands.framework.session import Session
from torsion.formats.torque.accounting import GAP_NOTE
from torsion.model.errors import Failure, Refused
from torsion.protocol.client.replies import Description, Refusal
from torsion.protocol.client.requests import Describe
from torsion.runtime.daemon import MOM, SCHEDULER, SERVER, Daemon
from torsion.runtime.settings import Credential, Misconfigured, Settings, load_settings

Found = TypeVar("Found")
_FIRST_PATIENCE_SECONDS = 1.0
_PATIENCE_SECONDS = 4.0
_LOOKUP_SECONDS = 5.0
_SSH_KEY = Path("/etc/ssh/ssh_host_ed25519_key.pub")
_SSH_CERTIFICATE = Path("/etc/ssh/ssh_host_ed25519_key-cert.pub")
_ED25519_BYTES = 32


def gather(config: Path, with_nodes: bool = True) -> Facts:
    try:
        settings = load_settings(config)
    except Misconfigured as error:
        return Facts(socket.gethostname(), __version__, misconfigured=str(error))
    local, closed = _local_cluster(settings), list[str]()
    serves = settings.host in settings.server_hosts
    redis_settings = local.redis if local else Path(Layout().redis_settings)
    redis_data = local.redis if local else Path(Layout().redis_data)
    probes = _probes(settings, _credential(settings, closed))
    address = max(probes, key=lambda each: list(Stage).index(probes[each].stage))
    heads = dict(zip(settings.redis.addresses, settings.server_hosts, strict=False))
    facts = Facts(
        host=settings.host,
        version=__version__,
        user=_user(),
        server_hosts=settings.server_hosts,
        hostname=socket.gethostname(),
        home=settings.home,
        local_dir=str(local.path) if local else "",
        socket=os.environ.get("TORSION_SOCKET") or settings.socket,
        redis_at=f"{address}:{settings.redis.port}",
        ca_file=settings.redis.ca_file,
        now=time.time(),
        redis=probes[address],
        silent_heads=tuple(heads[each] for each in heads if probes[each].stage in NO_CONTACT),
        standings=_replication(settings, closed) if serves and heads else {},
        accounting_gap=os.path.exists(Path(settings.home, "server_priv", GAP_NOTE)),
        credentials=_hosts_in(redis_settings / "users.acl", closed) if serves else None,
        stale_ssh_certificate="" if local else stale_certificate(_SSH_KEY, _SSH_CERTIFICATE),
        libtorque_error="" if local else _libtorque_error(),
        disks=_disks([settings.home, *([str(redis_data)] if serves else [])]),
    )
    facts = _ask_through_authd(facts, with_nodes)
    others = [*settings.server_hosts, *(row.node.name for row in facts.nodes or ())]
    one_machine = settings.redis.address in ("127.0.0.1", "::1")
    others = [] if one_machine else [name for name in others if name != settings.host]
    return replace(
        facts,
        processes=tuple(_processes(settings, local, closed)),
        addresses=addresses_of(others),
        closed=tuple(closed),
    )


def _local_cluster(settings: Settings) -> LocalDirectory | None:
    with suppress(Failure, OSError):
        if (directory := LocalDirectory(Path(settings.socket).parent.parent)).exists():
            return directory
    return None


def _user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return f"uid {os.geteuid()}"


def _credential(settings: Settings, closed: list[str]) -> Credential | None:
    try:
        return settings.credential("host")
    except Misconfigured as error:
        if isinstance(error.__context__, PermissionError):
            closed.append("this host's credential")
            return None
        return Credential(f"host:{settings.host}", "missing")  # which Redis rejects


def _probes(settings: Settings, credential: Credential | None) -> dict[str, Probe]:
    addresses = settings.redis.addresses or (settings.redis.address,)
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda each: probe(settings.redis.at(each), credential), addresses)
    return dict(zip(addresses, found, strict=True))


def _replication(settings: Settings, closed: list[str]) -> dict[str, ReplicationStatus]:
    try:
        credential = settings.credential("peer")
    except Misconfigured as error:
        if isinstance(error.__context__, PermissionError):
            closed.append("the replicas and Sentinels")
        return {}
    return asyncio.run(replication_statuses(settings.redis, credential, settings.server_hosts))


def _hosts_in(acl: Path, closed: list[str]) -> tuple[str, ...] | None:
    try:
        return tuple(re.findall(r"^user host:(\S+) on ", acl.read_text(errors="replace"), re.M))
    except PermissionError:
        closed.append("the list of all submit hosts")
    except OSError:
        pass  # then Redis does not start, which has a line of its own
    return None


def _ask_through_authd(facts: Facts, with_nodes: bool) -> Facts:
    """Asks the server through trqauthd, as any command does, and so meets the same faults."""
    try:
        relay.AuthdSocket(facts.socket, 0).close()
        if facts.redis is None or facts.redis.stage not in (Stage.GREETED, Stage.ADMITTED):
            return facts
        before = time.time()
        description = _describe(facts.socket)
        # The offset is only that part of the difference which the round trip cannot explain.
        offset = max(before - description.now, 0) + min(time.time() - description.now, 0)
        facts = replace(facts, description=description, clock_offset=offset)
        if with_nodes:
            with Session(facts.socket, _PATIENCE_SECONDS) as session:
                rows = all_nodes(session).values()
            facts = replace(facts, nodes=tuple(replace(r, jobs=(), status={}) for r in rows))
    except Refused as refusal:
        return replace(facts, refusal=Refusal(refusal.code, refusal.detail))
    except (relay.AuthdUnavailable, Failure) as error:
        message = str(error).removesuffix(f"; {relay.outcome(False)}")
        if isinstance(error, NoAnswer) and message.startswith(("pbs_server", "no pbs_server")):
            return replace(facts, server_error=message)
        if isinstance(error, NoAnswer) and message.startswith(("Redis", "the connection to Redis")):
            return replace(facts, redis_error=message)
        return replace(facts, authd_error=re.sub(r"; start it.*", ")", message))
    return facts


def _libtorque_error() -> str:
    argv = ["systemctl", "show", "--property=LoadState,ActiveState,Listen", "trqauthd.socket"]
    try:
        shown = subprocess.run(argv, capture_output=True, text=True, timeout=_PATIENCE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return socket_unit_error(shown.stdout)


def socket_unit_error(shown: str) -> str:
    """Reads what `systemctl show` says of the unit. The previous release did not install it."""
    lines = shown.splitlines()
    if "LoadState=loaded" not in lines:
        return ""
    if "ActiveState=active" not in lines:
        return "trqauthd.socket is not listening"
    # A cleaner of /tmp can remove the socket's file, and systemd does not notice.
    for path in re.findall(r"(?m)^Listen=(/\S+)", shown):
        if not Path(path).is_socket():
            return f"{path} has been removed or replaced"
    return ""


def _describe(path: str) -> Description:
    """Gives up soon if a daemon is not running, and waits longer for a server that is slow."""
    try:
        with Session(path, _FIRST_PATIENCE_SECONDS) as session:
            return session.ask(Describe(), Description)
    except NoAnswer as error:
        if str(error).startswith(("trqauthd", "pbs_server is not running")):
            raise
    with Session(path, _PATIENCE_SECONDS) as session:
        return session.ask(Describe(), Description)


def _processes(
    settings: Settings, local: LocalDirectory | None, closed: list[str]
) -> Iterator[DaemonProcess]:
    """Reads the daemons' lock files, which show a death long before a missed heartbeat does."""
    expected: list[tuple[Daemon, Settings]] = []
    if settings.host in settings.server_hosts:
        expected += [(SERVER, settings), (SCHEDULER, settings)]
    if local and (spec := local.load_spec()):
        homes = {name: str(local.home(name)) for name in spec.node_names}
        expected += [(MOM, replace(settings, host=name, home=homes[name])) for name in homes]
    elif os.path.isdir(Path(settings.home, MOM.private)):
        expected.append((MOM, settings))
    for daemon, own in expected:
        try:
            pid = _lock_holder(daemon.lock_path(own))
            frozen = bool(pid) and psutil.Process(pid).status() == psutil.STATUS_STOPPED
        except PermissionError:
            if (what := f"{daemon.name}'s process") not in closed:
                closed.append(what)
        except (OSError, ValueError, psutil.Error):
            continue  # a full disk leaves the lock empty, and /proc may hide the process
        else:
            yield DaemonProcess(daemon.name, own.host, pid, frozen)


def _lock_holder(path: Path) -> int:
    with suppress(FileNotFoundError), path.open("rb") as lock:
        try:
            os.lockf(lock.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return int(lock.read())
    return 0


def stale_certificate(key: Path, certificate: Path) -> str:
    try:
        key_blob, blob = (base64.b64decode(p.read_bytes().split()[1]) for p in (key, certificate))
    except OSError:
        return ""  # a cluster of one machine needs neither
    except (ValueError, IndexError):
        return str(certificate)
    return "" if key_blob[-_ED25519_BYTES:] in blob else str(certificate)


def _disks(paths: list[str]) -> tuple[Disk, ...]:
    found = _before_deadline(_disk, paths)
    by_device: dict[object, Disk] = {}
    for path in paths:
        device, disk = found.get(path) or (path, Disk(path, error="it does not answer"))
        by_device.setdefault(device, disk)
    return tuple(by_device.values())


def _disk(path: str) -> tuple[object, Disk]:
    try:
        space, device = os.statvfs(path), os.stat(path).st_dev
    except OSError as error:
        return path, Disk(path, error=error.strerror or "")
    error_text = "it is mounted read-only" if space.f_flag & os.ST_RDONLY else ""
    free, size = space.f_bavail * space.f_frsize, space.f_blocks * space.f_frsize
    return device, Disk(path, free, size, space.f_favail if space.f_files else None, error_text)


def addresses_of(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Stops at a lookup that hangs, and counts that name as unknown."""
    wanted = list(dict.fromkeys(names))
    found = _before_deadline(_addresses, wanted)
    return {name: found.get(name, ()) for name in wanted[: len(found) + 1]}


def _addresses(name: str) -> tuple[str, ...]:
    try:
        return tuple(dict.fromkeys(str(each[4][0]) for each in socket.getaddrinfo(name, None)))
    except (OSError, UnicodeError):
        return ()


def _before_deadline(look: Callable[[str], Found], subjects: list[str]) -> dict[str, Found]:
    """Looks up each subject until one hangs. A dead name server or mount cannot be interrupted."""
    found: dict[str, Found] = {}

    def look_at_all() -> None:
        for subject in subjects:
            found[subject] = look(subject)

    thread, done = threading.Thread(target=look_at_all, daemon=True), -1
    thread.start()
    while thread.is_alive() and len(found) > done:
        done = len(found)
        thread.join(_LOOKUP_SECONDS)
    return dict(found)
