"""Made-up NVIDIA cards: the kernel's files, the facts for a stand-in NVML, and device nodes."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

# Linux keeps these for local use, so an open that gets past the fence finds no driver.
CARD_MAJOR, SLICE_MAJOR = 60, 61
A100 = "NVIDIA A100-SXM4-40GB"


def compile_nvml(directory):
    compiler = shutil.which("cc") or pytest.skip("no C compiler is installed")
    library, source = directory / "libnvidia-ml.so.1", Path(__file__).with_name("fake_nvml.c")
    subprocess.run([compiler, "-w", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


def write(directory, **facts):
    directory.mkdir(parents=True, exist_ok=True)
    for name, value in facts.items():
        (directory / "draft").write_text(str(value))
        (directory / "draft").replace(directory / name)


def address(bus):
    return f"0000:{bus:02x}:00.0"


class Machine:
    def __init__(self, root):
        self.root, self.nvml = root, root / "nvml"
        majors = f"Character devices:\n{CARD_MAJOR:3} nvidia\n{SLICE_MAJOR:3} nvidia-caps\n"
        write(root / "proc", devices=majors)
        write(root / "dev")

    def pci(self, bus):
        return self.root / "sys/bus/pci/devices" / address(bus)

    def add_pci(self, bus, vendor="0x10de", kind="0x030200", driver="nvidia", **facts):
        write(self.pci(bus), vendor=f"{vendor}\n", **{"class": f"{kind}\n"}, **facts)
        if driver:
            (self.pci(bus) / "driver").symlink_to(f"../../drivers/{driver}")

    def add_card(self, bus, minor, numa_node=-1):
        self.add_pci(bus, numa_node=numa_node)
        self.set(bus, uuid=f"GPU-{bus}", name=A100, minor=minor, total_mb=40960, busy=0)

    def add_slice(self, bus, minor, index):
        self.set(bus, mig=1)
        facts = {"uuid": f"MIG-{bus}-{index}", "name": f"{A100} MIG 1g.5gb", "total_mb": 4864}
        write(self.nvml / address(bus) / f"mig{index}", gi=index + 7, ci=0, **facts)
        instance = self.root / f"proc/driver/nvidia/capabilities/gpu{minor}/mig/gi{index + 7}"
        write(instance, access=f"DeviceFileMinor: {10 * index + 10}\nDeviceFileMode: 292\n")
        write(instance / "ci0", access=f"DeviceFileMinor: {10 * index + 11}\n")

    def set(self, bus, **facts):
        write(self.nvml / address(bus), **facts)

    def make_node(self, name, major, minor):
        os.mknod(self.root / "dev" / name, stat.S_IFCHR | 0o666, os.makedev(major, minor))
