"""A kernel of a host's own, with NFS, autofs and cgroup v2: User-Mode Linux, which is a process."""

import os
import shutil
from ipaddress import IPv4Address
from pathlib import Path

from testhosts import cache
from testhosts.host import Host
from testhosts.machine import run
from testhosts.network import SWITCH

PACKAGE_OF_PROGRAM = {"linux.uml": "user-mode-linux"}
_NETWORK_UNIT = """\
[Unit]
Description=Give the host its address
DefaultDependencies=no
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip address add {address}/24 dev vec0
ExecStart=ip link set vec0 up
"""


def exists(host: Host) -> bool:
    return _disk(host).exists()


def system_files(host: Host, repository: Path) -> dict[str, str]:
    """What it has in /etc that a container gets from outside."""
    return {
        "fstab": f"hostfs /srv/repo hostfs ro,{repository} 0 0\n",
        "tmpfiles.d/fuse.conf": "z /dev/fuse 0666\n",  # As udev would, which it lacks.
        "systemd/system/address.service": _NETWORK_UNIT.format(address=host.address),
        "systemd/system/sysinit.target.d/address.conf": "[Unit]\nWants=address.service\n",
    }


def create(host: Host, suite: str) -> None:
    """Make the disk of a host that has yet to boot, and move its own files there."""
    run("cp", "--sparse=always", cache.disk(suite) / "disk.img", _disk(host))
    copy = 'cd "$0"; mount -o loop disk.img root; cp --archive changes/. root; umount root'
    run("unshare", "--mount", "sh", "-ec", copy, host.directory)
    shutil.rmtree(host.directory / "changes")


def boot_command(host: Host) -> list[str]:
    """To be run in the host's directory."""
    card = f"vec0:transport=tap,ifname={host.name},mac={host.mac_address}"
    # Each system call is a switch between two processes, which is twice as fast on one core.
    cores = sorted(os.sched_getaffinity(0))
    core = cores[int(IPv4Address(host.address)) % len(cores)]
    return [
        *("taskset", "--cpu-list", str(core)),
        *("nsenter", f"--net={SWITCH}", "linux.uml", "uml_dir=.", "umid=kernel", "mem=1536M"),
        *("ubda=disk.img", "root=/dev/ubda", "rw", card, "con=null", "con0=null,fd:1", "quiet"),
        *("systemd.getty_auto=no", "systemd.mask=getty.target"),
    ]


def _disk(host: Host) -> Path:
    return host.directory / "disk.img"
