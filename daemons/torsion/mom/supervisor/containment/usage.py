"""Measures a part's walltime and usage, and checks them against its limits."""

import time
from math import ceil, inf
from typing import NamedTuple

from msgspec.structs import replace

from torsion.model.job.run import EndKind, ExitStatus, Usage
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.supervisor.containment.gpu_use import GpuUse
from torsion.mom.supervisor.containment.process_tracker import ProcessTracker
from torsion.mom.supervisor.containment.warning_timer import WarningTimer
from torsion.protocol.supervisor import LaunchSpec, RunLimits

REPORT_SECONDS = 3.0
_CHECK_SECONDS = 1.0
_WATCH_SECONDS = 0.25
# The first part enforces the walltime. A sister does so this much later, in case no kill reaches
# it.
_SISTER_SLACK_SECONDS = 60.0


class LimitViolation(NamedTuple):
    status: int
    reason: Reason
    kind: EndKind = EndKind.EXITED
    at_once: bool = False  # Kill with no grace period, since the job is harming the node.


class UsageMonitor:
    def __init__(self, spec: LaunchSpec, tracker: ProcessTracker) -> None:
        self.suspended = False
        self.warning = WarningTimer(spec.resources if spec.first else {})
        self._spec = spec
        self._tracker = tracker
        self._gpu_use = GpuUse(spec)
        self._limits = self._enforced(spec.limits)
        self._memory = spec.memory
        self._elapsed = 0.0
        self._since: float | None = None  # This is None while the clock is stopped.
        self._running = False

    @property
    def walltime(self) -> float:
        """Time spent suspended does not count."""
        return self._elapsed + (0.0 if self._since is None else time.monotonic() - self._since)

    def set_running(self, running: bool, since: float | None = None) -> None:
        self._running = running
        self._elapsed = self.walltime
        self._since = (since or time.monotonic()) if running and not self.suspended else None

    def set_suspended(self, suspended: bool) -> None:
        if suspended != self.suspended:
            self._tracker.freeze(suspended)
            self.suspended = suspended
            self.set_running(self._running)

    def set_limits(self, limits: RunLimits) -> None:
        limits = self._enforced(limits)
        before, self._limits = self._limits, limits
        if limits.mem != before.mem:
            self._memory = ceil(limits.mem * self._spec.share)
            self._tracker.limit_memory(self._memory)

    def usage(self) -> Usage:
        used = self._tracker.measure()
        walltime = self.walltime if self._spec.first else 0.0
        return self._gpu_use.added_to(Usage(walltime, used.cput, used.mem, used.vmem))

    def seconds_until_check(self) -> float:
        """Returns the seconds until the limits should next be checked."""
        pause, watched = REPORT_SECONDS, self._tracker.watches_memory
        if self._memory and watched:
            pause = _WATCH_SECONDS
        elif self._memory or self._limits.cput or self._limits.vmem or watched:
            pause = _CHECK_SECONDS
        if self._since is None:
            return pause
        return max(0.0, min(pause, self._time_left(), self.warning.seconds_left(self.walltime)))

    def kernel_violation(self, usage: Usage, script_killed: bool = False) -> LimitViolation | None:
        """Checks the limits that the kernel enforces, which may show only after the script ends."""
        tracker = self._tracker
        # The kill is read before its possible causes, so that the cause of any kill is seen too.
        oom_killed = tracker.was_oom_killed(script_killed)
        if used := tracker.memory_excess():
            return _too_large("mem", used, self._memory)
        if tracker.passed_process_limit():
            reason = because(ReasonKind.TOO_MANY_PROCESSES, limit=tracker.process_limit)
            return LimitViolation(int(ExitStatus.DELETED), reason, at_once=True)
        return self._node_out_of_memory(usage) if oom_killed else None

    def violation(self, usage: Usage) -> LimitViolation | None:
        limits = self._limits
        if violation := self.kernel_violation(usage):
            return violation
        if 0 < limits.vmem < usage.vmem:
            return _too_large("vmem", usage.vmem, limits.vmem)
        if 0 < limits.cput < usage.cput:
            return _too_long(ExitStatus.CPUT, "cput", usage.cput, limits.cput)
        if self._time_left() < 0:
            return _too_long(ExitStatus.WALLTIME, "walltime", self.walltime, limits.walltime)
        return None

    def _node_out_of_memory(self, usage: Usage) -> LimitViolation:
        if not self._memory:
            return LimitViolation(
                int(ExitStatus.MEMORY), because(ReasonKind.MEMORY_RAN_OUT, used_bytes=usage.mem)
            )
        # The job was within its request, so it is requeued, but only once in case this recurs.
        reason = because(ReasonKind.MEMORY_TAKEN, limit_bytes=self._memory)
        if self._spec.run.attempt == 1:
            return LimitViolation(int(ExitStatus.LOST), reason, EndKind.LOST)
        return LimitViolation(int(ExitStatus.MEMORY), reason)

    def _enforced(self, limits: RunLimits) -> RunLimits:
        ignored = self._spec.ignored
        return replace(limits, **dict.fromkeys(ignored, 0)) if ignored else limits

    def _time_left(self) -> float:
        slack = 0.0 if self._spec.first else _SISTER_SLACK_SECONDS
        return (self._limits.walltime or inf) + slack - self.walltime


def _too_long(status: ExitStatus, resource: str, used: float, limit: int) -> LimitViolation:
    reason = because(
        ReasonKind.OVER_TIME, resource=resource, used_seconds=ceil(used), limit_seconds=limit
    )
    return LimitViolation(int(status), reason)


def _too_large(resource: str, used: int, limit: int) -> LimitViolation:
    reason = because(ReasonKind.OVER_MEMORY, resource=resource, used_bytes=used, limit_bytes=limit)
    return LimitViolation(int(ExitStatus.MEMORY), reason)
