"""Works out which of a part's GPUs one step can open, and what they are then called.

The fence is around the whole step, since MPI's ranks exchange data through one another's GPUs.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from torsion.protocol.steps import StepMembership
from torsion.protocol.supervisor import Device, GivenGpu


def denied_devices(given: Sequence[GivenGpu], step: StepMembership) -> list[Device]:
    """Returns the devices of the part's other GPUs. A card's slices share some."""
    own = {device for gpu in _own(given, step) for device in gpu.devices}
    return sorted({device for gpu in given for device in gpu.devices} - own)


def visible_gpus(given: Sequence[GivenGpu], step: StepMembership | None) -> Sequence[GivenGpu]:
    """A GPU with no UUID is named by its place among those that a process can open."""
    if not (step and denied_devices(given, step)):
        return given
    own = _own(given, step)

    def place(gpu: GivenGpu) -> str:
        return str(sum(x.variable == gpu.variable and x.address < gpu.address for x in own))

    return [replace(gpu, name=place(gpu)) if gpu.name.isdigit() else gpu for gpu in own]


def _own(given: Sequence[GivenGpu], step: StepMembership) -> list[GivenGpu]:
    return [gpu for gpu in given if step.only_gpus is None or gpu.number in step.only_gpus]
