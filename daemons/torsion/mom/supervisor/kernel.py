"""Reads and writes files in /proc and /sys, and wraps the system calls that `os` lacks."""

import ctypes
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

# The OOM killer takes any process with a score of 1000 before one with 0, whatever their sizes.
OOM_USUAL, OOM_FIRST = 0, 1000
_OOM_SCORE = "/proc/self/oom_score_adj"
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
# Some builds of Python, such as conda's, have no os.pidfd_open. x86 and Arm share these numbers.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_IOPRIO_GET = {"x86_64": 252, "aarch64": 31, "riscv64": 31, "ppc64le": 274}.get(os.uname().machine)
_IOPRIO_WHO_PROCESS = 1
_libc = ctypes.CDLL(None, use_errno=True)
_prctl = _libc.prctl
_prctl.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_ulong, ctypes.c_ulong]


def open_pidfd(pid: int) -> int:
    return system_call(_PIDFD_OPEN, pid, 0)


def signal_pidfd(pidfd: int, number: int) -> None:
    system_call(_PIDFD_SEND_SIGNAL, pidfd, number, 0, 0)


def system_call(*arguments: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def io_priority() -> int:
    """Returns the caller's, or -1 if it cannot be read."""
    return _libc.syscall(_IOPRIO_GET, _IOPRIO_WHO_PROCESS, 0) if _IOPRIO_GET else -1


def name_process(name: bytes) -> None:
    _prctl(_PR_SET_NAME, name, 0, 0, 0)


def adopt_orphans(adopt: bool) -> None:
    """Sets whether a descendant whose parent dies becomes our child instead of init's."""
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_char_p(int(adopt)), 0, 0, 0)


def forbid_tracing() -> None:
    """Denies other processes of the same user access to this one's memory and descriptors."""
    _prctl(_PR_SET_DUMPABLE, None, 0, 0, 0)


def read(path: str) -> bytes:
    """Returns no bytes if the file is gone, as a process's files may be at any moment."""
    try:
        file = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    data = b""
    try:
        while chunk := os.read(file, 8192):
            data += chunk
    except OSError:
        return b""
    finally:
        os.close(file)
    return data


class OpenFiles:
    """Reads the same small files again and again, for a third of the cost of opening each anew."""

    def __init__(self) -> None:
        self._files: dict[str, int] = {}

    def read(self, path: str) -> bytes:
        """Returns no bytes if the file is gone."""
        try:
            if (file := self._files.get(path)) is None:
                file = self._files[path] = os.open(path, os.O_RDONLY)
            return os.pread(file, 8192, 0)
        except OSError:
            return b""

    def number(self, path: str) -> int:
        return int(self.read(path) or 0)

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])


def read_number(path: str) -> int:
    return int(read(path) or 0)


def read_field(text: bytes, name: bytes) -> int:
    """Returns the number from the line `name number`, or 0 if there is no such line."""
    _, found, rest = (b"\n" + text).partition(b"\n" + name + b" ")
    return int(rest.split(None, 1)[0]) if found else 0


def write(path: str, value: object) -> None:
    """The kernel refuses a bad value at the write, so this adds the path to that error."""
    file = os.open(path, os.O_WRONLY)
    try:
        os.write(file, str(value).encode())
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(file)


def move_to_cgroups(procs_files: Iterable[tuple[int, str]]) -> None:
    """Moves the caller. Each file is given as an open descriptor and its path."""
    for file, path in procs_files:
        try:
            os.write(file, b"0")
        except OSError as error:
            error.filename = path
            raise


def raise_oom_score(score: int) -> None:
    """The higher the score, the sooner the kernel kills this process when memory runs out."""
    if read_number(_OOM_SCORE) < score:
        write(_OOM_SCORE, score)


class Mount(NamedTuple):
    id: int
    device: str  # `major:minor`
    root: str  # the directory of the file system that is mounted
    point: str
    kind: str
    options: list[str]  # those of the file system


def mounts(pid: str = "self") -> list[Mount]:
    """The mounts that a process sees. The kernel writes a blank in a path as an octal escape."""
    found = []
    for line in os.fsdecode(read(f"/proc/{pid}/mountinfo")).split("\n")[:-1]:
        fields = [
            re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), each)
            for each in line.split(" ")
        ]
        found.append(
            Mount(
                int(fields[0]), fields[2], fields[3], fields[4], fields[-3], fields[-1].split(",")
            )
        )
    return found


BOOT = read("/proc/sys/kernel/random/boot_id").decode().strip()
