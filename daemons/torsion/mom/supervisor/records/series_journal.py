"""The journal of a series, a file beside its run record that says how far the series has got.

The supervisor adds an entry before each member after the first starts. So if the supervisor dies,
the journal names the one member that may have run. It is synced only before each report, and after
every UNSYNCED_MEMBERS entries. So after a power cut, that many more members may have run.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from torsion.model.job.run import Obit
from torsion.model.record import Record
from torsion.protocol.mom import EndedMember

JOURNAL_SUFFIX = ".series"
UNSYNCED_MEMBERS = 32
_HEADER = struct.Struct("<II")  # It holds the entry's length and checksum.


class JournalEntry(Record, frozen=True):
    """It describes the current member, and so replaces those fields of the run record."""

    job_id: str
    tmpdir: str
    spooled: tuple[str, ...]
    ended: EndedMember | None = None  # In a member's first entry, this is the member before it.
    obit: Obit | None = None  # This is a provisional one, as in the run record.


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(JournalEntry).decode


class JournalWriter:
    def __init__(self, record_path: str) -> None:
        """The run record is created after this, and syncs the directory for both."""
        self._file = os.open(
            record_path + JOURNAL_SUFFIX, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600
        )
        self._size = self._unsynced = 0

    def add(self, entry: JournalEntry) -> None:
        """If this raises OSError, the entry is not in the journal."""
        if self._unsynced >= UNSYNCED_MEMBERS:
            self.sync()
        data = _encode(entry)
        data = _HEADER.pack(len(data), zlib.crc32(data)) + data
        if os.pwrite(self._file, data, self._size) < len(data):
            raise OSError("the disk is full")
        self._size += len(data)
        self._unsynced += 1

    def sync(self) -> None:
        if self._unsynced:
            os.fdatasync(self._file)
            self._unsynced = 0

    def close(self) -> None:
        os.close(self._file)


def entries(record_path: str, offset: int = 0) -> Iterator[tuple[JournalEntry, int]]:
    """Yields each whole entry with the offset of the next."""
    try:
        with open(record_path + JOURNAL_SUFFIX, "rb", buffering=0) as file:
            file.seek(offset)
            data = file.read()
    except OSError:
        return
    start = 0
    with suppress(msgspec.DecodeError, struct.error):
        while True:
            length, checksum = _HEADER.unpack_from(data, start)
            body = data[start + _HEADER.size : (start := start + _HEADER.size + length)]
            if zlib.crc32(body) != checksum:
                return
            yield _decode(body), offset + start


def read_synced(record_path: str) -> tuple[EndedMember, ...] | None:
    """Returns the members that have ended, or None if the part has no journal.

    They are about to be reported, and the journal must never be behind what the server knows.
    """
    try:
        file = os.open(record_path + JOURNAL_SUFFIX, os.O_RDONLY)
    except OSError:
        return None
    ended = tuple(entry.ended for entry, _ in entries(record_path) if entry.ended)
    with suppress(OSError):
        os.fdatasync(file)
    os.close(file)
    return ended
