"""Tracks the processes of one step, within the containment of its part.

A step's cgroup has no memory controller. In cgroup v2 it could have one only if the part's own
cgroup held no process, and the part's limit must still be what the kernel and programs see. So the
step's memory is sampled, as a part's is without cgroups.
"""

import signal
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from torsion.model.job.run import Usage
from torsion.mom.supervisor.containment import cgroups, device_fence
from torsion.mom.supervisor.containment.pids import ProcessStat, stat_of
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker
from torsion.mom.supervisor.loop import EventLoop, ReapedUsage
from torsion.mom.supervisor.processes.signals import with_descendants
from torsion.protocol.supervisor import Device


class StepTracker(ProcessTracker):
    def __init__(
        self, loop: EventLoop, part: ProcessTracker, number: int, denied: Sequence[Device] = ()
    ) -> None:
        """Creates the step's cgroups, if the part has cgroups. Raises OSError."""
        controllers = ["cpuacct", cgroups.UNIFIED]
        if denied:
            part.prepare_fence()
            controllers.append(device_fence.DEVICES)
        directories = {
            controller: f"{part.directories[controller]}/step-{number}"
            for controller in controllers
            if controller in part.directories
        }
        super().__init__(loop, directories)
        self.PROCS_FILE = part.PROCS_FILE
        self.reaped = ReapedUsage()
        self._part = part
        self._directory = next(iter(directories.values()), "")
        self._sessions: set[int] = set()
        for directory in directories.values():
            cgroups.make_cgroup(directory)
        if denied:
            device_fence.deny(directories, denied)

    def note_processes(self, pids: Iterable[int]) -> None:
        self._part.note_processes(pids)

    def add_session(self, pid: int) -> None:
        self._sessions.add(pid)
        self.note_processes([pid])

    def pids(self) -> list[int]:
        """Without a cgroup, a process that starts a session and is orphaned is the part's alone."""
        if self._directory:
            return cgroups.pids_in(self._directory)
        every = self._part.pids()
        found = [pid for pid in every if (stat := stat_of(pid)) and stat.session in self._sessions]
        return with_descendants(found, every)

    def empty(self) -> bool:
        return not self.pids()

    def kill(self) -> None:
        """A process that is forked meanwhile survives, so this is repeated until none is left."""
        self.signal(signal.SIGKILL)

    def remove(self) -> None:
        for directory in self.directories.values():
            cgroups.remove_cgroup(directory)

    def _count_oom_kills(self) -> None:
        """The part accounts for these."""

    def _sample(self, stats: dict[int, ProcessStat]) -> Usage:
        usage = super()._sample(stats)
        if "cpuacct" in self.directories:
            return replace(usage, cput=cgroups.cput_v1(self._directory))
        return replace(usage, cput=cgroups.cput_v2(self._directory)) if self._directory else usage
