"""Works out how much memory and how many processes jobs may use. The rest is the system's."""

import os
import resource
from collections.abc import Iterator

from torsion.mom.supervisor import kernel

_BASE_RESERVE = 256 << 20
_PROCESSES_PER_SLOT = 4096
_MIN_PROCESSES = 1024
_MIN_SHARES = 8  # A small machine often has more slots than cores.


def memory_for_jobs(cgroups: dict[str, str]) -> int:
    """`cgroups` are the caller's own, so that a container's limit counts as the node's memory."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    total = min([physical, *_limits(cgroups, "memory.limit_in_bytes", "memory.max")])
    reserve = min(total // 4, _BASE_RESERVE + total // 64)
    return (total - reserve) >> 20 << 20


def processes_for_jobs(cgroups: dict[str, str]) -> int:
    """Threads count as processes, here as in the kernel."""
    limits = [kernel.read_number(f"/proc/sys/kernel/{name}") for name in ("pid_max", "threads-max")]
    limits += [resource.getrlimit(resource.RLIMIT_NPROC)[0], *_limits(cgroups, "pids.max")]
    return min(limit for limit in limits if limit > 0) * 3 // 4


def processes_for_part(for_all_jobs: int, slots: int, whole_node: bool) -> int:
    """Shares the limit out by slots, so that a job that reaches its limit starves no other."""
    cores = len(os.sched_getaffinity(0))
    slots = max(slots, cores if whole_node else 1)
    share = for_all_jobs * 2 // 3 * slots // max(cores, slots, _MIN_SHARES)
    return max(min(share, slots * _PROCESSES_PER_SLOT), min(_MIN_PROCESSES, for_all_jobs // 3))


def _limits(cgroups: dict[str, str], *names: str) -> Iterator[int]:
    """Yields the numbers in the files of these names, in each cgroup and all of its ancestors."""
    for directory in set(cgroups.values()):
        while os.path.exists(f"{directory}/cgroup.procs"):
            values = (kernel.read(f"{directory}/{name}").strip() for name in names)
            yield from (int(value) for value in values if value.isdigit())
            directory = os.path.dirname(directory)
