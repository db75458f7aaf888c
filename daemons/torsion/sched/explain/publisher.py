"""Keeps the server's copy of the pending reasons current, a batch of shapes at a time."""

from itertools import islice

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.protocol.scheduler import PendingReasons
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.explain.preemption_reasons import claim_reasons
from torsion.sched.policy.cycle import Cycle
from torsion.sched.state.job_queue import ShapeGroup

GROUPS_AT_ONCE = 400
_MAX_WORK = 10_000  # nodes examined in one batch
_FAULT = because(ReasonKind.SCHEDULER_FAULT)


class ReasonPublisher:
    def __init__(self) -> None:
        # The key is the group, since a shape's reason is stale if its jobs left and others came.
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
        """Returns every reason, to replace all that the server has."""
        by_shape = {group.shape.key: reason for group, reason in self._by_group.items()}
        by_shape |= self._by_fault
        return PendingReasons(by_shape, dict(self._by_job), complete=True)

    def update(self, cycle: Cycle) -> PendingReasons:
        """Returns the reasons that changed. Call it again until `current` is true."""
        explainer = PendingExplainer(cycle)
        before = self._by_fault
        self._by_fault = dict.fromkeys(cycle.view.job_queue.faults, _FAULT)
        if before.keys() - self._by_fault.keys():  # Their ordinary reasons must be sent again.
            self._by_group = {
                g: why for g, why in self._by_group.items() if g.shape.key not in before
            }
        faults = {shape: _FAULT for shape in self._by_fault if shape not in before}
        return PendingReasons(
            self._next_batch(cycle, explainer) | faults, self._reasons_by_job(cycle, explainer)
        )

    def _next_batch(self, cycle: Cycle, explainer: PendingExplainer) -> dict[str, Reason]:
        groups = cycle.view.job_queue.groups.values()
        if not self._due:
            self._due, self._outdated = dict.fromkeys(groups), False
            self._by_group = {g: reason for g, reason in self._by_group.items() if g.order_keys}
        # Groups are in the order of their creation, and the newest have no reason at all yet.
        newest = [g for g in islice(reversed(groups), GROUPS_AT_ONCE) if g not in self._by_group]
        changes, most_work = {}, cycle.backfill.work + _MAX_WORK
        for group in dict.fromkeys(newest + list(islice(self._due, GROUPS_AT_ONCE))):
            self._due.pop(group, None)
            if group.order_keys and group.active and cycle.leaves_waiting(group):
                reason = explainer.reason(group)
                if reason != self._by_group.get(group):
                    changes[group.shape.key] = self._by_group[group] = reason
            if cycle.backfill.work > most_work:
                break
        return changes

    def _reasons_by_job(
        self, cycle: Cycle, explainer: PendingExplainer
    ) -> dict[int, Reason | None]:
        """A job with a backfill reservation has a reason of its own, with its start time."""
        before, self._by_job = self._by_job, dict(claim_reasons(cycle.view))
        for reserved in explainer.backfill_reservations:
            # An array shows the reason of its next member.
            if (job := reserved.candidate.job) not in self._by_job:
                task = cycle.view.jobs[job].task(reserved.candidate.task)
                group = cycle.view.job_queue.group_of(task)
                self._by_job[job] = explainer.reason_with_start(reserved, group)
        now = self._by_job
        return {job: now.get(job) for job in now | before if now.get(job) != before.get(job)}
