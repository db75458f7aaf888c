"""A file system of a host's own. It can be filled, and a power cut takes its unsynced writes."""

import fcntl
import os
import shutil
import struct
from pathlib import Path

from testhosts.host import Host
from testhosts.machine import run, wait_until

_SIZE = "4G"  # of a sparse file
_EXT4_IOC_SHUTDOWN = 0x8004587D
_WITHOUT_FLUSHING = struct.pack("I", 2)


def exists(host: Host) -> bool:
    return _image(host).exists()


def create(host: Host) -> None:
    """Move the files of a host that has yet to boot into one."""
    contents = host.directory / "contents"
    contents.mkdir()
    for name in ("changes", "work"):
        (host.directory / name).rename(contents / name)
    run("mkfs.ext4", "-q", "-m", "0", "-d", contents, _image(host), _SIZE)
    shutil.rmtree(contents)


def drop_unsynced_writes(host: Host) -> None:
    """It takes no more writes until it is mounted again. The host must be running."""
    holder = int((host.directory / "volume.holder").read_text())
    folder = os.open(f"/proc/{holder}/cwd/volume", os.O_RDONLY)
    try:
        fcntl.ioctl(folder, _EXT4_IOC_SHUTDOWN, _WITHOUT_FLUSHING)
    finally:
        os.close(folder)


def wait_until_released(host: Host) -> None:
    """Or the next mount would share the file system that was shut down."""
    wait_until(lambda: not run("losetup", "--associated", _image(host)), f"{host.name}'s volume")


def edit(host: Host, script: str) -> None:
    """Run a shell script among the files of a host that is off."""
    opened = f'cd "$0"; mount -o loop volume.img volume; cd volume/changes; {script}'
    run("unshare", "--mount", "sh", "-ec", opened, host.directory)
    wait_until_released(host)


def _image(host: Host) -> Path:
    return host.directory / "volume.img"
