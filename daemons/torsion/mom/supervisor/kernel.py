"""The kernel's small files, and the calls that `os` lacks."""

import ctypes
import os

# With 1000, any process comes before every process with 0, whatever their sizes.
OOM_USUAL, OOM_FIRST = 0, 1000
_OOM_SCORE = "/proc/self/oom_score_adj"
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl
_prctl.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_ulong, ctypes.c_ulong]


def name_process(name: bytes) -> None:
    _prctl(_PR_SET_NAME, name, 0, 0, 0)


def adopt_orphans(adopt: bool) -> None:
    """Whether a descendant whose parent dies becomes our child, not init's."""
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_char_p(int(adopt)), 0, 0, 0)


def forbid_tracing() -> None:
    """Keeps other processes of the same user from this one's memory and descriptors."""
    _prctl(_PR_SET_DUMPABLE, None, 0, 0, 0)


def read(path: str) -> bytes:
    """Empty if the file is gone, as those of a process may be at any moment."""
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


def read_number(path: str) -> int:
    return int(read(path) or 0)


def read_field(text: bytes, name: bytes) -> int:
    """From lines of `name number`; 0 if there is none."""
    _, found, rest = (b"\n" + text).partition(b"\n" + name + b" ")
    return int(rest.split(None, 1)[0]) if found else 0


def write(path: str, value: object) -> None:
    file = os.open(path, os.O_WRONLY)
    try:
        write_open(file, path, value)
    finally:
        os.close(file)


def write_open(file: int, path: str, value: object) -> None:
    """The kernel refuses a value at the write, whose error would name no file."""
    try:
        os.write(file, str(value).encode())
    except OSError as error:
        error.filename = path
        raise


def raise_oom_score(score: int) -> None:
    """The higher it is, the sooner the kernel kills this process when memory runs out."""
    if read_number(_OOM_SCORE) < score:
        write(_OOM_SCORE, score)


BOOT = read("/proc/sys/kernel/random/boot_id").decode().strip()
