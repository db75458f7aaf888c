"""Cuts off the partial write that a power cut may leave in Redis's log, before Redis starts.

Redis does so itself only in part. It refuses a log that ends in zeros, which some file systems
leave. And of a transaction that ends in mid-command, 7.0 cuts only that command: it then appends
inside the open transaction, and cannot start the next time.

What is cut off is kept in a file beside the log's directory. Damage that later writes follow is
reported and left alone, since those writes were acknowledged.
"""

import argparse
import mmap
import os
import re
import shlex
import sys
import time
from pathlib import Path
from typing import NamedTuple

_BLOCK = 1 << 16
_COMMAND = re.compile(rb"\*([1-9][0-9]{0,9})\r\n")
_ARGUMENT = re.compile(rb"\$([0-9]{1,12})\r\n")
_ANNOTATION = re.compile(rb"#[^\n\0]*\n")
_MULTI, _EXEC = b"*1\r\n$5\r\nMULTI\r\n", b"*1\r\n$4\r\nEXEC\r\n"
_BOUNDARY = re.compile(rb"\*1\r\n(?:(\$5\r\nmulti)|\$4\r\nexec)\r\n", re.IGNORECASE)
_TRACE_OF_A_WRITE = re.compile(rb"\*[0-9]+\r\n\$[0-9]+\r\n|\nexec\r\n", re.IGNORECASE)
_RUNBOOK = 'see "Redis\'s log is torn" in the runbook'


class CannotRepair(Exception):
    """The message says what was found, and what to do."""


class _ScanResult(NamedTuple):
    whole: int  # where the last whole write ends
    stopped: int  # where the scan could not go on
    ran_out: bool  # a value there is longer than the rest of the log


def cut_off_torn_write(data: Path, at_damage: bool = False) -> bool:
    """Returns whether the log is whole. If it is not, the cause is printed on stderr."""
    try:
        if log := _current_log(data / "appendonlydir"):
            _trim(log, data, at_damage)
    except (CannotRepair, OSError) as error:
        print(f"Redis's log was not repaired: {error}", file=sys.stderr)
        return False
    return True


def _current_log(directory: Path) -> Path | None:
    """Returns the file that Redis appends to. A new store has none."""
    # A crash can leave a temporary manifest, which Redis ignores.
    files = [path for path in sorted(directory.glob("*")) if not path.name.startswith("temp-")]
    manifests = [path for path in files if path.suffix == ".manifest"]
    if not files:
        return None
    if len(manifests) != 1:
        raise CannotRepair(
            f"{directory} has {len(manifests)} manifests in place of one; {_RUNBOOK}"
        )
    names = [name for name, kind in _entries(manifests[0]) if kind == "i"]
    return directory / names[-1] if names else None


def _entries(manifest: Path) -> list[tuple[str, str]]:
    """Returns the name and the type of each file in the manifest.

    As in Redis's aof.c, a line is pairs of a key and a value, in any order and any letter case.
    Keys that are not known are skipped: Redis 8 adds `startoffset` and `endoffset`.
    """
    entries = []
    for number, line in enumerate(os.fsdecode(manifest.read_bytes()).splitlines(), 1):
        if line.startswith("#"):
            continue
        try:
            words = shlex.split(line)
            fields = dict(zip(map(str.lower, words[::2]), words[1::2], strict=True))
            name, kind = fields["file"], fields["type"][:1]
        except (ValueError, KeyError):
            name = kind = ""
        if not name or "/" in name or kind not in ("b", "h", "i"):
            raise CannotRepair(
                f"cannot read line {number} of {manifest}, {line[:80]!r}; {_RUNBOOK}"
            )
        entries.append((name, kind))
    if not entries:
        raise CannotRepair(f"{manifest} lists no file; {_RUNBOOK}")
    return entries


def _trim(path: Path, data: Path, at_damage: bool) -> None:
    with path.open("r+b") as file:
        if not (size := file.seek(0, os.SEEK_END)):
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
            end = _end_before_zeros(log)
            scanned = _scan(log, end)
            if scanned.whole == size:
                return
            damaged = _writes_follow(log, scanned, end)
            if damaged and not at_damage:
                raise CannotRepair(
                    f"{path} is damaged at byte {scanned.stopped} of {size}, and writes that may "
                    f"have been acknowledged follow. Nothing was cut; {_RUNBOOK}"
                )
            kept = _save_tail(log[scanned.whole :], data, f"{path.name}-{scanned.whole}")
        file.truncate(scanned.whole)
        os.fsync(file)
    what = "from the damage onwards" if damaged else "of a torn write"
    cut = f"cut {size - scanned.whole} bytes {what} off the end of {path}"
    print(f"{cut}; they are kept in {kept}", file=sys.stderr)


def _end_before_zeros(log: mmap.mmap) -> int:
    end = len(log)
    while end:
        start = max(0, end - _BLOCK)
        end = start + len(log[start:end].rstrip(b"\0"))
        if end > start:
            break
    return end


def _scan(log: mmap.mmap, end: int) -> _ScanResult:
    """Steps over each value by its length, since a job's script may look like commands."""
    whole, position, in_transaction = 0, 0, False
    while header := _COMMAND.match(log, position, end) or _ANNOTATION.match(log, position, end):
        if boundary := _BOUNDARY.match(log, position, end):
            in_transaction = bool(boundary[1])
        position = header.end()
        for _ in range(int(header[1]) if header.lastindex else 0):
            if not (argument := _ARGUMENT.match(log, position, end)):
                return _ScanResult(whole, position, False)
            after = argument.end() + int(argument[1]) + 2
            if after > end or log[after - 2 : after] != b"\r\n":
                return _ScanResult(whole, position, after > end)
            position = after
        if not in_transaction:
            whole = position
    return _ScanResult(whole, position, False)


def _writes_follow(log: mmap.mmap, scanned: _ScanResult, end: int) -> bool:
    if not scanned.ran_out:
        return bool(_TRACE_OF_A_WRITE.search(log, scanned.stopped, end))
    # A damaged length looks like a value that was torn, but has whole transactions inside it.
    start = log.find(_MULTI, scanned.stopped, end)
    return start >= 0 and log.find(_EXEC, start, end) >= 0


def _save_tail(tail: bytes, data: Path, name: str) -> Path:
    path = data / f"cut-{time.strftime('%Y%m%d-%H%M%S')}-{name}"
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(tail)
            file.flush()
            os.fsync(file)
    except OSError as error:
        path.unlink(missing_ok=True)
        cause = f"cannot keep its last {len(tail)} bytes in {path}: {error.strerror}"
        raise CannotRepair(f"{cause}; fix that, and start Redis again") from None
    return path


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m torsion.bus.torn_log", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds appendonlydir")
    parser.add_argument(
        "--cut-at-damage", action="store_true", help="also give up the writes that follow damage"
    )
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"there is no directory {arguments.data}")
    return 0 if cut_off_torn_write(arguments.data, arguments.cut_at_damage) else 1


if __name__ == "__main__":
    sys.exit(main())
