"""Run before Redis starts: cuts off the zeros that a power cut may leave at the end of its log.

Some file systems keep a file's new length and lose its new data. Redis drops a write that is cut
short, but refuses a log that ends in zeros. A whole write ends in a newline, so none is touched.
"""

import os
import sys
from pathlib import Path

_BLOCK = 1 << 16


def cut_off_zeros(data: Path) -> None:
    for manifest in data.glob("appendonlydir/*.manifest"):
        # Its lines are `file NAME seq 1 type i`, and Redis appends to the last of that type.
        entries = map(str.split, manifest.read_text(encoding="ascii").splitlines())
        for name in [words[1] for words in entries if words[-2:] == ["type", "i"]][-1:]:
            _trim(manifest.with_name(name))


def _trim(log: Path) -> None:
    with log.open("r+b") as file:
        size = end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(0, end - _BLOCK))
            end = start + len(file.read(end - start).rstrip(b"\0"))
            if end > start:
                break
        if end < size:
            file.truncate(end)
            print(f"cut {size - end} zeros off the end of {log}", file=sys.stderr)


if __name__ == "__main__":
    cut_off_zeros(Path(sys.argv[1]))
