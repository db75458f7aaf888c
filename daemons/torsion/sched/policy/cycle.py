"""The scheduling cycle: start what fits in order of priority, and make backfill reservations for
the first few jobs that do not fit.

A cycle remembers nothing from the one before, so a restart changes no decision. It stays valid
until its view is changed or another cycle is run on it.
"""

from collections import deque
from functools import cached_property
from itertools import product
from math import inf
from typing import NamedTuple

from torsion.model.job.ids import RunId
from torsion.model.job.preemption import preemption_key
from torsion.protocol.scheduler import MAX_PLACEMENTS, Placement
from torsion.sched.policy.backfill import Backfill, NodeAllocations
from torsion.sched.policy.demands import Demand
from torsion.sched.policy.kept_limits import KeptLimit, KeptLimits
from torsion.sched.policy.preemption import Preemptor
from torsion.sched.policy.priority import PriorityWalk
from torsion.sched.policy.series import SeriesReview
from torsion.sched.policy.timeline import NOW, OPEN_ENDED
from torsion.sched.state.allocation import NodeAmounts, SchedAllocation
from torsion.sched.state.cluster_view import ClusterView
from torsion.sched.state.families import Branch
from torsion.sched.state.job_queue import Candidate, ShapeGroup

_FAILURES_BEFORE_SIFTING = 16
_MAX_PREEMPTIONS = 64  # in one proposal, so that the first of many need not wait for the last


class BackfillReservation(NamedTuple):
    """Room kept for a waiting job, which no job behind it may take."""

    candidate: Candidate
    demand: Demand
    start: float
    amounts: NodeAmounts


def run_cycle(view: ClusterView, now: float) -> "Cycle":
    """Decides which jobs to start.

    The view counts those jobs as running until it is next changed, or another cycle is run on it.
    """
    view.prepare(now)
    cycle = Cycle(view, now)
    cycle.place_jobs()
    review = SeriesReview(cycle)
    cycle.placements = list(map(review.marked, cycle.placements))
    cycle.recalls = review.recalls()
    return cycle


class Cycle:
    """The decisions of one cycle, which `run_cycle` makes."""

    def __init__(self, view: ClusterView, now: float) -> None:
        self.view = view
        self.now = now
        self.backfill = Backfill(view.nodes, now)
        self.placements: list[Placement] = []
        self.recalls: list[RunId] = []  # as in Proposal
        self._backfill_reservations: list[BackfillReservation] = []
        # Finding when a job can start is expensive, so it is put off until it could matter.
        self._to_reserve: deque[tuple[Candidate, Demand]] = deque()
        self._reservations_left = self._urgent_reservations_left = view.backfill_depth
        self._kept_limits = KeptLimits()
        self.kept_back: dict[ShapeGroup, KeptLimit] = {}  # by what is kept for an overdue job
        self._emptied: set[ShapeGroup] = set()
        self._hopeless: set[Branch] = set()  # the roots of families that are done with
        self._preemptions = 0
        self._failures = 0  # groups that were given up since the last start
        self._kept_from_preemptors = 0  # how many backfill reservations were looked at for that

    def place_jobs(self) -> None:
        self._start_preemptors()
        while (
            (self.view.nodes.free_slots or self._may_preempt())
            and not self.cut_short
            and (group := self._walk.first())
        ):
            self._consider(group)

    def _start_preemptors(self) -> None:
        """Proposes each job whose victims have left, in the room that was held for it."""
        for claim in self.view.cluster.preemptions.values():
            if claim.job in self.view.jobs and self.view.cluster.is_clear(claim):
                self.placements.append(
                    Placement(claim.job, claim.task, claim.member, claim.shape, claim.shares)
                )

    def _may_preempt(self) -> bool:
        victims = self.view.victims
        return bool(victims.by_key) and any(map(victims.exist_for, self._walk.preempting_queues()))

    @cached_property
    def preemptor(self) -> Preemptor:
        return Preemptor(self.view, self.now)

    @cached_property
    def _walk(self) -> PriorityWalk:
        """Sorting the groups is put off, since a full cluster needs it only for the reasons."""
        return PriorityWalk(self.view, self.now, self._skips)

    @property
    def cut_short(self) -> bool:
        """Whether the proposal is full, so that another cycle may start more jobs."""
        return len(self.placements) >= MAX_PLACEMENTS or self._preemptions >= _MAX_PREEMPTIONS

    def backfill_reservations(self) -> list[BackfillReservation]:
        """Makes any that were put off, and returns all in order of priority."""
        while self._reservations_left and not self.cut_short and (group := self._walk.first()):
            self._consider(group)
        while self._to_reserve:
            self._reserve_next()
        return self._backfill_reservations

    def leaves_waiting(self, group: ShapeGroup) -> bool:
        return group not in self._emptied

    def is_known_time(self, time: float) -> bool:
        """A time is unknown if it depends on the end of a job that has no walltime."""
        return time < self.now + OPEN_ENDED / 2

    def _skips(self, branch: Branch) -> bool:
        """A branch whose floor cannot be judged is opened, so that the fault finds its shape."""
        if self._hopeless and branch.root in self._hopeless:
            return True
        try:
            skipped = self._is_hopeless(branch)
            if skipped and branch.parent and self._is_hopeless(branch.root):
                self._hopeless.add(branch.root)
        except Exception:
            return False
        return skipped

    def _is_hopeless(self, branch: Branch) -> bool:
        """Whether `_start_or_reserve` would merely drop each of its groups."""
        view, floor = self.view, branch.floor
        demand, queue = view.demand(floor), floor.shape.queue
        if not view.cluster.preemptions and self.limit_in_the_way(floor, demand):
            return True
        if self._reservations_left and not demand.over_a_limit() and self._may_reserve(demand):
            return False
        if self.backfill.may_fit_now(demand):
            return False
        if view.victims.exist_for(queue) and self.preemptor.could_fit(demand, queue):
            return False
        if view.job_queue.overdue.covers(self.now - branch.bounds.first[0]):
            most = view.demand(branch.ceiling)
            keeps = most.over_a_limit() and self._kept_limits.may_keep(demand, most)
            return not (keeps and self._may_reserve(demand))
        return True

    def _consider(self, group: ShapeGroup) -> None:
        try:
            self._start_or_reserve(group)
        except Exception:
            self.view.job_queue.skip_after_error(group.shape.key)
            self._walk.drop_inactive()

    def _start_or_reserve(self, group: ShapeGroup) -> None:
        walk = self._walk
        demand = self.view.demand(group)
        over_a_limit = demand.claims and demand.over_a_limit()
        if self.view.cluster.preemptions and self._pass_preemptor(group, demand):
            return
        if self._kept_limits and self._is_kept_back(group, demand):
            walk.drop_first_group()
        elif not over_a_limit and (allocations := self._fit(demand)):
            self._start(group, demand, allocations)
        elif group.shape.queue in self.view.victims.preempts and self._preempt(group, demand):
            self._preemptions += 1
        elif self._reservations_left and not over_a_limit and self._may_reserve(demand):
            self._put_off_reservation(group, demand)
        else:
            if over_a_limit and self.view.job_queue.overdue.covers(self.now - walk.first_since()):
                self._keep_limits(group, demand)
            walk.drop_first_group()
            self._failures += not self._reservations_left
            if self._failures == _FAILURES_BEFORE_SIFTING:
                self._sift()

    def _keep_limits(self, group: ShapeGroup, demand: Demand) -> None:
        if self._may_reserve(demand):
            preempts = group.shape.queue in self.view.victims.preempts
            self._kept_limits.keep(self._walk.peek().job, demand, preempts)

    def _is_kept_back(self, group: ShapeGroup, demand: Demand) -> bool:
        if kept := self.limit_in_the_way(group, demand):
            self.kept_back[group] = kept
        return kept is not None

    def limit_in_the_way(self, group: ShapeGroup, demand: Demand) -> KeptLimit | None:
        preempts = group.shape.queue in self.view.victims.preempts
        return self._kept_limits.in_the_way(demand, demand.end_if_started(self.now), preempts)

    def _sift(self) -> None:
        """Drops every group that lacks room, which costs far less than taking each in turn.

        Idle room that few jobs may use, as in a reservation, would otherwise make every cycle long.
        """
        kinds = {group.room_kind: group for group in self._walk.groups()}
        # What fails for a short job is known to fail for a longer one.
        short_first = sorted(kinds.values(), key=lambda group: group.walltime)
        hopeless = {group.room_kind for group in short_first if self._lacks_room(group)}
        self._walk.drop_kinds(hopeless)

    def _lacks_room(self, group: ShapeGroup) -> bool:
        demand, queue = group.demand, group.shape.queue
        if demand is None or self.backfill.has_pieces_now(demand):
            return False
        return not (self.view.victims.exist_for(queue) and self.preemptor.could_fit(demand, queue))

    def _put_off_reservation(self, group: ShapeGroup, demand: Demand) -> None:
        """Urgent short jobs have a depth of their own, or they would leave none for a wide job."""
        walk = self._walk
        if not group.is_urgent(self.now - walk.first_since()):
            self._reservations_left -= 1
        elif self._urgent_reservations_left:
            self._urgent_reservations_left -= 1
        else:
            walk.drop_first_group()
            return
        self._to_reserve.append((walk.take()[0], demand))
        if not self._reservations_left:
            walk.drop_wider_than(self.view.nodes.free_slots)

    def _pass_preemptor(self, group: ShapeGroup, demand: Demand) -> bool:
        """A member for which room is held needs no more, but may start sooner somewhere else."""
        cluster, candidate = self.view.cluster, self._walk.peek()
        claim = cluster.preemptions.get(
            preemption_key(candidate.job, candidate.task, candidate.member)
        )
        if claim is None:
            return False
        if not cluster.is_clear(claim) and (allocations := self._fit(demand)):
            self._start(group, demand, allocations)
        else:
            self._walk.take()
        return True

    def _preempt(self, group: ShapeGroup, demand: Demand) -> bool:
        queue, preemptor = group.shape.queue, self.preemptor
        worthwhile = self.view.victims.exist_for(queue) and demand.possible
        if not (worthwhile and preemptor.could_fit(demand, queue)):
            return False
        self._keep_room_from_preemptors(group)
        if (plan := preemptor.plan(demand, queue)) is None:
            return False
        self._start(group, demand, plan.allocations, tuple(sorted(v.run.id for v in plan.victims)))
        nodes = self.view.nodes.by_name
        preemptor.commit(plan.victims, (nodes[share.node] for share in plan.allocations))
        return True

    def _keep_room_from_preemptors(self, group: ShapeGroup) -> None:
        """A preemptor may delay a job ahead of it, unless that job's queue preempts too."""
        preempts, jobs = self.view.victims.preempts, self.view.jobs

        def preempts_too(candidate: Candidate) -> bool:
            return jobs[candidate.job].task(candidate.task).shape.queue in preempts

        while any(preempts_too(candidate) for candidate, _ in self._to_reserve):
            self._reserve_next()
        for candidate, demand, start, amounts in self._backfill_reservations[
            self._kept_from_preemptors :
        ]:
            for node, amount in amounts if preempts_too(candidate) else ():
                kept = self.preemptor.kept.setdefault(node, [])
                kept.append((start, start + demand.duration, amount))
        self._kept_from_preemptors = len(self._backfill_reservations)

    def _fit(self, demand: Demand) -> NodeAllocations | None:
        allocations, end = self.backfill.fit_now(demand), demand.end_if_started(self.now)
        while allocations and self._to_reserve and self._may_be_wanted(demand, allocations, end):
            if self._reserve_next() < end:
                allocations = self.backfill.fit_now(demand)
        return allocations

    def _may_be_wanted(self, demand: Demand, allocations: NodeAllocations, end: float) -> bool:
        """Whether a job whose reservation was put off could use any of this before `end`."""
        nodes = [self.view.nodes.by_name[share.node] for share in allocations]
        if demand.claims and self._limits_may_be_wanted(demand):
            return True
        for _, ahead in self._to_reserve:
            for piece, node in product(ahead.pieces, nodes):
                if node in piece.nodes and node.timeline.first_with(piece.amount) < end:
                    return True
        return False

    def _limits_may_be_wanted(self, demand: Demand) -> bool:
        """A limit does not matter if it has enough for this job and for all those ahead of it."""
        spare = {pool: pool.free - count for pool, count in demand.claims}
        put_off = [ahead for _, ahead in self._to_reserve]
        for ahead in (*put_off, *(each.demand for each in self._backfill_reservations)):
            for pool, count in ahead.claims:
                if pool in spare:
                    spare[pool] -= pool.free + 1 if ahead.may_claim_more else count
        return any(spare.get(pool, 0) < 0 for ahead in put_off for pool, _ in ahead.claims)

    def _may_reserve(self, demand: Demand) -> bool:
        """A job gets a backfill reservation only if it waits for running jobs alone."""
        if bound := self.view.cluster.reservations.get(demand.request.reservation):
            last_start = (bound.end or inf) - demand.duration * bool(demand.request.walltime)
            return demand.possible and bound.start <= self.now < last_start
        return demand.possible

    def _reserve_next(self) -> float:
        candidate, demand = self._to_reserve.popleft()
        try:
            found = self.backfill.fit_later(demand)
        except Exception:
            task, found = self.view.jobs[candidate.job].task(candidate.task), None
            self.view.job_queue.skip_after_error(task.shape.key)
        if found is None:
            return inf
        demand = demand.placed(found[1])
        start, amounts = found[0], self.backfill.amounts(demand, found[1])
        self.backfill.reserve(demand, amounts, start)
        self._backfill_reservations.append(BackfillReservation(candidate, demand, start, amounts))
        return start

    def _start(
        self,
        group: ShapeGroup,
        demand: Demand,
        allocations: NodeAllocations,
        victims: tuple[RunId, ...] = (),
    ) -> None:
        (candidate, more), now = self._walk.take(), self.now
        self._failures = 0
        if not more:
            self._emptied.add(group)
        demand = demand.placed(allocations)
        amounts = self.backfill.amounts(demand, allocations)
        self.backfill.reserve(demand, amounts, NOW)
        until = now + demand.duration
        rate = self.view.cluster.sharing.rate_asked(group.shape.consumer, demand.request)
        self.view.assume(
            SchedAllocation(amounts, demand.claims, group.share_keys, rate, now, until, group.shape)
        )
        self.view.fair_share.reassess(group.share_keys, now)
        backfilled = bool(self._to_reserve or self._backfill_reservations)
        self.placements.append(
            Placement(
                candidate.job,
                candidate.task,
                candidate.member,
                group.shape.key,
                allocations,
                backfilled,
                victims,
            )
        )
