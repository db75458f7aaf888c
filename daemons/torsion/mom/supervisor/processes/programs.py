"""Looks at the program that a step's process is about to run. It runs in that process."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

_MPI_MARKS = (b"libmpi.so", b"libmpi_", b"mpi4py")  # Fortran may name only libmpi_mpifh.
_FIRST_WORDS = 8  # The program may follow a wrapper or an interpreter, and their options.
_FIRST_BYTES = 1 << 18  # A program names its libraries, and a script its imports, near the start.
_SCRIPT_BYTES = 1 << 13
_LAST_WORDS = 32  # A wrapper runs its program at its end.
_MOST_WORDS = 100
_COMMENT = re.compile(rb"^[ \t]*#.*", re.MULTILINE)
_WORD = re.compile(rb"(?<![\w./+-])[\w./][\w./+-]*")
_SHEBANG = re.compile(rb"#![^\n]*sh\b")
# After these, only running the script would tell which file a name stands for.
_CHANGES_PATH = re.compile(
    rb"(?:^|[;&])[ \t]*(?:module|ml|spack|conda|source|\.|(?:exec )?(?:apptainer|singularity))[ \t]"
    rb"|\bPATH=",
    re.MULTILINE,
)


def on_path_or_here(program: bytes, path: str) -> bytes:
    """Returns what to execute, if the current directory is searched after PATH."""
    is_here = b"/" not in program and os.path.isfile(program)
    return b"./" + program if is_here and not shutil.which(program, path=path) else program


def uses_mpi(argv: Sequence[bytes], path: str) -> bool:
    """Whether the command may start a program that uses MPI, itself or through shell scripts."""
    directories = [b"", *os.fsencode(path).split(b":")]
    words = list(argv[:_FIRST_WORDS])
    scripts = [text for flag, text in pairwise(words) if re.fullmatch(rb"-[a-z]*c", flag)]
    seen: set[bytes] = set()
    while (words or scripts) and len(seen) < _MOST_WORDS:
        if scripts:
            script = _COMMENT.sub(b"", scripts.pop())
            if b"mpi4py" in script or (
                _CHANGES_PATH.search(script) and b"SLURM_STEP" not in script
            ):
                return True
            words += _WORD.findall(script)[: -_LAST_WORDS - 1 : -1]
        elif (word := words.pop(0)) not in seen:
            seen.add(word)
            found, start = _first_file(word, directories)
            if any(mark in start for mark in _MPI_MARKS):
                return True
            if _SHEBANG.match(start) or found.endswith(b".sh"):
                scripts.append(start[-_SCRIPT_BYTES:])
                directories.insert(1, os.path.dirname(found))
    return False


def _first_file(word: bytes, directories: Sequence[bytes]) -> tuple[bytes, bytes]:
    """Returns a file's path and start. Of `$DIRECTORY/name`, only the name can be looked for."""
    name = os.path.basename(word)
    for candidate in (word, *(os.path.join(each, name) for each in directories)):
        with suppress(OSError, ValueError):
            if os.path.isfile(candidate):
                with open(candidate, "rb", buffering=0) as file:
                    return candidate, file.read(_FIRST_BYTES)
    return b"", b""
