"""Keeps the server's copy of the pending reasons current, a batch of shapes at a time."""

from collections.abc import Iterator
from itertools import takewhile

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.protocol.scheduler import PendingReasons
from torsion.sched.explain.family_reasons import FamilyReasons, cause_of
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.explain.preemption_reasons import claim_reasons
from torsion.sched.policy.cycle import Cycle
from torsion.sched.state.families import Branch
from torsion.sched.state.job_queue import JobQueue, ShapeGroup, Weights

GROUPS_AT_ONCE = 400
_MAX_WORK = 10_000  # nodes examined in one batch
_FAULT = because(ReasonKind.SCHEDULER_FAULT)
# After a round there is a pause, for each reason that it worked out beyond these few.
_FEW_REASONS = 32
_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.0005, 3.0


class ReasonPublisher:
    def __init__(self) -> None:
        self.has_put_off = False  # Some reasons may be stale until it has seen a later cycle.
        # The key is the group, since a shape's reason is stale if its jobs left and others came.
        self._by_group: dict[ShapeGroup, Reason | None] = {}
        self._by_job: dict[int, Reason | None] = {}
        self._by_fault: dict[str, Reason] = {}
        self._families = FamilyReasons()
        self._weights: Weights | None = None  # They are made anew at each change of the settings.
        self._new: list[ShapeGroup] = []  # These have no reason at all yet. The last goes first.
        self._due: list[ShapeGroup | Branch] = []  # still to be looked at in this round
        self._outdated = True  # something changed since this round began
        self._round_began = self._pause = 0.0

    @property
    def current(self) -> bool:
        return not (self._new or self._due or self._outdated)

    def can_wait(self, cycle: Cycle) -> bool:
        """Whether the last round is over, and every shape that waits has had a reason."""
        unexplained = map(cycle.leaves_waiting, self._unknown_groups(cycle.view.job_queue))
        return not (self._new or self._due or any(unexplained))

    def outdate(self) -> None:
        self._outdated = True

    def complete(self) -> PendingReasons:
        """Returns every reason, to replace all that the server has."""
        self._forget_closed_groups()
        by_shape = {group.shape.key: why for group, why in self._by_group.items() if why}
        by_shape |= self._by_fault
        return PendingReasons(by_shape, dict(self._by_job), complete=True)

    def update(self, cycle: Cycle) -> PendingReasons:
        """Returns the reasons that changed. Call it again until `current` is true."""
        explainer = PendingExplainer(cycle)
        before = self._by_fault
        self._by_fault = dict.fromkeys(cycle.view.job_queue.faults, _FAULT)
        for shape in before.keys() - self._by_fault.keys():  # Its ordinary reason is sent again.
            if (group := cycle.view.job_queue.groups.get(shape)) in self._by_group and group:
                self._by_group[group] = None
                self._new.append(group)
        faults = {shape: _FAULT for shape in self._by_fault if shape not in before}
        return PendingReasons(
            self._next_batch(cycle, explainer) | faults, self._reasons_by_job(cycle, explainer)
        )

    def _next_batch(self, cycle: Cycle, explainer: PendingExplainer) -> dict[str, Reason]:
        if self._outdated and not self._due:
            self._begin_round(cycle)
        self._note_new_groups(cycle.view.job_queue)
        changes: dict[str, Reason] = {}
        most_work, most = cycle.backfill.work + _MAX_WORK, explainer.asked + GROUPS_AT_ONCE
        for queue in (self._new, self._due):
            while queue and explainer.asked < most and cycle.backfill.work <= most_work:
                if isinstance(due := queue.pop(), Branch):
                    self._look_at_family(due, cycle, explainer)
                elif due.order_keys and due.active and cycle.leaves_waiting(due):
                    reason = explainer.reason(due)
                    self._families.sent[due] = cause_of(reason)
                    if reason != self._by_group.get(due):
                        changes[due.shape.key] = self._by_group[due] = reason
            most = explainer.asked + GROUPS_AT_ONCE
        return changes

    def _begin_round(self, cycle: Cycle) -> None:
        self._outdated = self.has_put_off = False
        if self._weights is not cycle.view.job_queue.weights:  # A job's cost may have changed.
            self._weights, self._families = cycle.view.job_queue.weights, FamilyReasons()
        elif 0 <= cycle.now - self._round_began < min(self._pause, _LONGEST_PAUSE_SECONDS):
            self.has_put_off = True
            return
        groups, roots = cycle.view.families.split_by_size()
        self._due = [*roots, *(group for group in groups if group in self._by_group)]
        self._round_began = cycle.now
        self._pause = (len(groups) - _FEW_REASONS) * _PAUSE_SECONDS

    def _unknown_groups(self, job_queue: JobQueue) -> Iterator[ShapeGroup]:
        """Yields the newest first. Groups are in the order of their creation."""
        newest = reversed(job_queue.groups.values())
        return takewhile(lambda group: group not in self._by_group, newest)

    def _note_new_groups(self, job_queue: JobQueue) -> None:
        new = list(self._unknown_groups(job_queue))[::-1]
        self._by_group |= dict.fromkeys(new)
        self._new += new
        if len(self._by_group) > 2 * len(job_queue.groups) + GROUPS_AT_ONCE:
            self._forget_closed_groups()

    def _forget_closed_groups(self) -> None:
        for group in [group for group in self._by_group if not group.order_keys]:
            del self._by_group[group]
            self._families.sent.pop(group, None)

    def _look_at_family(self, root: Branch, cycle: Cycle, explainer: PendingExplainer) -> None:
        cycle.view.families.catch_up()
        before = explainer.asked
        groups = self._families.outdated(root.root, explainer, cycle.now)
        self._due += groups or ()
        self.has_put_off |= groups is None
        self._pause += (explainer.asked - before) * _PAUSE_SECONDS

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
