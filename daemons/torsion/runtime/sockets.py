"""Lets a Unix socket have a path of any length."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def short_address(path: str) -> Iterator[str]:
    """Yields another name for `path` that fits in the 108 bytes of a socket address."""
    directory, name = os.path.split(path)
    descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)
