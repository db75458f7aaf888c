"""Process trackers that give each part a cgroup, for cgroup v1 and v2."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from torsion.model.job.run import Usage
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment import device_fence
from torsion.mom.supervisor.containment.pids import ProcessStat
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker
from torsion.mom.supervisor.containment.topology import Threads
from torsion.mom.supervisor.loop import EventLoop
from torsion.protocol.supervisor import Device

TREE, V1, V2, BARE_V2 = "process tree", "cgroup v1", "cgroup v2", "cgroup v2 without controllers"
UNIFIED = device_fence.UNIFIED
# The kernel charges pages in batches, and caches some. It takes all of these back at need.
_MOST_LEFT_CHARGED = 1 << 20


def make_cgroup(directory: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(directory, 0o755)


def remove_cgroup(directory: str) -> None:
    try:
        os.rmdir(directory)
    except OSError:  # It has cgroups beneath it, or an unkillable process.
        for inner, _, _ in os.walk(directory, topdown=False):
            with suppress(OSError):
                os.rmdir(inner)


def pids_in(directory: str) -> list[int]:
    """Returns the processes of a cgroup, and of those beneath it, such as its steps'."""
    directories = [directory]
    with suppress(OSError):
        if os.stat(directory).st_nlink > 2:  # Each directory in it adds a link.
            directories = [inner for inner, _, _ in os.walk(directory)]
    listed = b"".join(kernel.read(f"{each}/cgroup.procs") for each in directories)
    # A process of another pid namespace is listed as 0, which to kill() means our own group.
    return [int(pid) for pid in listed.split() if pid != b"0"]


def cput_v1(directory: str) -> float:
    return kernel.read_number(f"{directory}/cpuacct.usage") / 1e9


def cput_v2(directory: str) -> float:
    return kernel.read_field(kernel.read(f"{directory}/cpu.stat"), b"usage_usec") / 1e6


def inherit_cpuset(directory: str) -> None:
    """In version 1 a cpuset takes no process until it has cores and memory nodes."""
    for name in ("cpuset.mems", "cpuset.cpus"):
        kernel.write(f"{directory}/{name}", kernel.read(f"{directory}/../{name}").decode())


class _Cgroup(ProcessTracker):
    _most_cache = 0
    _peak = 0
    _refused_a_fork = False

    def __init__(self, loop: EventLoop, directories: dict[str, str]) -> None:
        super().__init__(loop, directories)
        self._files = kernel.OpenFiles()

    def limit_processes(self, limit: int, for_all_jobs: int) -> None:
        if directory := self._pids_directory():
            self.process_limit = limit
            kernel.write(f"{directory}/pids.max", limit)
        else:
            super().limit_processes(limit, for_all_jobs)

    def passed_process_limit(self) -> bool:
        if not (directory := self._pids_directory()):
            return super().passed_process_limit()
        self._refused_a_fork = bool(
            kernel.read_field(self._files.read(f"{directory}/pids.events"), b"max")
        )
        if not self._refused_a_fork:
            return False
        # The count also rises when a limit further up refuses a fork. Linux 6.1 added pids.peak.
        counts = (kernel.read_number(f"{directory}/pids.{name}") for name in ("peak", "current"))
        return max(self._most_threads, *counts) > self.process_limit * 0.9

    def pids(self) -> list[int]:
        return pids_in(next(iter(self.directories.values())))

    def remove(self) -> None:
        self._files.close()
        for directory in self.directories.values():
            remove_cgroup(directory)

    def _working_set(self, peak: int, held: int, cache: int) -> int:
        """Estimates peak memory without the page cache, which says little of what a job needs."""
        self._peak = max(self._peak, peak, held)
        self._most_cache = max(self._most_cache, cache)
        return max(held, peak - self._most_cache, min(peak, self._largest_process()))

    def _pids_directory(self) -> str:
        """Returns an empty string if there is no pids controller."""
        return ""


class BareCgroup2(_Cgroup):
    """A v2 cgroup with no controllers, which can still list, freeze, kill and count CPU time."""

    def create(self, slots: Sequence[Threads], denied: Sequence[Device] = ()) -> None:
        super().create(slots, denied)
        make_cgroup(self.directories[UNIFIED])
        if denied:
            device_fence.deny(self.directories, denied)

    def kill(self) -> None:
        try:
            kernel.write(self._file("cgroup.kill"), 1)
        except FileNotFoundError:  # Linux 5.14 added cgroup.kill.
            self.signal(signal.SIGKILL)

    def freeze(self, frozen: bool) -> None:
        kernel.write(self._file("cgroup.freeze"), int(frozen))

    def _sample(self, stats: dict[int, ProcessStat]) -> Usage:
        return Usage(0.0, self._cput(), super()._sample(stats).mem)

    def _cput(self) -> float:
        return cput_v2(self.directories[UNIFIED])

    def _file(self, name: str) -> str:
        return f"{self.directories[UNIFIED]}/{name}"


class Cgroup2(BareCgroup2):
    @property
    def watches_memory(self) -> bool:
        return False

    def create(self, slots: Sequence[Threads], denied: Sequence[Device] = ()) -> None:
        super().create(slots, denied)
        if slots:
            # Without the cpuset controller, CPU affinity still applies.
            with suppress(FileNotFoundError):
                kernel.write(self._file("cpuset.cpus"), ",".join(map(str, self.cores)))

    def limit_memory(self, limit: int) -> None:
        super().limit_memory(limit)
        kernel.write(self._file("memory.max"), limit or "max")
        with suppress(FileNotFoundError):
            kernel.write(self._file("memory.swap.max"), 0 if limit else "max")

    def memory_excess(self) -> int:
        # Unlike `oom_kill`, this count rises only at the cgroup's own limit.
        return max(self._peak, self._memory) if self._memory and self._events(b"oom") else 0

    def was_oom_killed(self, script_killed: bool) -> bool:
        return self._events(b"oom_kill") > 0

    def _events(self, name: bytes) -> int:
        return kernel.read_field(kernel.read(self._file("memory.events")), name)

    def _pids_directory(self) -> str:
        return self.directories[UNIFIED] if os.access(self._file("pids.max"), os.F_OK) else ""

    def _sample(self, stats: dict[int, ProcessStat]) -> Usage:
        stat = kernel.read(self._file("memory.stat"))
        shared = kernel.read_field(stat, b"shmem")
        held, cache = kernel.read_field(stat, b"anon"), kernel.read_field(stat, b"file")
        peak = kernel.read_number(self._file("memory.peak"))
        return Usage(0.0, self._cput(), self._working_set(peak, held + shared, cache - shared))


class _OomEvents:
    """Counts how often a version 1 cgroup, or one above it, has run out of memory.

    No file has that number: `oom_kill` counts the cgroup's victims, whichever cgroup ran out.
    """

    def __init__(self, directory: str) -> None:
        self._count = 0
        control = os.open(f"{directory}/memory.oom_control", os.O_RDONLY)
        try:
            self._events = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
            kernel.write(f"{directory}/cgroup.event_control", f"{self._events} {control}")
        finally:
            os.close(control)

    def count(self) -> int:
        with suppress(BlockingIOError):
            self._count += os.eventfd_read(self._events)
        return self._count

    def close(self) -> None:
        os.close(self._events)


class Cgroup1(_Cgroup):
    # Moving one thread, unlike moving a whole process, does not wait for a kernel-wide lock.
    PROCS_FILE = "tasks"
    _shared = 0  # This and `_cput` are as of the last sample.
    _cput = _earlier_cput = 0.0  # The second is that of the members before the current one.
    _oom_events: tuple[_OomEvents, ...] = ()  # These are the cgroup root's and the job's.
    _unused_fence = ""  # Where its devices cgroup would be, if it was denied nothing.

    @property
    def watches_memory(self) -> bool:
        return False

    def create(self, slots: Sequence[Threads], denied: Sequence[Device] = ()) -> None:
        super().create(slots, denied)
        if not slots:
            self.directories.pop("cpuset", None)
        if not denied:
            self._unused_fence = self.directories.pop(device_fence.DEVICES, "")
        for directory in self.directories.values():
            make_cgroup(directory)
        if denied:
            device_fence.deny(self.directories, denied)
        if cpuset := self.directories.get("cpuset"):
            inherit_cpuset(cpuset)
            kernel.write(f"{cpuset}/cpuset.cpus", ",".join(map(str, self.cores)))

    def prepare_fence(self) -> None:
        if self._unused_fence:
            make_cgroup(self._unused_fence)
            self.directories[device_fence.DEVICES] = self._unused_fence

    def limit_memory(self, limit: int) -> None:
        names = ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"]
        # The limit with swap may never be below the one without.
        raised = self._memory and not 0 < limit < self._memory
        super().limit_memory(limit)
        for name in reversed(names) if raised else names:
            with suppress(FileNotFoundError):
                kernel.write(self._file(name), limit or -1)
        if not self._oom_events:
            directory = self.directories["memory"]
            self._oom_events = _OomEvents(os.path.dirname(directory)), _OomEvents(directory)

    def kill(self) -> None:
        self.freeze(True)
        self.signal(signal.SIGKILL)
        self.freeze(False)

    def freeze(self, frozen: bool) -> None:
        kernel.write(
            f"{self.directories['freezer']}/freezer.state", "FROZEN" if frozen else "THAWED"
        )

    def memory_excess(self) -> int:
        if not (self._memory and self._oom_events):
            return 0
        # An event also reaches every cgroup beneath, so the job's own events are the difference.
        above, own = self._oom_events
        return max(self._peak, self._memory) if own.count() > above.count() else 0

    def was_oom_killed(self, script_killed: bool) -> bool:
        return (
            kernel.read_field(self._files.read(self._file("memory.oom_control")), b"oom_kill") > 0
        )

    def reset(self) -> bool:
        """Five cgroups cost as much to make as the rest of a short member does."""
        super().reset()
        self._peak = self._most_cache = 0
        self._earlier_cput = self._cput
        charged = self._files.number(self._file("memory.usage_in_bytes"))
        if self._shared or self._refused_a_fork or charged > _MOST_LEFT_CHARGED:
            return False
        kernel.write(self._file("memory.max_usage_in_bytes"), 0)
        return True

    def remove(self) -> None:
        for events in self._oom_events:
            events.close()
        self._oom_events = ()
        super().remove()

    def _pids_directory(self) -> str:
        return self.directories.get("pids", "")

    def _sample(self, stats: dict[int, ProcessStat]) -> Usage:
        stat = self._files.read(self._file("memory.stat"))
        shared = self._shared = kernel.read_field(stat, b"shmem")
        held, cache = kernel.read_field(stat, b"rss"), kernel.read_field(stat, b"cache")
        peak = self._files.number(self._file("memory.max_usage_in_bytes"))
        self._cput = self._files.number(f"{self.directories['cpuacct']}/cpuacct.usage") / 1e9
        cput = self._cput - self._earlier_cput
        return Usage(0.0, cput, self._working_set(peak, held + shared, cache - shared))

    def _file(self, name: str) -> str:
        return f"{self.directories['memory']}/{name}"


TRACKERS: dict[str, type[ProcessTracker]] = {
    TREE: ProcessTracker,
    V1: Cgroup1,
    V2: Cgroup2,
    BARE_V2: BareCgroup2,
}
