"""The daemon's connections to supervisors. One that closes is how it learns that one has gone."""

import asyncio
import os
import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from torsion.model.job.ids import RunId
from torsion.mom.events import SupervisorExited
from torsion.mom.fork_client import ForkClient
from torsion.mom.spool import Spool
from torsion.mom.supervisor import kernel, packets, run_record
from torsion.mom.supervisor.containment import pids
from torsion.mom.supervisor.containment.cgroup_root import remove_unused
from torsion.mom.supervisor.loop import Loop
from torsion.mom.supervisor.recovery import kill_remains
from torsion.protocol.attach import LARGEST_PACKET, SOCKET_SUFFIX
from torsion.protocol.supervisor import (
    START,
    AckPartEnd,
    EvictPart,
    LaunchSpec,
    PartStatus,
    SupervisorCommand,
    SupervisorMessage,
    WatchPart,
)
from torsion.runtime.sockets import short_address

_NEWS = msgspec.msgpack.Decoder(SupervisorMessage)
_BACKLOG = 1024
_PACKETS = socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK


def _packet_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, _PACKETS)


def _socket_path(home: str, run: RunId) -> str:
    return run_record.record_path(home, run) + SOCKET_SUFFIX


def _connect(home: str, run: RunId) -> socket.socket | None:
    """None if no supervisor holds the part's socket."""
    connection = _packet_socket()
    try:
        with short_address(_socket_path(home, run)) as address:
            connection.connect(address)
    except (ConnectionRefusedError, FileNotFoundError):
        connection.close()
        return None
    return connection


def _send(connection: socket.socket, command: SupervisorCommand) -> None:
    with suppress(OSError):  # orders that matter are repeated, and a death is seen on reading
        connection.send(msgspec.msgpack.encode(command))


class SupervisorClient:
    def __init__(
        self,
        home: str,
        forks: ForkClient,
        on_news: Callable[[RunId, SupervisorMessage], None],
        on_vanished: Callable[[SupervisorExited], None],
    ) -> None:
        self._home = home
        self._forks = forks
        self._on_news = on_news
        self._on_vanished = on_vanished
        self._loop = asyncio.get_running_loop()
        self._connections: dict[RunId, socket.socket] = {}
        self._pid_files: dict[RunId, pids.PidFile] = {}  # kept for supervisors that keep none

    def spawn(self, plan: LaunchSpec) -> None:
        """Raises OSError, and then nothing was started.

        The socket listens before its supervisor exists. So even if the daemon dies just now, the
        next one can tell a part that is on its way from one that will never start.
        """
        connection = _packet_socket()
        try:
            with _packet_socket() as listener:
                with short_address(_socket_path(self._home, plan.run)) as address:
                    listener.bind(address)
                    os.chmod(address, 0o600)
                    listener.listen(_BACKLOG)
                    connection.connect(address)
                _send(connection, WatchPart())
                file = packets.enclose(msgspec.msgpack.encode(plan))
                try:
                    self._forks.send(START, [listener.fileno(), file])
                finally:
                    os.close(file)
        except OSError:
            connection.close()
            raise
        self._follow(plan.run, connection)

    def adopt(self, run: RunId) -> None:
        if connection := _connect(self._home, run):
            _send(connection, WatchPart())
            self._follow(run, connection)
            if _lists_no_processes(
                run_record.read(path := run_record.record_path(self._home, run))
            ):
                self._pid_files[run] = pids.PidFile(path)
        elif _ended_before_boot(run_record.read(run_record.record_path(self._home, run))):
            self.sweep(run)  # a power cut may have brought back the files that it had removed
        else:
            self._vanish(run)

    def sweep(self, run: RunId) -> None:
        try:
            ours, theirs = packets.pair()
            with theirs:
                self._forks.send(
                    os.fsencode(run_record.record_path(self._home, run)), [theirs.fileno()]
                )
        except OSError:
            self._loop.call_soon(self._vanish, run)
        else:
            self._follow(run, ours)

    def tell(self, run: RunId, command: SupervisorCommand) -> None:
        if connection := self._connections.get(run):
            _send(connection, command)

    def follows(self, run: RunId) -> bool:
        return run in self._connections

    def drop(self, run: RunId) -> None:
        self._pid_files.pop(run, None)
        if connection := self._connections.pop(run, None):
            _send(connection, AckPartEnd())
            self._loop.remove_reader(connection.fileno())
            connection.close()

    def _follow(self, run: RunId, connection: socket.socket) -> None:
        self._connections[run] = connection
        self._loop.add_reader(connection.fileno(), self._listen, run, connection)

    def _listen(self, run: RunId, connection: socket.socket) -> None:
        try:
            data = connection.recv(LARGEST_PACKET)
        except (BlockingIOError, ConnectionResetError):  # its last words may still be queued
            return
        if data:
            with suppress(msgspec.ValidationError):  # from a later version
                news = _NEWS.decode(data)
                if run in self._pid_files and isinstance(news, PartStatus):
                    _list_processes(self._pid_files[run], news.report.session)
                self._on_news(run, news)
        else:
            self.drop(run)
            self._vanish(run)

    def _vanish(self, run: RunId) -> None:
        recorded = run_record.read(run_record.record_path(self._home, run))
        obit = recorded.final_obit if recorded else None
        self._on_vanished(SupervisorExited(run, recorded is not None, obit))


def _lists_no_processes(recorded: run_record.Recorded | None) -> bool:
    """True of a part with no cgroup whose supervisor is of an earlier release."""
    footprint = recorded.footprint if recorded else None
    return footprint is not None and not (footprint.cgroups or footprint.supervisor)


def _list_processes(pid_file: pids.PidFile, leader: int) -> None:
    if supervisor := pids.supervisor_above(leader):
        pid_file.add(process.pid for process in pids.family([supervisor]))


def _ended_before_boot(recorded: run_record.Recorded | None) -> bool:
    if not (recorded and recorded.footprint and recorded.final_obit):
        return False
    return recorded.footprint.boot != kernel.BOOT


def evict(home: Path, seconds: float = 30.0) -> None:
    """Ends a node's jobs as lost, and waits until they have left nothing behind."""
    every = (_connect(str(home), run) for run in Spool(str(home)).runs())
    connections = {connection.fileno(): connection for connection in every if connection}
    hangups = select.poll()
    for descriptor, connection in connections.items():
        _send(connection, EvictPart())
        hangups.register(descriptor, select.POLLHUP)
    deadline = time.monotonic() + seconds
    while connections and (left := deadline - time.monotonic()) > 0:
        for descriptor, _ in hangups.poll(left * 1000):
            hangups.unregister(descriptor)
            connections.pop(descriptor).close()


def kill_leftovers(home: Path) -> None:
    """Kills the parts that `evict` could not end, and leaves their records for the next pbs_mom."""
    loop = Loop()
    for run in Spool(str(home)).runs():
        recorded = run_record.read(path := run_record.record_path(str(home), run))
        if recorded and (footprint := recorded.footprint) and not recorded.final_obit:
            # A process that has taken the supervisor's pid has started after the part did.
            holders = filter(None, [pids.identify(footprint.supervisor)])
            supervisor = [each for each in holders if each.started <= footprint.began]
            kill_remains(loop, path, footprint, supervisor)
    loop.close()
    remove_unused(str(home))
