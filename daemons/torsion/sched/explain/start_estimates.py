"""Estimates, on request, the start times of jobs that have no backfill reservation."""

from torsion.protocol.client.sched_queries import Certainty, Estimate
from torsion.sched.policy.cycle import Cycle
from torsion.sched.policy.priority import PriorityWalk
from torsion.sched.state.job_queue import ShapeGroup

# These bounds keep a query from delaying the start of a job for long.
_MAX_CANDIDATES = 300
_MAX_WORK = 20_000


class StartEstimator:
    """Reserves for one job after another, in a copy of the cycle's backfill reservations."""

    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._estimates: dict[int, Estimate] = {}
        self._placed: set[tuple[int, int, int]] = set()
        for placement in cycle.placements:
            self._placed.add((placement.job, placement.task, placement.member))
            self._estimates[placement.job] = Estimate(Certainty.BOOKED, cycle.now)
        for claim in cycle.view.cluster.preemptions.values():
            self._placed.add((claim.job, claim.task, claim.member))
            start = max(cycle.now, claim.due_at)
            self._estimates.setdefault(claim.job, Estimate(Certainty.BOOKED, start))
        for candidate, _, start, _ in cycle.backfill_reservations():
            self._placed.add((candidate.job, candidate.task, candidate.member))
            self._estimates.setdefault(candidate.job, self._estimate(Certainty.BOOKED, start))
        self._backfill = cycle.backfill.copy()
        self._walk = PriorityWalk(cycle.view, cycle.now)
        self._candidates_left = _MAX_CANDIDATES

    def of(self, job: int) -> Estimate | None:
        """Returns None if the job is too far back in the queue, or cannot start as things are."""
        while job not in self._estimates and self._candidates_left:
            if self._backfill.work > _MAX_WORK or not (group := self._walk.first()):
                break
            self._candidates_left -= 1
            demand = self._cycle.view.demand(group)
            if not demand.possible:
                self._walk.drop_first_group()
                continue
            candidate, _ = self._walk.take()
            if (candidate.job, candidate.task, candidate.member) not in self._placed and (
                found := self._backfill.fit_later(demand)
            ):
                start, allocations = found
                amounts = self._backfill.amounts(demand, allocations)
                self._backfill.reserve(demand.placed(allocations), amounts, start)
                self._estimates.setdefault(candidate.job, self._estimate(Certainty.FORECAST, start))
        return self._estimates.get(job)

    def at_least(self, group: ShapeGroup) -> Estimate | None:
        """The earliest start that is possible behind the jobs that were estimated so far."""
        found = self._backfill.fit_later(self._cycle.view.demand(group))
        return found and self._estimate(Certainty.AT_LEAST, found[0])

    def _estimate(self, certainty: Certainty, start: float) -> Estimate:
        dated = self._cycle.is_known_time(start)
        return Estimate(certainty, start) if dated else Estimate(Certainty.OPEN_ENDED)
