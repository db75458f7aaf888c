"""Reads /proc, and finds and kills processes by pid and start time, since pids are reused."""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from torsion.mom.supervisor import kernel

SUPERVISOR_NAME = b"pbs_supervisor"
PID_FILE_SUFFIX = ".pids"  # This is appended to the path of a part's run record.
TICKS = os.sysconf("SC_CLK_TCK")


class ProcessStat(NamedTuple):
    """The fields of /proc/PID/stat that Torsion uses. Times are in clock ticks."""

    state: bytes
    parent: int
    session: int
    cpu_ticks: int  # This includes the children that the process has waited for.
    threads: int
    started: int
    virtual_bytes: int
    resident_pages: int


def stat_of(pid: int) -> ProcessStat | None:
    """Returns None if there is no such process."""
    # The name may hold spaces and brackets, so the fields are counted from the one after it.
    fields = kernel.read(f"/proc/{pid}/stat").rpartition(b") ")[2].split(None, 22)
    if not fields:
        return None
    return ProcessStat(
        state=fields[0],
        parent=int(fields[1]),
        session=int(fields[3]),
        cpu_ticks=sum(map(int, fields[11:15])),
        threads=int(fields[17]),
        started=int(fields[19]),
        virtual_bytes=int(fields[20]),
        resident_pages=int(fields[21]),
    )


def ticks_since_boot() -> int:
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * TICKS)


class ProcessId(NamedTuple):
    pid: int
    started: int  # This is in ticks since boot, so setting the clock does not change it.

    @property
    def alive(self) -> bool:
        return identify(self.pid) == self

    @property
    def is_supervisor(self) -> bool:
        return kernel.read(f"/proc/{self.pid}/comm").strip() == SUPERVISOR_NAME

    def send(self, number: int) -> None:
        """The pidfd is opened before the check, so the signal cannot reach a later process."""
        with suppress(ProcessLookupError, PermissionError):
            pidfd = kernel.open_pidfd(self.pid)
            try:
                if self.alive:
                    kernel.signal_pidfd(pidfd, number)
            finally:
                os.close(pidfd)


def identify(pid: int) -> ProcessId | None:
    """Returns None once the process has ended.

    A zombie with other threads has not ended, since they may still hold its locks and ports.
    """
    stat = stat_of(pid)
    if not stat or (stat.state in b"ZX" and stat.threads <= 1):
        return None
    return ProcessId(pid, stat.started)


def children_of(pid: int) -> list[ProcessId]:
    return [process for process, stat in _every_process() if stat.parent == pid]


def supervisor_above(pid: int) -> ProcessId | None:
    while (stat := stat_of(pid)) and (parent := identify(pid := stat.parent)):
        if parent.is_supervisor:
            return parent
    return None


def family(roots: Iterable[ProcessId]) -> set[ProcessId]:
    """Returns the roots that still exist, their descendants and the members of their sessions."""
    stats = dict(_every_process())
    children: dict[int, list[ProcessId]] = defaultdict(list)
    sessions: dict[int, list[ProcessId]] = defaultdict(list)
    for process, stat in stats.items():
        children[stat.parent].append(process)
        sessions[stat.session].append(process)
    sessions.pop(0, None)  # Session 0 stands for any session of another pid namespace.
    found = [process for process in roots if process in stats]
    for process in found:
        found += children.pop(process.pid, []) + sessions.pop(stats[process].session, [])
    return {process for process in found if process.pid != os.getpid()}


def kill_families(roots: Iterable[ProcessId], seconds: float) -> None:
    """Kills the `family` of the roots, and waits up to `seconds` for it to end.

    All are stopped first, so that none can fork a child that escapes.
    """
    deadline = time.monotonic() + seconds
    known, stopped = set(roots), set[ProcessId]()
    while known and time.monotonic() < deadline and (found := family(known) - stopped):
        known |= found
        stopped |= found
        for process in found:
            process.send(signal.SIGSTOP)
    for process in stopped:
        process.send(signal.SIGKILL)
    while any(process.alive for process in stopped) and time.monotonic() < deadline:
        time.sleep(0.01)


def _every_process() -> Iterator[tuple[ProcessId, ProcessStat]]:
    for name in os.listdir("/proc"):
        if name.isdigit() and (stat := stat_of(int(name))):
            yield ProcessId(int(name), stat.started), stat


class PidFile:
    """Lists a part's processes that are in no cgroup, in case its supervisor dies."""

    def __init__(self, record_path: str) -> None:
        self._path = record_path + PID_FILE_SUFFIX
        self._listed: set[int] = set()

    def add(self, pids: Iterable[int]) -> None:
        """Adds processes and drops those that have ended. A full disk must not end the job."""
        if (wanted := self._listed.union(pids)) == self._listed:
            return
        living = list(filter(None, map(identify, wanted)))
        self._listed = {process.pid for process in living}
        data = b"".join(b"%d %d\n" % process for process in living)
        with suppress(OSError):
            file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.ftruncate(file, os.write(file, data))
            finally:
                os.close(file)

    def read(self) -> list[ProcessId]:
        lines = (line.split() for line in kernel.read(self._path).splitlines())
        pairs = (line for line in lines if len(line) == 2 and b"".join(line).isdigit())
        return [ProcessId(int(pid), int(started)) for pid, started in pairs]
