"""A job's resources as the limits that its supervisor and the kernel enforce."""

import resource

from torsion.model.resources.resource_names import Resources, limit
from torsion.protocol.supervisor import RunLimits

_PER_PROCESS = {
    "pcput": resource.RLIMIT_CPU,
    "pvmem": resource.RLIMIT_AS,
    "file": resource.RLIMIT_FSIZE,
}


def limits_of(resources: Resources) -> RunLimits:
    return RunLimits(*(limit(resources, name) for name in RunLimits.__struct_fields__))


def rlimits_of(resources: Resources) -> tuple[tuple[int, int], ...]:
    asked = ((kind, limit(resources, name)) for name, kind in _PER_PROCESS.items())
    return tuple((kind, most) for kind, most in asked if most)
