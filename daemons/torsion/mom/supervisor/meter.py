"""A part's clock and limits."""

import time
from math import ceil, inf
from typing import NamedTuple

from msgspec.structs import replace

from torsion.model.reasons import Reason, because
from torsion.model.runs import Exit, Fate, Usage
from torsion.mom.supervisor.enclosure import Enclosure
from torsion.mom.supervisor.messages import Limits, Plan

REPORT_SECONDS = 3.0
_CHECK_SECONDS = 1.0
_WATCH_SECONDS = 0.25
# The first node ends a job on time. The others do so only if that node never gets word to them.
_SISTER_SLACK = 60.0


class Breach(NamedTuple):
    status: int
    reason: Reason
    fate: Fate = Fate.EXITED
    at_once: bool = False  # a grace period would let it go on harming the node


class Meter:
    def __init__(self, plan: Plan, enclosure: Enclosure) -> None:
        self.suspended = False
        self._plan = plan
        self._enclosure = enclosure
        self._limits = self._enforced(plan.limits)
        self._memory = plan.memory
        self._elapsed = 0.0
        self._since: float | None = None  # while the clock runs
        self._running = False

    @property
    def walltime(self) -> float:
        """Time spent suspended does not count."""
        return self._elapsed + (0.0 if self._since is None else time.monotonic() - self._since)

    def set_running(self, running: bool) -> None:
        self._running = running
        self._elapsed = self.walltime
        self._since = time.monotonic() if running and not self.suspended else None

    def set_suspended(self, suspended: bool) -> None:
        if suspended != self.suspended:
            self._enclosure.freeze(suspended)
            self.suspended = suspended
            self.set_running(self._running)

    def set_limits(self, limits: Limits) -> None:
        limits = self._enforced(limits)
        before, self._limits = self._limits, limits
        if limits.mem != before.mem:
            self._memory = ceil(limits.mem * self._plan.share)
            self._enclosure.limit_memory(self._memory)

    def usage(self) -> Usage:
        used = self._enclosure.measure()
        return Usage(self.walltime if self._plan.first else 0.0, used.cput, used.mem, used.vmem)

    def pause(self) -> float:
        """Seconds until the limits should next be checked."""
        pause, watched = REPORT_SECONDS, self._enclosure.watches_memory
        if self._memory and watched:
            pause = _WATCH_SECONDS
        elif self._memory or self._limits.cput or self._limits.vmem or watched:
            pause = _CHECK_SECONDS
        return pause if self._since is None else max(0.0, min(pause, self._time_left()))

    def kernel_breach(self, usage: Usage, script_killed: bool = False) -> Breach | None:
        """Of the limits that the kernel enforces, which may show only when the script has ended."""
        enclosure = self._enclosure
        oom_killed = enclosure.was_oom_killed(script_killed)  # first: a kill follows its cause
        if used := enclosure.memory_excess():
            return _too_large("mem", used, self._memory)
        if enclosure.passed_process_limit():
            reason = because("too_many_processes", limit=enclosure.process_limit)
            return Breach(int(Exit.DELETED), reason, at_once=True)
        return self._shortage(usage) if oom_killed else None

    def breach(self, usage: Usage) -> Breach | None:
        limits = self._limits
        if breach := self.kernel_breach(usage):
            return breach
        if 0 < limits.vmem < usage.vmem:
            return _too_large("vmem", usage.vmem, limits.vmem)
        if 0 < limits.cput < usage.cput:
            return _too_long(Exit.CPUT, "cput", usage.cput, limits.cput)
        if self._time_left() < 0:
            return _too_long(Exit.WALLTIME, "walltime", self.walltime, limits.walltime)
        return None

    def _shortage(self, usage: Usage) -> Breach:
        if not self._memory:
            return Breach(int(Exit.MEMORY), because("memory_ran_out", used_bytes=usage.mem))
        # That is not the job's doing, so it gets another run. Only one, in case it always happens.
        reason = because("memory_taken", limit_bytes=self._memory)
        if self._plan.run.attempt == 1:
            return Breach(int(Exit.LOST), reason, Fate.LOST)
        return Breach(int(Exit.MEMORY), reason)

    def _enforced(self, limits: Limits) -> Limits:
        return replace(limits, **dict.fromkeys(self._plan.ignored, 0))

    def _time_left(self) -> float:
        slack = 0.0 if self._plan.first else _SISTER_SLACK
        return (self._limits.walltime or inf) + slack - self.walltime


def _too_long(status: Exit, resource: str, used: float, limit: int) -> Breach:
    reason = because("over_time", resource=resource, used_seconds=ceil(used), limit_seconds=limit)
    return Breach(int(status), reason)


def _too_large(resource: str, used: int, limit: int) -> Breach:
    reason = because("over_memory", resource=resource, used_bytes=used, limit_bytes=limit)
    return Breach(int(Exit.MEMORY), reason)
