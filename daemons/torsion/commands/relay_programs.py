"""Runs other programs for the relay, which few commands need.

Like the relay, this imports only what is built in, until a program is run.
"""

import _signal  # type: ignore[import-not-found]
import posix
import sys

_RUN_MODULE = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def run(argv: list[bytes], stdin: bytes, variables: dict[bytes, bytes]) -> bytes:
    """Returns the program's exit status, a NUL and its stdout."""
    import subprocess

    _signal.signal(_signal.SIGPIPE, _signal.SIG_IGN)  # The program need not read its input.
    try:
        done = subprocess.run(argv, input=stdin, stdout=subprocess.PIPE, env=variables)
    finally:
        _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    return b"%d\0%b" % (done.returncode, done.stdout)


def become(words: list[bytes], variables: dict[bytes, bytes]) -> None:
    """Replaces the relay with the module of Torsion that the first word names."""
    package_directory = __file__.rsplit("/", 3)[0]
    argv: list[str | bytes] = [sys.executable, "-I", "-c", _RUN_MODULE, package_directory, *words]
    posix.execve(sys.executable, argv, variables)
