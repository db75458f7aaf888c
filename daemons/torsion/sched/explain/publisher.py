"""Keeping the server's copy of the reasons current, a slice of the groups at a time."""

from itertools import islice

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.protocol.scheduler import PendingReasons
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.policy.cycle import Cycle
from torsion.sched.state.job_queue import ShapeGroup

GROUPS_AT_ONCE = 400
_MOST_WORK = 10_000  # hosts examined in one slice
_FAULT = because(ReasonKind.SCHEDULER_FAULT)


class ReasonPublisher:
    def __init__(self) -> None:
        # By group, not shape: what was said of a shape is stale if it emptied and came back.
        self._by_group: dict[ShapeGroup, Reason] = {}
        self._by_job: dict[int, Reason | None] = {}
        self._by_fault: dict[str, Reason] = {}
        self._due: dict[ShapeGroup, None] = {}  # still to be looked at in this round
        self._outdated = True  # something changed since this round began

    @property
    def current(self) -> bool:
        return not (self._due or self._outdated)

    def outdate(self) -> None:
        self._outdated = True

    def complete(self) -> PendingReasons:
        by_shape = {group.shape: reason for group, reason in self._by_group.items()}
        by_shape |= self._by_fault
        return PendingReasons(by_shape, dict(self._by_job), complete=True)

    def update(self, plan: Cycle) -> PendingReasons:
        """What changed. Until `current`, there is more."""
        waits = PendingExplainer(plan)
        before = self._by_fault
        self._by_fault = dict.fromkeys(plan.view.backlog.faults, _FAULT)
        if before.keys() - self._by_fault.keys():  # their own reasons must be said again
            self._by_group = {g: why for g, why in self._by_group.items() if g.shape not in before}
        faults = {shape: _FAULT for shape in self._by_fault if shape not in before}
        return PendingReasons(self._next_slice(plan, waits) | faults, self._booked(plan, waits))

    def _next_slice(self, plan: Cycle, waits: PendingExplainer) -> dict[str, Reason]:
        groups = plan.view.backlog.groups.values()
        if not self._due:
            self._due, self._outdated = dict.fromkeys(groups), False
            self._by_group = {g: reason for g, reason in self._by_group.items() if g.tickets}
        # Groups are in the order of their making, and the newest have no reason at all yet.
        newest = [g for g in islice(reversed(groups), GROUPS_AT_ONCE) if g not in self._by_group]
        changes, most_work = {}, plan.calendar.work + _MOST_WORK
        for group in dict.fromkeys(newest + list(islice(self._due, GROUPS_AT_ONCE))):
            self._due.pop(group, None)
            if group.tickets and group.active and plan.leaves_waiting(group):
                reason = waits.reason(group)
                if reason != self._by_group.get(group):
                    changes[group.shape] = self._by_group[group] = reason
            if plan.calendar.work > most_work:
                break
        return changes

    def _booked(self, plan: Cycle, waits: PendingExplainer) -> dict[int, Reason | None]:
        before, self._by_job = self._by_job, {}
        for booking in waits.bookings:
            if (job := booking.turn.job) not in self._by_job:  # an array shows its next member's
                row = plan.view.cluster.jobs[job]
                group = plan.view.backlog.group_of(row, row.task(booking.turn.task))
                self._by_job[job] = waits.booked_reason(booking, group)
        now = self._by_job
        return {job: now.get(job) for job in now | before if now.get(job) != before.get(job)}
