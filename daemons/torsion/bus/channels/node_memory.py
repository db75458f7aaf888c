"""What a node remembers of its orders, so that it can help a store that has gone back in time."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from torsion.bus.channels import DECODE_ERRORS
from torsion.bus.store.commit_marks import MarkFile, same_restore
from torsion.model.job.ids import RunId
from torsion.protocol.mom import AckObit, Heartbeat, Launch, Order, PartReport, StartRun
from torsion.runtime.files import write_atomically

_HEARTBEATS_WITH_LAUNCHES = 10  # The server may first have to find that an older run is gone.
_LEAST_ENTRIES = 1000
_LENGTH = struct.Struct("<I")
_encode = msgspec.msgpack.Encoder().encode


class NodeMemory:
    def __init__(self, directory: Path, host: str) -> None:
        self._host = host
        self._mark = MarkFile(directory)
        self._file = _LaunchFile(directory / "launches")
        self._launches = {launch.run.id: launch for launch in self._file.read()}
        self._unreported: set[RunId] = set()
        # The last pbs_mom may have heard of a restore, and died before it could act on that.
        self._heartbeats_left = _HEARTBEATS_WITH_LAUNCHES if self._launches else 0

    def note(self, order: Order) -> None:
        before = self._mark.highest
        self._mark.note(order.commit)
        if before and not same_restore(before, self._mark.highest):
            self._heartbeats_left = _HEARTBEATS_WITH_LAUNCHES
        match order.instruction:
            case StartRun(launch) if launch.run.parts[0].node == self._host:
                self._launches[launch.run.id] = launch
                self._file.add(launch, self._launches)
            case AckObit(run):
                self._launches.pop(run, None)

    def add_to(self, heartbeat: Heartbeat) -> Heartbeat:
        launches: tuple[Launch, ...] = ()
        if heartbeat.spool:  # Otherwise its parts prove nothing.
            self._forget_all_but({report.first_run for report in heartbeat.parts})
            if self._heartbeats_left:
                self._heartbeats_left -= 1
                launches = tuple(filter(None, map(self._launch_of, heartbeat.parts)))
        return replace(heartbeat, commit=self._mark.highest, launches=launches)

    def _launch_of(self, report: PartReport) -> Launch | None:
        """A series is adopted as its last member, once the server has recalled the others."""
        launch = self._launches.get(report.first_run)
        if not (launch and launch.run.series):
            return launch
        if not report.series or (report.series.may_follow and not report.obit):
            return None
        return replace(launch, run=replace(launch.run, id=report.run, series=None))

    def _forget_all_but(self, reported: set[RunId]) -> None:
        """An order may be newer than the heartbeat, so only a second miss counts."""
        unreported = self._launches.keys() - reported
        for run in unreported & self._unreported:
            del self._launches[run]
        self._unreported = unreported


class _LaunchFile:
    """Keeps launches for the next pbs_mom. There is no fsync, since no run outlives a power cut."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._room = 0  # for entries, before the file is written anew without the outdated ones

    def read(self) -> Iterator[Launch]:
        with suppress(OSError, struct.error, *DECODE_ERRORS):
            data, at = self._path.read_bytes(), 0
            while at < len(data):
                start, at = at + _LENGTH.size, at + _LENGTH.size + _LENGTH.unpack_from(data, at)[0]
                yield msgspec.msgpack.decode(data[start:at], type=Launch)

    def add(self, launch: Launch, current: dict[RunId, Launch]) -> None:
        """A full disk must not keep a job from starting."""
        with suppress(OSError):
            room, self._room, entry = self._room, 0, _entry(launch)
            if room and self._file and self._file.write(entry) == len(entry):
                self._room = room - 1
                return
            write_atomically(self._path, b"".join(map(_entry, current.values())), mode=0o600)
            if self._file:
                self._file.close()
            self._file = self._path.open("ab", buffering=0)
            self._room = max(_LEAST_ENTRIES, len(current))


def _entry(launch: Launch) -> bytes:
    data = _encode(launch)
    return _LENGTH.pack(len(data)) + data
