"""Converts a job's limits into the forms that its supervisor and the kernel take."""

import resource

from torsion.model.resources.parsing import parse_limits
from torsion.model.resources.request import EnforcedLimits
from torsion.model.resources.resource_names import Resources, limit
from torsion.protocol.supervisor import RunLimits


def limits_of(resources: Resources) -> RunLimits:
    """Parses the resources' text, since that is all that a ModifyRun order carries."""
    limits = parse_limits(resources)
    walltime = limit(resources, "walltime")
    return RunLimits(walltime, limits.cpu_time, limits.memory, limits.virtual_memory)


def rlimits_of(limits: EnforcedLimits) -> tuple[tuple[int, int], ...]:
    asked = {
        resource.RLIMIT_CPU: limits.process_cpu_time,
        resource.RLIMIT_AS: limits.process_virtual_memory,
        resource.RLIMIT_FSIZE: limits.file_size,
    }
    return tuple((kind, most) for kind, most in asked.items() if most)
