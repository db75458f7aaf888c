"""pbs_mom's connections to its supervisors. When one closes, that supervisor has exited."""

import asyncio
import os
import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from torsion.model.job.ids import RunId
from torsion.mom.events import SupervisorExited
from torsion.mom.fork_client import ForkClient
from torsion.mom.spool import Spool
from torsion.mom.supervisor import kernel, packets
from torsion.mom.supervisor.containment import pids
from torsion.mom.supervisor.containment.cgroup_root import remove_unused
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.records import run_record, series_journal
from torsion.mom.supervisor.records.recovery import kill_part_processes
from torsion.mom.supervisor.steps import saved_steps
from torsion.protocol.attach import LARGEST_PACKET, SOCKET_SUFFIX
from torsion.protocol.mom import EndedMember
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

_MESSAGE = msgspec.msgpack.Decoder(SupervisorMessage)
_BACKLOG = 1024
_PACKETS = socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK


def _packet_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, _PACKETS)


def _socket_path(home: str, run: RunId) -> str:
    return run_record.record_path(home, run) + SOCKET_SUFFIX


def _connect(home: str, run: RunId) -> socket.socket | None:
    """Returns None if no supervisor listens on the part's socket."""
    connection = _packet_socket()
    try:
        with short_address(_socket_path(home, run)) as address:
            connection.connect(address)
    except (ConnectionRefusedError, FileNotFoundError):
        connection.close()
        return None
    return connection


def _send(connection: socket.socket, command: SupervisorCommand) -> None:
    # The server repeats the orders that matter, and the reader notices a supervisor's exit.
    with suppress(OSError):
        connection.send(msgspec.msgpack.encode(command))


class SupervisorClient:
    def __init__(
        self,
        home: str,
        fork_client: ForkClient,
        on_message: Callable[[RunId, SupervisorMessage], None],
        on_exited: Callable[[SupervisorExited], None],
    ) -> None:
        self._home = home
        self._fork_client = fork_client
        self._on_message = on_message
        self._on_exited = on_exited
        self._loop = asyncio.get_running_loop()
        self._connections: dict[RunId, socket.socket] = {}
        # pbs_mom keeps these pid files for supervisors of an earlier release, which keep none.
        self._pid_files: dict[RunId, pids.PidFile] = {}
        self._journal_offsets: dict[RunId, int] = {}

    def spawn(self, spec: LaunchSpec) -> None:
        """Starts a supervisor. If it raises OSError, nothing was started.

        The socket listens before its supervisor exists. So even if pbs_mom dies just now, the next
        one can tell a part that is about to start from one that never will.
        """
        connection = _packet_socket()
        try:
            with _packet_socket() as listener:
                with short_address(_socket_path(self._home, spec.run)) as address:
                    listener.bind(address)
                    os.chmod(address, 0o600)
                    listener.listen(_BACKLOG)
                    connection.connect(address)
                _send(connection, WatchPart())
                file = packets.write_memfd(msgspec.msgpack.encode(spec))
                try:
                    self._fork_client.send(START, [listener.fileno(), file])
                finally:
                    os.close(file)
        except OSError:
            connection.close()
            raise
        self._watch(spec.run, connection)

    def adopt(self, run: RunId) -> None:
        if connection := _connect(self._home, run):
            _send(connection, WatchPart())
            self._watch(run, connection)
            if _lists_no_processes(
                run_record.read(path := run_record.record_path(self._home, run))
            ):
                self._pid_files[run] = pids.PidFile(path)
        elif _ended_before_boot(run_record.read(run_record.record_path(self._home, run))):
            self.recover(run)  # A power cut may have brought back the files that it had removed.
        else:
            self._report_exit(run)

    def recover(self, run: RunId) -> None:
        try:
            ours, theirs = packets.pair()
            with theirs:
                self._fork_client.send(
                    os.fsencode(run_record.record_path(self._home, run)), [theirs.fileno()]
                )
        except OSError:
            self._loop.call_soon(self._report_exit, run)
        else:
            self._watch(run, ours)

    def send(self, run: RunId, command: SupervisorCommand) -> None:
        if connection := self._connections.get(run):
            _send(connection, command)

    def ended_members(self, run: RunId) -> tuple[EndedMember, ...] | None:
        return series_journal.read_synced(run_record.record_path(self._home, run))

    def drop(self, run: RunId) -> None:
        self._pid_files.pop(run, None)
        self._journal_offsets.pop(run, None)
        if connection := self._connections.pop(run, None):
            _send(connection, AckPartEnd())
            self._loop.remove_reader(connection.fileno())
            connection.close()

    def _watch(self, run: RunId, connection: socket.socket) -> None:
        self._connections[run] = connection
        self._loop.add_reader(connection.fileno(), self._on_readable, run, connection)

    def _on_readable(self, run: RunId, connection: socket.socket) -> None:
        try:
            data = connection.recv(LARGEST_PACKET)
        # The supervisor's last messages may still be queued.
        except (BlockingIOError, ConnectionResetError):
            return
        if data:
            # A supervisor of a later release may send messages that are unknown here.
            with suppress(msgspec.ValidationError):
                message = _MESSAGE.decode(data)
                if run in self._pid_files and isinstance(message, PartStatus):
                    _list_processes(self._pid_files[run], message.report.session)
                if isinstance(message, PartStatus) and message.report.run != run:
                    message = self._with_ended_members(run, message)
                self._on_message(run, message)
        else:
            self.drop(run)
            self._report_exit(run)

    def _with_ended_members(self, run: RunId, status: PartStatus) -> PartStatus:
        """Adds the ends from the journal, since a status is too small for them and may be lost."""
        report, path, ended = status.report, run_record.record_path(self._home, run), []
        for entry, offset in series_journal.entries(path, self._journal_offsets.get(run, 0)):
            if entry.ended:
                if entry.ended.member >= report.run.member:
                    break  # It is newer than the status, and may not be on the disk yet.
                ended.append(entry.ended)
            self._journal_offsets[run] = offset
        series = report.series and replace(report.series, ended=tuple(ended))
        return replace(status, report=replace(report, series=series))

    def _report_exit(self, run: RunId) -> None:
        recorded = run_record.read(path := run_record.record_path(self._home, run))
        obit = recorded.final_obit if recorded else None
        rebooted = not (recorded and recorded.record and recorded.record.boot == kernel.BOOT)
        steps, ended = saved_steps.load(path), series_journal.read_synced(path) or ()
        self._on_exited(SupervisorExited(run, recorded is not None, obit, steps, ended, rebooted))


def _lists_no_processes(recorded: run_record.RecordContents | None) -> bool:
    """Whether the part has no cgroup and its supervisor is of a release that keeps no pid file."""
    record = recorded.record if recorded else None
    return record is not None and not (record.cgroups or record.supervisor)


def _list_processes(pid_file: pids.PidFile, leader: int) -> None:
    if supervisor := pids.supervisor_above(leader):
        pid_file.add(process.pid for process in pids.family([supervisor]))


def _ended_before_boot(recorded: run_record.RecordContents | None) -> bool:
    if not (recorded and recorded.record and recorded.final_obit):
        return False
    return recorded.record.boot != kernel.BOOT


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
    loop = EventLoop()
    for run in Spool(str(home)).runs():
        recorded = run_record.read(path := run_record.record_path(str(home), run))
        if recorded and (record := recorded.record) and not recorded.final_obit:
            # A process that has reused the supervisor's pid must have started after the part did.
            holders = filter(None, [pids.identify(record.supervisor)])
            supervisor = [each for each in holders if each.started <= record.began]
            kill_part_processes(loop, path, record, supervisor)
    loop.close()
    remove_unused(str(home))
