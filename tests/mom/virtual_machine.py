"""Runs a module of this directory as a systemd service in a QEMU machine."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import msgspec
import pytest

import torsion
from testhosts import cache
from testhosts.machine import CACHE, exclusive, install_missing_programs

UNIT = """\
[Service]
ExecStart=/usr/bin/python3 -m {module}
WorkingDirectory=/opt/test
Delegate=yes
KillMode=process
OOMPolicy=continue
Restart=on-success
StandardOutput=file:/dev/ttyS1
ExecStopPost=/bin/sh -c '[ $SERVICE_RESULT = success ] || systemctl poweroff -ff'
"""


def kernel():
    """The distribution's kernel for virtual machines, which needs no initrd."""
    path = CACHE / "vmlinuz-cloud"
    if not path.exists():
        depends = subprocess.check_output(["apt-cache", "depends", "linux-image-cloud-amd64"])
        package = re.search(rb"Depends: (\S+)", depends)[1]
        with tempfile.TemporaryDirectory(dir=CACHE) as directory:
            subprocess.run(["apt-get", "download", package], cwd=directory, check=True)
            subprocess.run(
                ["dpkg", "-x", next(Path(directory).glob("*.deb")), directory], check=True
            )
            next(Path(directory).glob("boot/vmlinuz*")).rename(path)
    return path


def make_disk(directory, module):
    root = directory / "root"
    subprocess.run(["cp", "--archive", "--link", cache.image("bookworm"), root], check=True)
    for package in (torsion, msgspec):
        shutil.copytree(package.__path__[0], root / "opt/test" / package.__name__)
    shutil.copytree(Path(__file__).parent, root / "opt/test/tests/mom")
    (root / "etc/systemd/system/guest.service").write_text(UNIT.format(module=module))
    subprocess.run(["mkfs.ext4", "-q", "-d", root, directory / "disk", "1G"], check=True)
    return directory / "disk"


def seen_by(module, *hardware):
    """Boots a machine with these options of QEMU's, and returns the results that were printed."""
    if os.geteuid() != 0 or not shutil.which("qemu-system-x86_64"):
        pytest.skip("needs root and qemu-system-x86")
    with exclusive():
        install_missing_programs()
        cache.image("bookworm")
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        disk, console = make_disk(Path(name), module), Path(name, "console")
        options = "root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 systemd.wants=guest.service"
        machine = [
            *("qemu-system-x86_64", "-accel", "tcg", "-nic", "none", *hardware),
            *("-display", "none", "-serial", "null", "-serial", f"file:{console}"),
            *("-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"),
            *("-device", "nvme,drive=disk,serial=disk", "-kernel", kernel(), "-append", options),
        ]
        try:
            subprocess.run(machine, stdin=subprocess.DEVNULL, check=True, timeout=900)
        finally:
            print(text := console.read_text())
    return dict(map(json.loads, re.findall(r"SEEN (.*)", text)))
