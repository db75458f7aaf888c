"""When jobs further back than the bookings should start, for those who ask."""

from torsion.protocol.client.sched_queries import Certainty, Estimate
from torsion.sched.policy.cycle import Cycle
from torsion.sched.policy.priority import PriorityWalk
from torsion.sched.state.job_queue import ShapeGroup

# So that a question never holds up the start of a job for long.
_MOST_TURNS = 300
_MOST_WORK = 20_000


class StartEstimator:
    """Books one job after another in a copy of the plan's calendar."""

    def __init__(self, plan: Cycle) -> None:
        self._plan = plan
        self._estimates: dict[int, Estimate] = {}
        self._placed: set[tuple[int, int, int]] = set()
        for placement in plan.placements:
            self._placed.add((placement.job, placement.task, placement.member))
            self._estimates[placement.job] = Estimate(Certainty.BOOKED, plan.now)
        for turn, _, start, _ in plan.bookings():
            self._placed.add((turn.job, turn.task, turn.member))
            self._estimates.setdefault(turn.job, self._estimate(Certainty.BOOKED, start))
        self._calendar = plan.calendar.copy()
        self._line = PriorityWalk(plan.view.backlog, plan.now)
        self._turns_left = _MOST_TURNS

    def of(self, job: int) -> Estimate | None:
        """None if the job is too far back, or would never start as things are."""
        while job not in self._estimates and self._line and self._turns_left:
            if self._calendar.work > _MOST_WORK:
                break
            self._turns_left -= 1
            demand = self._plan.view.demand(self._line.first())
            if not demand.possible:
                self._line.drop_first_group()
                continue
            turn, _ = self._line.take()
            if (turn.job, turn.task, turn.member) not in self._placed and (
                found := self._calendar.fit_later(demand)
            ):
                start, shares = found
                self._calendar.book(demand, self._calendar.takings(demand, shares), start)
                self._estimates.setdefault(turn.job, self._estimate(Certainty.FORECAST, start))
        return self._estimates.get(job)

    def at_least(self, group: ShapeGroup) -> Estimate | None:
        found = self._calendar.fit_later(self._plan.view.demand(group))
        return found and self._estimate(Certainty.AT_LEAST, found[0])

    def _estimate(self, certainty: Certainty, start: float) -> Estimate:
        dated = self._plan.is_dated(start)
        return Estimate(certainty, start) if dated else Estimate(Certainty.OPEN_ENDED)
