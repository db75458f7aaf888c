"""Adds up a part's use of its GPUs.

pbs_mom asks the driver and leaves each sample in a file. So a driver that hangs cannot keep a
supervisor from enforcing its limits.
"""

import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from torsion.model.job.run import Usage
from torsion.model.record import Record
from torsion.mom.supervisor import kernel
from torsion.protocol.mom import HEARTBEAT_SECONDS
from torsion.protocol.supervisor import LaunchSpec

_LONGEST_GAP_SECONDS = 3 * HEARTBEAT_SECONDS  # A sample says nothing of the time before this.


class GpuReading(Record, frozen=True):
    busy: float | None = None  # from 0 to 1
    memory: int = 0


class GpuSample(Record, frozen=True):
    at: float = 0.0  # on the monotonic clock, which all of the node's processes share
    readings: dict[str, GpuReading] = {}  # by UUID


def sample_path(home: str) -> str:
    return f"{home}/mom_priv/.gpu-sample"


class GpuUse:
    def __init__(self, spec: LaunchSpec) -> None:
        self._path = sample_path(spec.home)
        self._names = [gpu.name for gpu in spec.given_gpus]
        self._counted_until = time.monotonic()  # An earlier sample shows another job's use.
        self._busy_seconds: float | None = None
        self._peak = 0

    def added_to(self, usage: Usage) -> Usage:
        if not self._names:
            return usage
        with suppress(msgspec.DecodeError):
            self._count(msgspec.msgpack.decode(kernel.read(self._path), type=GpuSample))
        return replace(usage, gput=self._busy_seconds, gpu_mem=self._peak)

    def _count(self, sample: GpuSample) -> None:
        if not self._counted_until < sample.at <= time.monotonic():  # It may be from another boot.
            return
        seconds = min(sample.at - self._counted_until, _LONGEST_GAP_SECONDS)
        self._counted_until = sample.at
        own = [sample.readings[name] for name in self._names if name in sample.readings]
        self._peak = max(self._peak, sum(each.memory for each in own))
        if busy := [each.busy for each in own if each.busy is not None]:
            self._busy_seconds = (self._busy_seconds or 0.0) + sum(busy) * seconds
