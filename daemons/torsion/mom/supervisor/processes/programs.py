"""Looks at the program that a step's process is about to run. It runs in that process."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress

_MPI_MARKS = (b"libmpi.so", b"mpi4py")
_FIRST_WORDS = 4  # The program may follow a wrapper or an interpreter, and their options.
_FIRST_BYTES = 1 << 18  # A program names its libraries, and a script its imports, near the start.


def on_path_or_here(program: bytes, path: str) -> bytes:
    """Returns what to execute, if the current directory is searched after PATH."""
    is_here = b"/" not in program and os.path.isfile(program)
    return b"./" + program if is_here and not shutil.which(program, path=path) else program


def uses_mpi(argv: Sequence[bytes], path: str) -> bool:
    for word in argv[:_FIRST_WORDS]:
        with suppress(OSError, ValueError):
            if os.path.isfile(found := shutil.which(word, path=path) or word):
                with open(found, "rb", buffering=0) as file:
                    start = file.read(_FIRST_BYTES)
                if any(mark in start for mark in _MPI_MARKS):
                    return True
    return False
