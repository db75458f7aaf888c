"""Finds the cards that have a compute driver, and their devices, from the kernel's files alone."""

import re
from contextlib import suppress
from pathlib import Path

from torsion.model.cluster.node import Gpu
from torsion.model.record import Record
from torsion.protocol.supervisor import Device

CUDA, ROCM = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
_VARIABLES = {"0x10de": CUDA, "0x1002": ROCM}  # The key is the PCI vendor.
_GPU_CLASSES = ("0x03", "0x12")  # These PCI classes are display controllers and accelerators.


class LocalGpu(Record, frozen=True):
    """A GPU, with what only its own node needs to know."""

    gpu: Gpu
    variable: str = CUDA  # The vendor's library reads from this which GPUs to use.
    devices: tuple[Device, ...] = ()  # A job needs all of these. A card's slices share some.
    numa_node: int = -1
    groups: tuple[int, ...] = ()  # Only the members of these may open its device files.


def find_cards(root: Path) -> list[LocalGpu]:
    """Returns the cards in the order of their PCI addresses."""
    cards = []
    for card in sorted(root.glob("sys/bus/pci/devices/*")):
        with suppress(OSError):
            vendor, kind = ((card / name).read_text().strip() for name in ("vendor", "class"))
            driver = (card / "driver").readlink().name
            computes = driver == "nvidia" or (driver == "amdgpu" and (root / "dev/kfd").exists())
            if vendor in _VARIABLES and kind.startswith(_GPU_CLASSES) and computes:
                cards.append(_described(root, card, _VARIABLES[vendor]))
    return cards


def card_device(root: Path, minor: int) -> Device:
    """Returns the numbers of /dev/nvidiaN. That file may not exist until a program needs it."""
    return _major(root, "nvidia(?:-frontend)?"), minor


def slice_devices(root: Path, minor: int, instance: int, compute: int) -> list[Device]:
    """Returns the devices under /dev/nvidia-caps that give access to one MIG slice of a card."""
    directory = root / f"proc/driver/nvidia/capabilities/gpu{minor}/mig/gi{instance}"
    files = (directory / "access", directory / f"ci{compute}/access")
    major = _major(root, "nvidia-caps")
    return [(major, int(_field(file.read_text(), "DeviceFileMinor"))) for file in files]


def _described(root: Path, card: Path, variable: str) -> LocalGpu:
    numbers = (re.fullmatch(r"(\d+):(\d+)", _text(file)) for file in card.glob("drm/*/dev"))
    devices = [(int(each[1]), int(each[2])) for each in numbers if each]
    groups: tuple[int, ...] = ()
    if variable == ROCM:
        renderers = (root / "dev/dri" / each.name for each in card.glob("drm/renderD*"))
        groups = _groups_needed(root / "dev/kfd", *renderers)
        memory = int(_text(card / "mem_info_vram_total") or 0)
        gpu = Gpu(card.name, "", _text(card / "product_name"), memory)
    else:
        facts = _text(root / "proc/driver/nvidia/gpus" / card.name / "information")
        model, uuid, minor = (_field(facts, name) for name in ("Model", "GPU UUID", "Device Minor"))
        # The driver knows neither the UUID nor, for some cards, the model until the card is used.
        gpu = Gpu(card.name, "" if "?" in uuid else uuid, "" if model == "Unknown" else model)
        if minor.isdigit():
            devices.append(card_device(root, int(minor)))
    numa_node = int(_text(card / "numa_node") or -1)
    return LocalGpu(gpu, variable, tuple(sorted(devices)), numa_node, groups)


def _groups_needed(*files: Path) -> tuple[int, ...]:
    """Debian keeps AMD's devices for the group render, to which a directory's users do not belong.

    Root's group opens much else, so no job is given it.
    """
    statuses = (file.stat() for file in files if file.exists())
    return tuple(sorted({x.st_gid for x in statuses if x.st_gid and x.st_mode & 0o066 == 0o060}))


def _major(root: Path, driver: str) -> int:
    path = root / "proc/devices"
    if not (found := re.search(rf"^ *(\d+) {driver}$", path.read_text(), re.MULTILINE)):
        raise OSError(f"{path} lists no devices of NVIDIA's driver")
    return int(found[1])


def _field(text: str, name: str) -> str:
    found = re.search(f"^{name}:(.*)", text, re.MULTILINE)
    return found[1].strip() if found else ""


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
