"""A part's record on the node's disk, which is there before its first process is."""

import errno
import os
import struct
import zlib
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from torsion.model.job.ids import RunId
from torsion.model.job.run import Obit
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.model.record import Record
from torsion.protocol.attach import RUNS_DIRECTORY
from torsion.runtime.files import fsync_directory

# The ending's room is written at the start, so that a disk that fills meanwhile can still take it.
_OBIT_BYTES = 4096
_HEADER = struct.Struct("<II")  # the ending's length and checksum
# As an ending's `undelivered`: the script has ended so, but the part has yet to be cleared.
UNCLEARED = because(ReasonKind.PART_UNCLEARED)
_LENGTH = struct.Struct("<I")  # of the footprint, after which comes a task's output
DRAFT_SUFFIX = ".draft"


class Account(Record, frozen=True):
    user: str
    uid: int
    group: str
    gid: int
    groups: tuple[int, ...]
    home: str
    shell: str


class RunRecord(Record, frozen=True):
    """All that a part puts on the node, so that it can be cleared if its supervisor dies."""

    job_id: str
    account: Account
    boot: str
    cookie: bytes  # in the environment of its processes
    tmpdir: str
    files: tuple[str, ...]
    spooled: tuple[str, ...]  # where its output may be in the spool
    containment: str
    cgroups: dict[str, str]
    supervisor: int = 0  # its pid
    began: int = 0  # in ticks since boot


class RecordContents(NamedTuple):
    record: RunRecord | None  # None if the record is damaged
    obit: Obit | None

    @property
    def final_obit(self) -> Obit | None:
        """One that was written after the part had been cleared."""
        return self.obit if self.obit and self.obit.undelivered != UNCLEARED else None


def record_path(home: str, run: RunId) -> str:
    return f"{home}/{RUNS_DIRECTORY}/{run}"


def create(path: str, record: RunRecord) -> None:
    """The draft may be a forgotten part's record, so it takes the name only once it is on disk."""
    data = msgspec.msgpack.encode(record)
    data = bytes(_OBIT_BYTES) + _LENGTH.pack(len(data)) + data
    if os.access(path, os.F_OK):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    name = path + DRAFT_SUFFIX
    file = os.open(name, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        write_all(file, data)
        if os.lseek(file, 0, os.SEEK_END) > len(data):
            os.ftruncate(file, len(data))
        os.fdatasync(file)
        os.rename(name, path)
        name = path
        fsync_directory(path.rpartition("/")[0])
    except OSError:
        os.unlink(name)
        raise
    finally:
        os.close(file)


def finish(path: str, obit: Obit) -> None:
    data = msgspec.msgpack.encode(replace(obit, output=b""))
    if _HEADER.size + len(data) > _OBIT_BYTES:
        # The words are dropped, but a sweep must still see whether anything is left to clear.
        left = obit.undelivered
        left = because(ReasonKind.COPY_INTERRUPTED) if left and left != UNCLEARED else left
        brief = Obit(obit.kind, obit.exit_status, None, obit.usage, left)
        data = msgspec.msgpack.encode(brief)
    file = os.open(path, os.O_WRONLY)
    try:
        with suppress(OSError):  # a full disk may cost the output, but not the exit status
            os.pwrite(file, obit.output, os.fstat(file).st_size)
        write_all(file, _HEADER.pack(len(data), zlib.crc32(data)) + data)
        os.fdatasync(file)
    finally:
        os.close(file)


def read(path: str) -> RecordContents | None:
    """None if there is no record, which proves that the part never started."""
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read()
    except FileNotFoundError:
        return None
    except OSError:
        return RecordContents(None, None)
    record = obit = None
    with suppress(msgspec.DecodeError, struct.error):
        length, checksum = _HEADER.unpack_from(data)
        body = data[_HEADER.size : _HEADER.size + length]
        if length and zlib.crc32(body) == checksum:
            obit = msgspec.msgpack.decode(body, type=Obit)
        rest = data[_OBIT_BYTES + _LENGTH.size :]
        (length,) = _LENGTH.unpack_from(data, _OBIT_BYTES)
        record = msgspec.msgpack.decode(rest[:length], type=RunRecord)
        if obit and obit.printed:
            obit = replace(obit, output=rest[length:])
    return RecordContents(record, obit)


def write_all(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]
