"""A cgroup for each part of a job, in either version of the kernel's interface."""

import os
import signal
from contextlib import suppress

from torsion.model.runs import Usage
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.enclosure import Enclosure

TREE, V1, V2, BARE_V2 = "process tree", "cgroup v1", "cgroup v2", "cgroup v2 without controllers"
UNIFIED = "unified"


def make_cgroup(folder: str) -> None:
    """With the subtree above it, which whoever leaves it last removes."""
    try:
        os.mkdir(folder, 0o755)
    except FileExistsError:
        return
    except FileNotFoundError:
        make_cgroup(os.path.dirname(folder))
        make_cgroup(folder)


def inherit_cpuset(folder: str) -> None:
    """In version 1 a cpuset takes no process until it has cores and memory nodes."""
    for name in ("cpuset.mems", "cpuset.cpus"):
        kernel.write(f"{folder}/{name}", kernel.read(f"{folder}/../{name}").decode())


class _Cgroup(Enclosure):
    _most_cache = 0
    _peak = 0

    def pids(self) -> list[int]:
        listed = kernel.read(f"{next(iter(self.folders.values()))}/cgroup.procs")
        # A process of another pid namespace is listed as 0, which kill() takes for our own group.
        return [int(pid) for pid in listed.split() if pid != b"0"]

    def remove(self) -> None:
        for folder in self.folders.values():
            try:
                os.rmdir(folder)
            except OSError:  # the job made cgroups of its own, or holds an unkillable process
                for inner, _, _ in os.walk(folder, topdown=False):
                    with suppress(OSError):
                        os.rmdir(inner)

    def _working_set(self, peak: int, held: int, cache: int) -> int:
        """The kernel's peak counts the page cache, which says little of what a job needs."""
        self._peak = max(self._peak, peak, held)
        self._most_cache = max(self._most_cache, cache)
        return max(held, peak - self._most_cache, min(peak, self._largest_process()))

    def _excess(self, oom_kills: int) -> int:
        # The count also rises when the whole node runs out, which is not this job's excess.
        return self._peak if oom_kills and 0 < self._memory * 0.9 < self._peak else 0


class BareCgroup2(_Cgroup):
    """With no controller it still holds, counts, freezes and kills."""

    def create(self, cores: list[int]) -> None:
        super().create(cores)
        make_cgroup(self.folders[UNIFIED])

    def kill(self) -> None:
        try:
            kernel.write(self._file("cgroup.kill"), 1)
        except FileNotFoundError:  # before Linux 5.14
            self.signal(signal.SIGKILL)

    def freeze(self, frozen: bool) -> None:
        kernel.write(self._file("cgroup.freeze"), int(frozen))

    def _sample(self, stats: dict[int, list[bytes]]) -> Usage:
        return Usage(0.0, self._cput(), super()._sample(stats).mem)

    def _cput(self) -> float:
        return kernel.read_field(kernel.read(self._file("cpu.stat")), b"usage_usec") / 1e6

    def _file(self, name: str) -> str:
        return f"{self.folders[UNIFIED]}/{name}"


class Cgroup2(BareCgroup2):
    @property
    def watches_memory(self) -> bool:
        return False

    def create(self, cores: list[int]) -> None:
        super().create(cores)
        if cores:
            with suppress(FileNotFoundError):  # cpuset was not delegated; affinity is left
                kernel.write(self._file("cpuset.cpus"), ",".join(map(str, cores)))

    def limit_memory(self, limit: int) -> None:
        super().limit_memory(limit)
        kernel.write(self._file("memory.max"), limit or "max")
        with suppress(FileNotFoundError):
            kernel.write(self._file("memory.swap.max"), 0 if limit else "max")

    def memory_excess(self) -> int:
        if not self._memory:
            return 0
        events = kernel.read(self._file("memory.events"))
        if kernel.read_field(events, b"oom"):  # before Linux 5.19 there is no memory.peak
            self._peak = max(self._peak, self._memory)
        return self._excess(kernel.read_field(events, b"oom_kill"))

    def _sample(self, stats: dict[int, list[bytes]]) -> Usage:
        stat = kernel.read(self._file("memory.stat"))
        shared = kernel.read_field(stat, b"shmem")
        held, cache = kernel.read_field(stat, b"anon"), kernel.read_field(stat, b"file")
        peak = kernel.read_number(self._file("memory.peak"))
        return Usage(0.0, self._cput(), self._working_set(peak, held + shared, cache - shared))


class Cgroup1(_Cgroup):
    # Moving one thread, unlike a whole process, does not wait for a lock of the whole kernel.
    DOOR = "tasks"

    @property
    def watches_memory(self) -> bool:
        return False

    def create(self, cores: list[int]) -> None:
        super().create(cores)
        if not cores:
            self.folders.pop("cpuset", None)
        for folder in self.folders.values():
            make_cgroup(folder)
        if cpuset := self.folders.get("cpuset"):
            inherit_cpuset(cpuset)
            kernel.write(f"{cpuset}/cpuset.cpus", ",".join(map(str, cores)))

    def limit_memory(self, limit: int) -> None:
        names = ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"]
        # The limit with swap may never be below the one without.
        raised = self._memory and not 0 < limit < self._memory
        super().limit_memory(limit)
        for name in reversed(names) if raised else names:
            with suppress(FileNotFoundError):
                kernel.write(self._file(name), limit or -1)

    def kill(self) -> None:
        self.freeze(True)
        self.signal(signal.SIGKILL)
        self.freeze(False)

    def freeze(self, frozen: bool) -> None:
        kernel.write(f"{self.folders['freezer']}/freezer.state", "FROZEN" if frozen else "THAWED")

    def memory_excess(self) -> int:
        if not self._memory:
            return 0
        control = kernel.read(self._file("memory.oom_control"))
        return self._excess(kernel.read_field(control, b"oom_kill"))

    def _sample(self, stats: dict[int, list[bytes]]) -> Usage:
        stat = kernel.read(self._file("memory.stat"))
        shared = kernel.read_field(stat, b"shmem")
        held, cache = kernel.read_field(stat, b"rss"), kernel.read_field(stat, b"cache")
        peak = kernel.read_number(self._file("memory.max_usage_in_bytes"))
        cput = kernel.read_number(f"{self.folders['cpuacct']}/cpuacct.usage") / 1e9
        return Usage(0.0, cput, self._working_set(peak, held + shared, cache - shared))

    def _file(self, name: str) -> str:
        return f"{self.folders['memory']}/{name}"


ENCLOSURES: dict[str, type[Enclosure]] = {
    TREE: Enclosure,
    V1: Cgroup1,
    V2: Cgroup2,
    BARE_V2: BareCgroup2,
}
