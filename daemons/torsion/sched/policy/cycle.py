"""One pass of the policy: start what fits in order of priority, and keep room for the first few
jobs that do not.

A plan remembers nothing from the last, so a restart changes no decision. It stays valid until
its view is next changed or planned on.
"""

from collections import deque
from functools import cached_property
from itertools import product
from math import inf
from typing import NamedTuple

from torsion.protocol.scheduler import MAX_PLACEMENTS, Placement
from torsion.sched.policy.backfill import Backfill, Shares
from torsion.sched.policy.demands import Demand
from torsion.sched.policy.priority import PriorityWalk
from torsion.sched.policy.timeline import NOW, OPEN_ENDED
from torsion.sched.state.cluster_view import Allocation, ClusterView, Takings
from torsion.sched.state.job_queue import Candidate, ShapeGroup


class BackfillReservation(NamedTuple):
    """Room kept for a waiting job, which no job behind it may take."""

    turn: Candidate
    demand: Demand
    start: float
    takings: Takings


class Cycle:
    def __init__(self, view: ClusterView, now: float) -> None:
        view.prepare(now)
        self.view = view
        self.now = now
        self.calendar = Backfill(view.hosts, now)
        self.placements: list[Placement] = []
        self._bookings: list[BackfillReservation] = []
        # Finding when a job can start is the dear part, so it is put off until it could matter.
        self._unbooked: deque[tuple[Candidate, Demand]] = deque()
        self._places_left = view.depth
        self._emptied: set[ShapeGroup] = set()
        while view.hosts.free_slots and self._line and not self.cut_short:
            self._visit()

    @cached_property
    def _line(self) -> PriorityWalk:
        """It weighs every group, which a full cluster needs only for the reasons."""
        return PriorityWalk(self.view.backlog, self.now)

    @property
    def cut_short(self) -> bool:
        """More may start as soon as these have."""
        return len(self.placements) >= MAX_PLACEMENTS

    def bookings(self) -> list[BackfillReservation]:
        """In order of priority."""
        while self._line and self._places_left and not self.cut_short:
            self._visit()
        while self._unbooked:
            self._book_next()
        return self._bookings

    def leaves_waiting(self, group: ShapeGroup) -> bool:
        return group not in self._emptied

    def is_dated(self, time: float) -> bool:
        """Whether it does not hang on the end of a job with no walltime."""
        return time < self.now + OPEN_ENDED / 2

    def _visit(self) -> None:
        group = self._line.first()
        try:
            self._start_or_book(group)
        except Exception:
            self.view.backlog.pass_over(group.shape)
            self._line.drop_inactive()

    def _start_or_book(self, group: ShapeGroup) -> None:
        line = self._line
        demand = self.view.demand(group)
        if demand.claims and demand.over_a_limit():
            line.drop_first_group()
        elif shares := self._fit(demand):
            self._start(group, demand, shares)
        elif self._places_left and self._deserves_a_booking(demand):
            self._unbooked.append((line.take()[0], demand))
            self._places_left -= 1
            if not self._places_left:
                line.drop_wider_than(self.view.hosts.free_slots)
        else:
            line.drop_first_group()

    def _fit(self, demand: Demand) -> Shares | None:
        shares, end = self.calendar.fit_now(demand), demand.end_if_started(self.now)
        while shares and self._unbooked and self._may_be_wanted(demand, shares, end):
            if self._book_next() < end:
                shares = self.calendar.fit_now(demand)
        return shares

    def _may_be_wanted(self, demand: Demand, shares: Shares, end: float) -> bool:
        """Whether a job that is yet to be booked could use any of this before `end`."""
        hosts = [self.view.hosts.by_name[share.node] for share in shares]
        pools = {pool for pool, _ in demand.claims}
        for _, ahead in self._unbooked:
            if any(pool in pools for pool, _ in ahead.claims):
                return True
            for piece, host in product(ahead.pieces, hosts):
                if host in piece.hosts and host.timeline.first_with(piece.amount) < end:
                    return True
        return False

    def _deserves_a_booking(self, demand: Demand) -> bool:
        """Not if it waits for something other than the jobs that are running."""
        if bound := self.view.cluster.reservations.get(demand.request.reservation):
            last_start = (bound.end or inf) - demand.duration * bool(demand.request.walltime)
            return demand.possible and bound.start <= self.now < last_start
        return demand.possible

    def _book_next(self) -> float:
        turn, demand = self._unbooked.popleft()
        try:
            found = self.calendar.fit_later(demand)
        except Exception:
            job, found = self.view.cluster.jobs[turn.job], None
            self.view.backlog.pass_over(job.shape + job.task(turn.task).spec.shape)
        if found is None:
            return inf
        start, takings = found[0], self.calendar.takings(demand, found[1])
        self.calendar.book(demand, takings, start)
        self._bookings.append(BackfillReservation(turn, demand, start, takings))
        return start

    def _start(self, group: ShapeGroup, demand: Demand, shares: Shares) -> None:
        (turn, more), now = self._line.take(), self.now
        if not more:
            self._emptied.add(group)
        takings = self.calendar.takings(demand, shares)
        self.calendar.book(demand, takings, NOW)
        until = now + demand.duration
        self.view.assume(Allocation(takings, demand.claims, group.tabs, demand.slots, now, until))
        self.view.fair_share.reassess(group.tabs, now)
        backfilled = self._places_left < self.view.depth
        self.placements.append(
            Placement(turn.job, turn.task, turn.member, group.shape, shares, backfilled)
        )
