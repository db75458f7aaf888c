"""Tracks and limits a part's processes without cgroups. `cgroups` has the subclasses with them."""

import os
import resource
import signal
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress

from torsion.model.job.run import Usage
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.pids import TICKS, ProcessStat, stat_of
from torsion.mom.supervisor.containment.pinning import pin
from torsion.mom.supervisor.containment.topology import Threads
from torsion.mom.supervisor.loop import EventLoop, ReapedUsage
from torsion.protocol.supervisor import Device

_PAGE = os.sysconf("SC_PAGE_SIZE")


def oom_score_for(memory: int) -> int:
    """When memory runs out, a job that requested none must be killed before any that did."""
    return kernel.OOM_USUAL if memory else kernel.OOM_FIRST


class ProcessTracker:
    """Tracks the supervisor's descendants.

    The supervisor adopts orphans, so a process that detaches remains among them.
    """

    PROCS_FILE = "cgroup.procs"

    def __init__(self, loop: EventLoop, directories: dict[str, str]) -> None:
        self.directories = directories  # These are the part's cgroups, by controller.
        self.cores: list[int] = []
        self._slots: Sequence[Threads] = ()
        self.reaped = loop.reaped
        self._loop = loop
        self.process_limit = 0
        self._user_process_limit = 0
        self._most_threads = 0
        self._memory = 0
        # This has the node's count of OOM kills at each of the last samples.
        self._node_oom_kills: deque[int] = deque(maxlen=3)
        self._usage = Usage()
        # Remembering these saves reading every process of the node at each sample.
        self._unrelated_pids: set[int] = set()

    @property
    def watches_memory(self) -> bool:
        """Whether the memory limit must be polled, because the kernel does not enforce it."""
        return True

    @property
    def procs_files(self) -> dict[str, str]:
        """Returns, by controller, the file to which a process writes 0 to enter the cgroup."""
        return {
            name: f"{directory}/{self.PROCS_FILE}" for name, directory in self.directories.items()
        }

    def create(self, slots: Sequence[Threads], denied: Sequence[Device] = ()) -> None:
        self._slots = slots
        self.cores = [thread for slot in slots for thread in slot]
        self._count_oom_kills()

    def prepare_fence(self) -> None:
        """Makes sure that there is a cgroup beneath which a step can be denied devices."""

    def limit_memory(self, limit: int) -> None:
        self._memory = limit

    def limit_processes(self, limit: int, for_all_jobs: int) -> None:
        """Without cgroups the limit is only polled, so RLIMIT_NPROC backs it up."""
        self.process_limit, self._user_process_limit = limit, for_all_jobs

    def set_inherited_limits(self) -> None:
        """Sets the limits that the job's processes inherit. A child calls it while it is root."""
        kernel.raise_oom_score(oom_score_for(self._memory))
        if limit := self._user_process_limit:
            resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))

    def note_processes(self, pids: Iterable[int]) -> None:
        """Without a cgroup, recovery can find the processes only through the pid file."""
        if not self.directories:
            self._loop.note_processes(pids)

    def enter(self, step: "ProcessTracker | None" = None, slots: Iterable[int] = ()) -> None:
        """Moves the caller, a new child that is still root, into the part's cgroups and limits.

        It goes into the step's cgroup instead where there is one, and onto the cores of `slots`.
        """
        self.set_inherited_limits()
        for procs_file in (self.procs_files | (step.procs_files if step else {})).values():
            kernel.write(procs_file, 0)
        if self.cores:
            pinned = [each for slot in slots for each in self._slots[slot % len(self._slots)]]
            pin(pinned or self.cores)

    def pids(self) -> list[int]:
        if self._loop.childless:
            return []
        every = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        children: dict[int, list[int]] = {}
        for pid in every - self._unrelated_pids - self._loop.helpers:
            if stat := stat_of(pid):
                children.setdefault(stat.parent, []).append(pid)
        found = children.pop(os.getpid(), [])
        for pid in found:
            found += children.pop(pid, ())
        self._unrelated_pids = every - set(found)
        return [pid for pid in found if pid != self._loop.worker]

    def empty(self) -> bool:
        self._unrelated_pids.clear()
        return self._loop.childless or not self.pids()

    def fresh_pids(self) -> list[int]:
        """Unlike `pids`, this also finds a process that has reused an unrelated one's pid."""
        self._unrelated_pids.clear()
        return self.pids()

    def signal(self, number: int) -> None:
        for pid in self.fresh_pids():
            with suppress(OSError):
                os.kill(pid, number)

    def kill(self) -> None:
        # The processes are stopped first, so that none can fork after it has been listed.
        self.freeze(True)
        self.signal(signal.SIGKILL)

    def freeze(self, frozen: bool) -> None:
        known: set[int] = set()
        self._unrelated_pids.clear()
        for _ in range(20):
            if not (new := set(self.pids()) - known):
                break
            known |= new
            for pid in new:
                with suppress(OSError):
                    os.kill(pid, signal.SIGSTOP if frozen else signal.SIGCONT)

    def measure(self) -> Usage:
        """Returns the usage so far, without walltime."""
        pids = () if self._loop.childless else self.pids()
        stats, threads, virtual = {}, 0, 0
        for pid in pids:
            if stat := stat_of(pid):
                stats[pid] = stat
                threads, virtual = threads + stat.threads, virtual + stat.virtual_bytes
        self._most_threads = max(self._most_threads, threads)
        self.note_processes(stats)
        now, before = self._sample(stats), self._usage
        cput, mem = max(before.cput, now.cput), max(before.mem, now.mem)
        self._usage = Usage(0.0, cput, mem, max(before.vmem, virtual))
        return self._usage

    def memory_excess(self) -> int:
        """Returns the memory used if it exceeded the limit at the last `measure`, and else 0."""
        return self._usage.mem if 0 < self._memory < self._usage.mem else 0

    def was_oom_killed(self, script_killed: bool) -> bool:
        """Whether the kernel's OOM killer has killed one of the part's processes.

        Only a memory cgroup knows. Without one, this assumes so if the script died of SIGKILL at
        about the time of an OOM kill on the node.
        """
        counts = self._node_oom_kills
        return script_killed and bool(counts) and counts[-1] > counts[0]

    def passed_process_limit(self) -> bool:
        return 0 < self.process_limit < self._most_threads

    def reset(self) -> bool:
        """Makes ready for the next member of a series, once the last one's processes have ended.

        Returns False if its cgroups would show or limit the next by anything that the last did.
        """
        self.reaped = self._loop.reaped = ReapedUsage()
        self._usage, self._most_threads = Usage(), 0
        self._node_oom_kills.clear()
        self._count_oom_kills()
        return not self.directories

    def remove(self) -> None:
        pass

    def _count_oom_kills(self) -> None:
        if self.watches_memory:
            self._node_oom_kills.append(kernel.read_field(kernel.read("/proc/vmstat"), b"oom_kill"))

    def _sample(self, stats: dict[int, ProcessStat]) -> Usage:
        self._count_oom_kills()
        ticks = sum(stat.cpu_ticks for stat in stats.values())
        resident = sum(stat.resident_pages for stat in stats.values()) * _PAGE
        if 0 < self._memory < resident:
            # Pss is slower to read, but it counts a page that processes share only once.
            rollups = (kernel.read(f"/proc/{pid}/smaps_rollup") for pid in stats)
            resident = sum(kernel.read_field(rollup, b"Pss:") for rollup in rollups) * 1024
        cput = self.reaped.cput + ticks / TICKS
        return Usage(0.0, cput, max(resident, self._largest_process()))

    def _largest_process(self) -> int:
        """Returns the peak memory of processes that have ended, which sampling may have missed."""
        # A child's peak starts at the size of the supervisor that it was forked from.
        own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return self.reaped.peak if self.reaped.peak > 2 * own else 0
