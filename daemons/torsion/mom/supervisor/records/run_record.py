"""The run record: a file that lists what a part has on the node, and later holds its obit.

It is on disk before the part's first process starts. It has a header, the obit in a space of fixed
size, the length of the RunRecord, the RunRecord, and then a task's output. A series has one record,
which is read as that of the member that its journal says is current.
"""

import errno
import os
import struct
import zlib
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from torsion.model.job.ids import RunId
from torsion.model.job.run import Obit
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.model.record import Record
from torsion.mom.supervisor.records import series_journal
from torsion.protocol.attach import RUNS_DIRECTORY
from torsion.runtime.files import fsync_directory

# The obit's space is written at the start, so that the obit fits even if the disk fills.
_OBIT_BYTES = 4096
_HEADER = struct.Struct("<II")  # It holds the obit's length and checksum.
# An obit with this as its `undelivered` is provisional: the script has ended, but the part has not
# yet been cleaned up.
CLEANUP_PENDING = because(ReasonKind.PART_UNCLEARED)
# The checksum starts from this if the obit is not that of the run that names the record. The first
# release, which knows no series, then finds no obit after a rollback, and reports the series lost.
_LATER_MEMBER_SEED = 1
_LENGTH = struct.Struct("<I")  # It holds the length of the RunRecord.
DRAFT_SUFFIX = ".draft"


class Account(Record, frozen=True):
    user: str
    uid: int
    group: str
    gid: int
    groups: tuple[int, ...]
    home: str
    shell: str
    limits: tuple[tuple[int, int, int], ...] = ()  # Each is an RLIMIT, its soft and its hard value.


class RunRecord(Record, frozen=True):
    """All that a part puts on the node, so that it can be removed if the supervisor dies."""

    job_id: str
    account: Account
    boot: str
    cookie: bytes  # This is the job's PBS_JOBCOOKIE.
    tmpdir: str
    files: tuple[str, ...]
    spooled: tuple[str, ...]  # These are the paths that its output may have in the spool.
    containment: str
    cgroups: dict[str, str]
    supervisor: int = 0  # This is the supervisor's pid.
    began: int = 0  # This is in ticks since boot.
    earlier_tmpdir: str = ""  # In a series, this may have yet to be renamed to `tmpdir`.
    series_tmpdirs: tuple[str, ...] = ()  # After a power cut, any of these may be left too.


class RecordContents(NamedTuple):
    record: RunRecord | None  # This is None if the file is damaged.
    obit: Obit | None

    @property
    def final_obit(self) -> Obit | None:
        """Returns the obit only if it was written after the part had been cleaned up."""
        return self.obit if self.obit and self.obit.undelivered != CLEANUP_PENDING else None


def record_path(home: str, run: RunId) -> str:
    return f"{home}/{RUNS_DIRECTORY}/{run}"


def create(path: str, record: RunRecord) -> None:
    """Writes a draft and renames it, so that a record is never found half written."""
    data = msgspec.msgpack.encode(record)
    data = bytes(_OBIT_BYTES) + _LENGTH.pack(len(data)) + data
    if os.access(path, os.F_OK):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    # This is not runtime/files.py, since pbs_mom must be able to find a draft that is left.
    name = path + DRAFT_SUFFIX
    file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        write_all(file, data)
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
        # The reasons are dropped, but recovery must still see whether anything is left to clean.
        left = obit.undelivered
        left = because(ReasonKind.COPY_INTERRUPTED) if left and left != CLEANUP_PENDING else left
        brief = Obit(obit.kind, obit.exit_status, None, obit.usage, left)
        data = msgspec.msgpack.encode(brief)
    has_moved_on = any(entry.ended for entry, _ in series_journal.entries(path))
    checksum = zlib.crc32(data, _LATER_MEMBER_SEED if has_moved_on else 0)
    file = os.open(path, os.O_WRONLY)
    try:
        with suppress(OSError):  # A full disk may cost the output, but not the exit status.
            os.pwrite(file, obit.output, os.fstat(file).st_size)
        write_all(file, _HEADER.pack(len(data), checksum) + data)
        os.fdatasync(file)
    finally:
        os.close(file)


def read(path: str) -> RecordContents | None:
    """Returns None if there is no record, which proves that the part never started."""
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
        if length and checksum in (zlib.crc32(body), zlib.crc32(body, _LATER_MEMBER_SEED)):
            obit = msgspec.msgpack.decode(body, type=Obit)
        rest = data[_OBIT_BYTES + _LENGTH.size :]
        (length,) = _LENGTH.unpack_from(data, _OBIT_BYTES)
        record = msgspec.msgpack.decode(rest[:length], type=RunRecord)
        if obit and obit.printed:
            obit = replace(obit, output=rest[length:])
    provisional = None
    for entry, _ in deque(series_journal.entries(path), maxlen=2) if record else ():
        assert record
        record = replace(record, earlier_tmpdir=record.tmpdir, tmpdir=entry.tmpdir)
        record = replace(record, job_id=entry.job_id, spooled=entry.spooled)
        provisional = entry.obit
    return RecordContents(record, obit or provisional)


def write_all(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]
