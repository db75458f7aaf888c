"""Run before Redis starts: cuts off the half of a write that a power cut may leave in its log.

Redis does so itself only in part. It refuses a log that ends in zeros, which some file systems
leave. And of a transaction that ends in mid-command, 7.0 cuts only that command: it then appends
inside the open transaction, and cannot start the next time.
"""

import os
import sys
from pathlib import Path
from typing import BinaryIO

from hiredis import ProtocolError, Reader, pack_command

_BLOCK = 1 << 16


def cut_off_torn_write(data: Path) -> None:
    for manifest in data.glob("appendonlydir/*.manifest"):
        # Its lines are `file NAME seq 1 type i`, and Redis appends to the last of that type.
        entries = map(str.split, manifest.read_text(encoding="ascii").splitlines())
        for name in [words[1] for words in entries if words[-2:] == ["type", "i"]][-1:]:
            _trim(manifest.with_name(name))


def _trim(log: Path) -> None:
    with log.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        try:
            end = _end_of_whole_writes(file, _end_before_zeros(file, size))
        except ProtocolError:
            return  # acknowledged writes may follow the damage, so Redis is left to refuse it
        if end < size:
            file.truncate(end)
            os.fsync(file)
            print(f"cut {size - end} bytes of a torn write off the end of {log}", file=sys.stderr)


def _end_before_zeros(file: BinaryIO, end: int) -> int:
    while end:
        start = file.seek(max(0, end - _BLOCK))
        end = start + len(file.read(end - start).rstrip(b"\0"))
        if end > start:
            break
    return end


def _end_of_whole_writes(file: BinaryIO, size: int) -> int:
    """Read from the start, since a job's script may hold what looks like a command."""
    reader, in_transaction = Reader(), False
    whole = position = file.seek(0)
    while block := file.read(min(_BLOCK, size - file.tell())):
        reader.feed(block)
        while (command := reader.gets()) is not False:
            if not (command and type(command) is list and {*map(type, command)} == {bytes}):
                raise ProtocolError
            position += len(pack_command(tuple(command)))
            if (verb := command[0].upper()) in (b"MULTI", b"EXEC"):
                in_transaction = verb == b"MULTI"
            if not in_transaction:
                whole = position
    return whole


if __name__ == "__main__":
    cut_off_torn_write(Path(sys.argv[1]))
