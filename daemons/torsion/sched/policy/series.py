"""Decides which starts may begin a series, and which series must be recalled.

A series keeps its slots from one member to the next, with no cycle in between. So it may last only
while no cycle would give those slots, or the limits that it draws on, to a job that is ahead of it.
The exception is two owners whose tasks both have series, and whose order rests on a small lead in
fair share. That lead changes sides with every few starts, so they take turns as their series end.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from torsion.model.job.ids import RunId
from torsion.model.job.series import MAX_SERIES_SECONDS
from torsion.protocol.scheduler import MAX_PLACEMENTS, Placement
from torsion.sched.policy.backfill import Backfill
from torsion.sched.policy.demands import Demand
from torsion.sched.policy.priority import PriorityWalk
from torsion.sched.state.allocation import NodeAmounts
from torsion.sched.state.cluster_view import ClusterView
from torsion.sched.state.job_queue import Candidate, ShapeGroup

_MAX_RIVALS = 32  # A task with so many waiting shapes ahead of it gets no series.
_SMALL_LEAD_PERCENT = 25.0

_Rank = tuple[float, float, int, int]  # It is less for a member that is further ahead.


class _Cycle(Protocol):
    view: ClusterView
    now: float
    backfill: Backfill

    @property
    def cut_short(self) -> bool: ...
    def leaves_waiting(self, group: ShapeGroup) -> bool: ...
    def backfill_reservations(self) -> Sequence[tuple[Candidate, Demand, float, NodeAmounts]]: ...


class _Rival(NamedTuple):
    rank: _Rank
    group: ShapeGroup
    has_series: bool


class SeriesReview:
    """Marks the placements of a finished cycle that may be series, and lists those to recall."""

    def __init__(self, cycle: _Cycle) -> None:
        self._cycle = cycle
        self._view = cycle.view
        self._series = cycle.view.cluster.series.by_task
        self._wanted: dict[tuple[int, int], Callable[[str], bool]] = {}

    def marked(self, placement: Placement) -> Placement:
        """Returns the placement, with `series` set if further members may follow in its room."""
        job = self._view.jobs[placement.job]
        task, name = job.task(placement.task), placement.shares[0].node
        if not (task.is_short and job.order_key) or placement.victims or len(placement.shares) > 1:
            return placement
        if (group := self._view.job_queue.groups.get(task.shape.key)) is None or not group.demand:
            return placement
        now, end = self._cycle.now, self._end_of(group.demand)
        closed = group.demand.closed_periods.get(self._view.nodes.by_name[name], ())
        if any(each.start < end and each.end > now for each in closed):
            return placement
        if self._rivals and self._is_wanted(job.number, task.id, job.order_key[0])(name):
            return placement
        return replace(placement, series=True)

    def recalls(self) -> list[RunId]:
        return list(islice(self._in_the_way(), MAX_PLACEMENTS))

    def _in_the_way(self) -> Iterator[RunId]:
        for (job, task), runs in self._series.items() if self._series and self._rivals else ():
            for first, run in runs.items():
                if run.series and run.series.is_open and job in self._view.jobs:
                    is_wanted = self._is_wanted(job, task, run.series.eligible_at)
                    if is_wanted is _nowhere:
                        break
                    if is_wanted(run.parts[0].node):
                        yield first

    @cached_property
    def _rivals(self) -> list[_Rival]:
        """The first groups that are left waiting, each ranked by its first member."""
        view, now, rivals = self._view, self._cycle.now, list[_Rival]()
        walk, counts = PriorityWalk(view, now), {False: 0, True: 0}
        while counts[False] < _MAX_RIVALS and (group := walk.first()):
            if self._cycle.leaves_waiting(group):
                first, since = walk.peek(), walk.first_since()
                has_series = (first.job, first.task) in self._series
                if counts[has_series] < _MAX_RIVALS:
                    counts[has_series] += 1
                    rank = -group.priority(since, now), since, first.job, first.task
                    rivals.append(_Rival(rank, group, has_series))
            walk.drop_first_group()
        return rivals

    def _is_wanted(self, job: int, task: int, since: float) -> Callable[[str], bool]:
        """Returns a test of whether a job ahead of the task could use its room on a node."""
        if (job, task) not in self._wanted:
            try:
                self._wanted[job, task] = self._where_wanted(job, task, since)
            except Exception:  # The cycle reports a shape that it cannot place.
                self._wanted[job, task] = _everywhere
        return self._wanted[job, task]

    def _where_wanted(self, job: int, task: int, since: float) -> Callable[[str], bool]:
        view = self._view
        group = view.job_queue.group_for(view.jobs[job].task(task))
        rank = -group.priority(since, self._cycle.now), since, job, task
        queue, preempts = group.shape.queue, view.victims.preempts
        ahead = [
            each.group
            for each in self._rivals
            if queue in preempts.get(each.group.shape.queue, ())
            or (each.rank < rank and not (each.has_series and _takes_turns(each, group, job, task)))
        ]
        if len(ahead) >= _MAX_RIVALS:
            return _everywhere
        demands = []
        for rival in ahead:
            own, theirs = view.demand(group), view.demand(rival)
            short = {pool for pool, count in theirs.claims if count > pool.free}
            if theirs.possible and any(pool in short for pool, _ in own.claims):
                return _everywhere
            if rival.shape.queue in preempts or self._waits_for_room(theirs, own):
                demands.append(theirs)
        if not demands:
            return _nowhere
        nodes = view.nodes.by_name
        return lambda name: any(nodes[name] in x.nodes for each in demands for x in each.pieces)

    def _waits_for_room(self, demand: Demand, series: Demand) -> bool:
        """Whether the job could start before a series is sure to have ended."""
        cycle = self._cycle
        if not demand.possible or demand.over_a_limit():
            return False
        if cycle.cut_short:
            return not cycle.backfill.fit_now(demand)  # If it fits, the next cycle starts it.
        for _, reserved, start, _ in cycle.backfill_reservations():
            if reserved is demand:
                return start < self._end_of(series)
        return True

    def _end_of(self, demand: Demand) -> float:
        return demand.end_if_started(self._cycle.now + MAX_SERIES_SECONDS)


def _takes_turns(rival: _Rival, group: ShapeGroup, job: int, task: int) -> bool:
    """Whether a rival that is ahead is so only for the moment, or is the task itself."""
    if rival.rank[2:] == (job, task):
        return True
    leads = [
        (own.share - own.target) - (theirs.share - theirs.target)
        for own, theirs in zip(group.share_keys, rival.group.share_keys, strict=True)
        if own is not theirs and (own.target or theirs.target)
    ]
    return bool(leads) and rival.group.fixed <= group.fixed and max(leads) < _SMALL_LEAD_PERCENT


def _everywhere(_node: str) -> bool:
    return True


def _nowhere(_node: str) -> bool:
    return False
