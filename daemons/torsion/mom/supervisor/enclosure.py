"""What holds a job's processes. Without cgroups, that is the supervisor's tree of descendants."""

import os
import resource
import signal
from contextlib import suppress

from torsion.model.runs import Usage
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.loop import Loop

_TICKS = os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")
# Fields of /proc/PID/stat, counted from the one after the name.
_PARENT, _TIMES, _VIRTUAL, _RESIDENT = 1, slice(11, 15), 20, 21


def _stat(pid: int) -> list[bytes]:
    return kernel.read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()


class Enclosure:
    """The supervisor adopts orphans, so a process that detaches stays in its tree."""

    DOOR = "cgroup.procs"

    def __init__(self, loop: Loop, folders: dict[str, str]) -> None:
        self.folders = folders  # the cgroups, by controller
        self.cores: list[int] = []
        self._loop = loop
        self._memory = 0
        self._usage = Usage()
        self._strangers: set[int] = set()  # spares reading every process of the node each time

    @property
    def watches_memory(self) -> bool:
        """The kernel does not enforce the limit, so it must be checked often."""
        return True

    @property
    def doors(self) -> dict[str, str]:
        """By controller, the file where a process writes 0 to come in."""
        return {name: f"{folder}/{self.DOOR}" for name, folder in self.folders.items()}

    def create(self, cores: list[int]) -> None:
        self.cores = cores

    def limit_memory(self, limit: int) -> None:
        self._memory = limit

    def enter(self) -> None:
        """Called by a new child, before it gives up root."""
        for door in self.doors.values():
            kernel.write(door, 0)
        if self.cores:
            os.sched_setaffinity(0, self.cores)

    def pids(self) -> list[int]:
        if self._loop.childless:
            return []
        every = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        children: dict[int, list[int]] = {}
        for pid in every - self._strangers - self._loop.helpers:
            if stat := _stat(pid):
                children.setdefault(int(stat[_PARENT]), []).append(pid)
        found = children.pop(os.getpid(), [])
        for pid in found:
            found += children.pop(pid, ())
        self._strangers = every - set(found)
        return [pid for pid in found if pid != self._loop.starter]

    def empty(self) -> bool:
        self._strangers.clear()
        return self._loop.childless or not self.pids()

    def signal(self, number: int) -> None:
        self._strangers.clear()
        for pid in self.pids():
            with suppress(OSError):
                os.kill(pid, number)

    def kill(self) -> None:
        # Stopped first, so that none can fork between the listing and its death.
        self.freeze(True)
        self.signal(signal.SIGKILL)

    def freeze(self, frozen: bool) -> None:
        known: set[int] = set()
        self._strangers.clear()
        for _ in range(20):
            if not (new := set(self.pids()) - known):
                break
            known |= new
            for pid in new:
                with suppress(OSError):
                    os.kill(pid, signal.SIGSTOP if frozen else signal.SIGCONT)

    def measure(self) -> Usage:
        """So far, without walltime."""
        stats = {pid: stat for pid in self.pids() if (stat := _stat(pid))}
        now, before = self._sample(stats), self._usage
        virtual = sum(int(stat[_VIRTUAL]) for stat in stats.values())
        cput, mem = max(before.cput, now.cput), max(before.mem, now.mem)
        self._usage = Usage(0.0, cput, mem, max(before.vmem, virtual))
        return self._usage

    def memory_excess(self) -> int:
        """What the job used, if that broke its limit as of the last `measure`; else 0."""
        return self._usage.mem if 0 < self._memory < self._usage.mem else 0

    def remove(self) -> None:
        pass

    def _sample(self, stats: dict[int, list[bytes]]) -> Usage:
        ticks = sum(int(field) for stat in stats.values() for field in stat[_TIMES])
        resident = sum(int(stat[_RESIDENT]) for stat in stats.values()) * _PAGE
        if 0 < self._memory < resident:
            # Dearer to read, but it counts a page that processes share only once.
            rollups = (kernel.read(f"/proc/{pid}/smaps_rollup") for pid in stats)
            resident = sum(kernel.read_field(rollup, b"Pss:") for rollup in rollups) * 1024
        cput = self._loop.reaped_cput + ticks / _TICKS
        return Usage(0.0, cput, max(resident, self._largest_process()))

    def _largest_process(self) -> int:
        """The peak of those that have ended, which may have come and gone between two samples."""
        # A child's peak starts at the size of the supervisor that it was forked from.
        own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return self._loop.reaped_peak if self._loop.reaped_peak > 2 * own else 0


def kill_marked(cookie: bytes) -> bool:
    """For a job whose supervisor died, and its tree with it. Whether any process was found."""
    found = False
    for name in os.listdir("/proc"):
        if name.isdigit() and b"PBS_JOBCOOKIE=" + cookie in kernel.read(f"/proc/{name}/environ"):
            found = True
            with suppress(OSError):
                os.kill(int(name), signal.SIGKILL)
    return found
