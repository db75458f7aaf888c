"""Detects the node's hardware and load, from the kernel's files alone."""

import os
from contextlib import suppress
from pathlib import Path

from torsion import __version__
from torsion.formats.torque.mom_config import MomConfig
from torsion.model.cluster.node import Hardware
from torsion.mom.supervisor import kernel

_NVIDIA, _AMD = "0x10de", "0x1002"
_GPU_CLASSES = ("0x03", "0x12")  # These PCI classes are display controllers and accelerators.
_VARIABLES = {_NVIDIA: "CUDA_VISIBLE_DEVICES", _AMD: "ROCR_VISIBLE_DEVICES"}


def find_gpus(root: Path = Path("/")) -> list[str]:
    """Returns the PCI vendor of each GPU that has a compute driver."""
    vendors = []
    for device in sorted(root.glob("sys/bus/pci/devices/*")):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            driver = (device / "driver").readlink().name
            computes = driver == "nvidia" or (driver == "amdgpu" and (root / "dev/kfd").exists())
            if vendor in _VARIABLES and kind.startswith(_GPU_CLASSES) and computes:
                vendors.append(vendor)
    return vendors


def gpu_variables(vendors: list[str]) -> tuple[str, ...]:
    """ROCm would apply CUDA's variable on top of its own, so only those needed are set."""
    return tuple(sorted({_VARIABLES[vendor] for vendor in vendors or [_NVIDIA]}))


def detect(gpus: list[str], memory: int, config: MomConfig) -> Hardware:
    """On a machine with no GPU, a local cluster's nodes may pretend to have some."""
    assumed = config.assume_gpus or bool(config.local_nodes and not gpus)
    cores = len(os.sched_getaffinity(0))
    return Hardware(cores, memory, len(gpus), gpus_assumed=assumed, arch=os.uname().machine)


def status(hardware: Hardware) -> dict[str, str]:
    """Returns the node's load and memory, under the names that Torque's pbsnodes shows."""
    meminfo = kernel.read("/proc/meminfo")

    def kilobytes(*names: bytes) -> str:
        return f"{sum(kernel.read_field(meminfo, name) for name in names)}kb"

    return {
        "loadave": f"{os.getloadavg()[0]:.2f}",
        "ncpus": str(hardware.cores),
        "physmem": kilobytes(b"MemTotal:"),
        "availmem": kilobytes(b"MemAvailable:", b"SwapFree:"),
        "totmem": kilobytes(b"MemTotal:", b"SwapTotal:"),
        "uname": " ".join(os.uname()),
        "opsys": "linux",
        "version": __version__,
    }
