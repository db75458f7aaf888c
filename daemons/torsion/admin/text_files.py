"""Reads the large text files that `torsion report` and `torsion simulate` are given."""

import gzip
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from torsion.model.errors import Failure

_LONGEST_LINE = 1 << 22


def lines_of(path: Path) -> Iterator[str]:
    """Yields the lines of a text file, which may be gzipped. Raises Failure or OSError."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            yield from iter(partial(file.readline, _LONGEST_LINE), "")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Failure(f"{path} is not a whole gzip file: {error}") from None
