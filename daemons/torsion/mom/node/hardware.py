"""Detects the node's hardware and load, from the kernel's files alone."""

import os
import re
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
    return [vendor for _, vendor in _gpu_devices(root)]


def _gpu_devices(root: Path) -> list[tuple[Path, str]]:
    gpus = []
    for device in sorted(root.glob("sys/bus/pci/devices/*")):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            driver = (device / "driver").readlink().name
            computes = driver == "nvidia" or (driver == "amdgpu" and (root / "dev/kfd").exists())
            if vendor in _VARIABLES and kind.startswith(_GPU_CLASSES) and computes:
                gpus.append((device, vendor))
    return gpus


def find_gpu_models(root: Path = Path("/")) -> tuple[str, ...]:
    """Returns each model among the GPUs, as its driver names it. An unnamed one is empty."""
    models = set()
    for device, vendor in _gpu_devices(root):
        name = ""
        with suppress(OSError):
            if vendor == _AMD:
                name = (device / "product_name").read_text(errors="replace")
            else:
                facts = root / "proc/driver/nvidia/gpus" / device.name / "information"
                found = re.search("^Model:(.*)", facts.read_text(errors="replace"), re.MULTILINE)
                name = found[1] if found else ""
        models.add("" if name.strip() == "Unknown" else name.strip())
    return tuple(sorted(models))


def gpu_variables(vendors: list[str]) -> tuple[str, ...]:
    """ROCm would apply CUDA's variable on top of its own, so only those needed are set."""
    return tuple(sorted({_VARIABLES[vendor] for vendor in vendors or [_NVIDIA]}))


def detect(gpus: list[str], memory: int, config: MomConfig) -> Hardware:
    """On a machine with no GPU, a local cluster's nodes may pretend to have some."""
    assumed = config.assume_gpus or bool(config.local_nodes and not gpus)
    cores = len(os.sched_getaffinity(0))
    models = find_gpu_models() if gpus else ()
    return Hardware(cores, memory, len(gpus), assumed, os.uname().machine, models)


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
