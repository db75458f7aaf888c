"""How much each job has written to one file system. These calls may block."""

import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.records.run_record import RunRecord

_SMALL_FILES = 0  # in place of an inode number
_SMALL_BYTES = 1 << 20
_LEAST_BYTES = 4096  # so that a job that uses up the inodes is found too


class FileUse(NamedTuple):
    size: int  # bytes on the disk
    changed_at: float
    # In TMPDIR or the spool, or deleted. Any other may have been there before the job opened it.
    temporary: bool


JobUse = dict[int, FileUse]  # by inode, with the small temporary files as one


def measure(record: RunRecord, path: str, deadline: float) -> JobUse:
    """The job's files on the file system of `path`. Raises TimeoutError past the deadline."""
    device, files = os.stat(path).st_dev, {_SMALL_FILES: FileUse(0, 0.0, True)}
    opened = {status.st_ino: status for status in _open_for_writing(record.supervisor, path)}

    def count(status: os.stat_result, temporary: bool) -> None:
        size = max(_LEAST_BYTES, status.st_blocks * 512)
        if size >= _SMALL_BYTES:
            files[status.st_ino] = FileUse(size, status.st_ctime, temporary)
        elif temporary:
            small = files[_SMALL_FILES]
            latest = max(small.changed_at, status.st_ctime)
            files[_SMALL_FILES] = FileUse(small.size + size, latest, True)

    for top in (record.tmpdir, *record.spooled):
        for status in _walk(top, device):
            if time.monotonic() > deadline:
                raise TimeoutError
            opened.pop(status.st_ino, None)
            count(status, True)
    for status in opened.values():
        count(status, status.st_nlink == 0)
    return files


def _walk(top: str, device: int) -> Iterator[os.stat_result]:
    """Opens no file and follows no link."""
    with suppress(OSError, RecursionError):
        if (status := os.lstat(top)).st_dev != device:
            return
        yield status
        for _, directories, files, handle in os.fwalk(top):
            for name in directories + files:
                with suppress(OSError):
                    if (status := os.lstat(name, dir_fd=handle)).st_dev == device:
                        yield status


def _open_for_writing(supervisor: int, path: str) -> Iterator[os.stat_result]:
    """The files of the job's processes, which all descend from its supervisor."""
    try:
        processes = psutil.Process(supervisor).children(recursive=True) if supervisor else []
    except psutil.NoSuchProcess:
        return
    handle = os.open(path, os.O_PATH)
    try:
        device = _devices("self").get(_descriptor("self", str(handle))[0])
    finally:
        os.close(handle)
    for pid in (str(process.pid) for process in processes):
        devices = _devices(pid)
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                mount, flags = _descriptor(pid, number)
                # The mount is checked first, since stat on another file system might hang.
                if flags & os.O_ACCMODE != os.O_RDONLY and devices.get(mount, "") == device:
                    with suppress(OSError):
                        if stat.S_ISREG((status := os.stat(f"/proc/{pid}/fd/{number}")).st_mode):
                            yield status


def _descriptor(pid: str, number: str) -> tuple[int, int]:
    """The id of the mount that an open file is on, and the flags that it was opened with."""
    fields = dict(re.findall(rb"(\w+):\s+(\d+)", kernel.read(f"/proc/{pid}/fdinfo/{number}")))
    return int(fields.get(b"mnt_id", -1)), int(fields.get(b"flags", b"0"), 8)


def _devices(pid: str) -> dict[int, str]:
    """The device of each mount, by its id. A job in a container has its own mounts."""
    return {mount.id: mount.device for mount in kernel.mounts(pid)}
