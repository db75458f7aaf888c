"""Asks NVIDIA's management library (NVML) about the cards. Any call may hang with the driver."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pynvml
from msgspec.structs import replace

from torsion.model.cluster.node import Gpu
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.gpus.cards import LocalGpu, card_device, slice_devices
from torsion.mom.gpus.roster import unusable
from torsion.mom.supervisor.containment.gpu_use import GpuReading

# These are the errors for which NVIDIA's DCGM fails a card, and 62, which is PMU_HALT_ERROR in the
# driver's source. The others are mostly a program's own faults, such as a bad address, and no job
# may be able to take a card out.
_FATAL_XIDS = {
    48: "a double-bit memory error",
    62: "its micro-controller halted",
    64: "bad memory could not be retired",
    74: "an NVLink error",
    79: "it fell off the bus",
    95: "an uncontained memory error",
    119: "its system processor timed out",
    120: "its system processor failed",
    140: "an unrecovered memory error",
}
# A recent driver says what a card needs, whichever error led to that and whoever heard it.
_RECOVERIES = {
    pynvml.NVML_GPU_RECOVERY_ACTION_GPU_RESET: "its driver asks for a reset",
    pynvml.NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET: "its driver asks for a reset once it is idle",
    pynvml.NVML_GPU_RECOVERY_ACTION_NODE_REBOOT: "its driver asks for a reboot of the node",
    pynvml.NVML_GPU_RECOVERY_ACTION_BUS_RESET: "its driver asks for a reset of its bus",
    pynvml.NVML_GPU_RECOVERY_ACTION_SYSTEM_REBOOT: "its driver asks for a reboot of the system",
}
_MOST_EVENTS = 1000  # A failing card can report without end.
Handle = Any


class NvidiaSession:
    """While one is open, the driver reports errors to it, and no card can be reset."""

    def __init__(self) -> None:
        self._is_open = False
        self._events: Handle = None
        self._watched: dict[str, str] = {}  # PCI addresses, by UUID
        self._handles: dict[str, Handle] = {}  # by the UUID of a card or a slice

    def describe(self, root: Path, card: LocalGpu) -> list[LocalGpu]:
        """Returns the card or its slices, or else the card with its fault."""
        try:
            self._open()
            return self._describe(root, card)
        except pynvml.NVMLError_LibraryNotFound:  # The kernel's files are enough to run jobs.
            return [card]
        except (pynvml.NVMLError, OSError, ValueError) as error:
            return [unusable(card, str(error))]

    def fatal_errors(self) -> dict[str, Reason]:
        """Returns those reported since the last call, by PCI address."""
        errors: dict[str, Reason] = {}
        for _ in range(_MOST_EVENTS if self._watched else 0):
            try:
                event = pynvml.nvmlEventSetWait_v2(self._events, 0)
                address = self._watched.get(pynvml.nvmlDeviceGetUUID(event.device))
            except pynvml.NVMLError:  # There are no more, or `describe` will find the card lost.
                break
            if address and (meaning := _FATAL_XIDS.get(xid := event.eventData)):
                error = because(
                    ReasonKind.GPU_FATAL_ERROR, address=address, xid=xid, meaning=meaning
                )
                errors.setdefault(address, error)
        return errors

    def readings(self) -> dict[str, GpuReading]:
        """Returns them by UUID."""
        readings = {}
        for uuid, handle in self._handles.items():
            with suppress(pynvml.NVMLError):
                readings[uuid] = GpuReading(_busy(handle), _used(handle))
        return readings

    def close(self) -> None:
        if self._events:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlEventSetFree(self._events)
        if self._is_open:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlShutdown()
        self._is_open, self._events, self._watched, self._handles = False, None, {}, {}

    def _open(self) -> None:
        if not self._is_open:
            pynvml.nvmlInit()
            self._is_open = True
            self._events = _if_supported(pynvml.nvmlEventSetCreate)

    def _describe(self, root: Path, card: LocalGpu) -> list[LocalGpu]:
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(card.gpu.address)
        minor = pynvml.nvmlDeviceGetMinorNumber(handle)
        card = self._identified(card, handle, [card_device(root, minor)])
        if self._events and card.gpu.uuid not in self._watched:
            kinds = pynvml.nvmlEventTypeXidCriticalError
            _if_supported(pynvml.nvmlDeviceRegisterEvents, handle, kinds, self._events)
            self._watched[card.gpu.uuid] = card.gpu.address
        if damage := _damage(handle):
            return [unusable(card, damage)]
        mode = _if_supported(pynvml.nvmlDeviceGetMigMode, handle)
        if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
            return [card]
        slices = []
        for each in _slice_handles(handle):
            instance = pynvml.nvmlDeviceGetGpuInstanceId(each)
            compute = pynvml.nvmlDeviceGetComputeInstanceId(each)
            devices = slice_devices(root, minor, instance, compute)
            slices.append(self._identified(card, each, devices))
        return slices or [unusable(card, "it is in MIG mode, and has no slices")]

    def _identified(
        self, card: LocalGpu, handle: Handle, devices: list[tuple[int, int]]
    ) -> LocalGpu:
        uuid, model = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
        memory = _if_supported(pynvml.nvmlDeviceGetMemoryInfo, handle)
        self._handles[uuid] = handle
        gpu = Gpu(card.gpu.address, uuid, model, memory.total if memory else 0)
        return replace(card, gpu=gpu, devices=tuple(sorted({*card.devices, *devices})))


def _slice_handles(card: Handle) -> Iterator[Handle]:
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with suppress(pynvml.NVMLError_NotFound):
            yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index)


def _damage(card: Handle) -> str:
    """Returns an empty string if the driver knows of none."""
    rows = _if_supported(pynvml.nvmlDeviceGetRemappedRows, card)
    if rows and rows[3]:
        return "it has bad memory that it could not remap"
    with suppress(pynvml.NVMLError):  # An older driver does not know the field.
        [field] = pynvml.nvmlDeviceGetFieldValues(
            card, [pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION]
        )
        if field.nvmlReturn == pynvml.NVML_SUCCESS:
            return _RECOVERIES.get(field.value.uiVal, "")
    return ""


def _busy(handle: Handle) -> float | None:
    """NVML does not say how busy a slice is, and no error here may cost the figure for memory."""
    try:
        return int(pynvml.nvmlDeviceGetUtilizationRates(handle).gpu) / 100
    except pynvml.NVMLError:
        return None


def _used(handle: Handle) -> int:
    """The first version of this call counts the driver's own reserve as used."""
    memory = _if_supported(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2)
    memory = memory or _if_supported(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return int(memory.used) if memory else 0


def _if_supported(call: Callable[..., Any], *arguments: object) -> Any:
    """Returns None if the card or the driver lacks the feature, or keeps it for root."""
    try:
        return call(*arguments)
    except (
        pynvml.NVMLError_NotSupported,
        pynvml.NVMLError_FunctionNotFound,
        pynvml.NVMLError_NoPermission,
    ):
        return None
