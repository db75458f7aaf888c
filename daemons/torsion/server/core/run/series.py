"""Lines up short members behind a run, and takes back those that its node has not started.

The scheduler says where a series may be, and this decides how long it is. `series_reports` follows
it from member to member, and `recall` ends it early.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, takewhile
from math import ceil

from msgspec.structs import replace

from torsion.model.job.job import Job
from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.run import Run
from torsion.model.job.series import MAX_SERIES_MEMBERS, MAX_SERIES_SECONDS, Series
from torsion.model.job.states import MemberEvent, move_members
from torsion.model.job.task import Task
from torsion.protocol.capabilities import Capability
from torsion.protocol.scheduler import Placement
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.run import budgets
from torsion.server.core.state import ServerState

_SHORT_SECONDS = 5.0  # Longer members gain little from a series.
_PACE_WEIGHT = 0.25  # of the latest member
# Each pair of seconds is a least and a most. The least applies until the server would have more
# series to start, or more reports to handle, in each second than the rate beside it.
_PLANNED_SECONDS, _SERIES_A_SECOND = (2.0, 20.0), 250
_REPORT_SECONDS, _REPORTS_A_SECOND = (0.5, MAX_SERIES_SECONDS), 500
_LAST_SECONDS = 0.25  # Towards the end of a task its series get shorter, down to this.


def updated_pace(task: Task, seconds: float, count: int = 1) -> float:
    """Returns the task's pace after `count` more members have taken `seconds` each."""
    if not (task.waiting.spans and seconds > 0):
        return task.pace if task.waiting.spans else 0.0
    kept = (1 - _PACE_WEIGHT) ** count if task.pace else 0.0
    pace = kept * task.pace + (1 - kept) * seconds
    return pace if pace < _SHORT_SECONDS else 0.0


class SeriesPlanner:
    """Shares the waiting members out among the placements of one proposal."""

    def __init__(self, state: ServerState, placements: Sequence[Placement]) -> None:
        self._state = state
        self._placements = placements
        self._members: dict[tuple[int, int], Iterator[int]] = {}

    def plan(self, job: Job, task: Task, placement: Placement) -> Series | None:
        """Returns the series for a member that is about to start, if it is to have one.

        A job with `-r n` gets none: if its node were lost, so would every member of the series be.
        """
        state, spec, pace = self._state, job.spec, task.pace
        if not (pace and spec.rerunnable) or spec.fail_on_task_failure or len(placement.shares) > 1:
            return None
        if not state.nodes[placement.shares[0].node].is_capable((Capability.SERIES.value,)):
            return None
        soft_state = state.soft_state  # The clock may have been set back since the last change.
        soft_state.reconfigured_at = min(soft_state.reconfigured_at, state.now)
        load = max(len(state.series), task.running)
        planned = _within(load / _SERIES_A_SECOND, _PLANNED_SECONDS)
        placed = len(self._placed[job.number, task.id])
        share = (len(task.waiting) - len(task.lined_up)) / (task.running + placed)
        size = int(min(MAX_SERIES_MEMBERS, planned / pace, max(share, _LAST_SECONDS / pace)))
        size = _staggered(state, size, pace)
        size, reserved = budgets.affordable(state, job, task, placement.shares, size)
        attempt, later = task.next_attempt(placement.member), self._unplaced(job, task)
        alike = (
            takewhile(lambda m: task.next_attempt(m) == attempt, later) if task.retried else later
        )
        members = Ranges.of(((m, m) for m in islice(alike, size)), task.waiting.step)
        if not members:
            return None
        return Series(
            first=placement.member,
            members=members,
            began_at=state.now,
            # A node that needs twice as long gives the rest back, for faster ones to run.
            seconds=min(MAX_SERIES_SECONDS, 2 * max(_LAST_SECONDS, len(members) * pace)),
            report_seconds=_within(load / _REPORTS_A_SECOND, _REPORT_SECONDS),
            eligible_at=job.eligible_at or job.queued_at,
            reserved=reserved,
        )

    @cached_property
    def _placed(self) -> dict[tuple[int, int], list[int]]:
        """The members that the proposal itself places, by job and task."""
        members = defaultdict(list)
        for each in self._placements:
            members[each.job, each.task].append(each.member)
        return members

    def _unplaced(self, job: Job, task: Task) -> Iterator[int]:
        """Yields, once each, the members after all those that the proposal itself places."""
        key = job.number, task.id
        if key not in self._members:
            later = task.waiting.starting_at(max(self._placed[key]) + 1)
            self._members[key] = iter(later - task.lined_up)
        return self._members[key]


def _staggered(state: ServerState, most: int, pace: float) -> int:
    """Returns the size with which a series ends in the least busy second, and notes that end.

    Otherwise series that start together would end together, again and again, and each time their
    slots would idle until the server had handled all the ends.
    """
    least = max(1, int(_PLANNED_SECONDS[0] / pace))
    if most <= least:
        return most
    ends, now = state.soft_state.series_ends, state.seconds_since_load
    for past in [second for second in ends if second < now]:
        del ends[past]
    sizes = range(most, least - 1, -ceil(1 / pace))
    seconds = [int(now + (1 + size) * pace) for size in sizes]
    counts = [ends.get(second, 0) for second in seconds]
    best = counts.index(min(counts))
    ends[seconds[best]] = counts[best] + 1
    return sizes[best]


def _within(value: float, bounds: tuple[float, float]) -> float:
    return max(bounds[0], min(value, bounds[1]))


def with_members(run: Run, members: Ranges) -> Run:
    """Returns the run with those members in its series, and its budget reserved for them."""
    assert run.series
    charge, added = run.charge, len(members) - len(run.series.members)
    if charge and run.series.reserved:
        charge = replace(charge, reserved=charge.reserved + added * run.series.reserved)
    return replace(run, series=replace(run.series, members=members), charge=charge)


def with_series(run: Run, series: Series) -> Run:
    return with_members(replace(run, series=replace(series, members=EMPTY)), series.members)


def without_series(run: Run) -> Run:
    return replace(with_members(run, EMPTY), series=None) if run.series else run


def take_back(state: ServerState, run: Run, kept: int, in_doubt: bool = False) -> Run:
    """Frees all but the first `kept` members of the run's series. Returns the run, to be stored.

    If they are in doubt, the node may have started them, and so their next runs are new attempts.
    """
    if not (run.series and len(run.series.members) > kept):
        return run
    job, left = state.jobs[run.id.job], run.series.members.head(kept)
    task, freed = job.task(run.id.task), run.series.members - left
    task = replace(task, lined_up=task.lined_up - freed)
    if task.deleted.spans and (deleted := task.deleted & freed):
        transitions.notify_dependants(state, job, deleted)
    if in_doubt:
        task = transitions.with_attempt(task, freed)
        if not job.spec.rerunnable and (lost := task.idle & freed):
            task = _with_lost(state, job, task, lost)
    transitions.save(state, transitions.with_task(job, task))
    return with_members(run, left)


def _with_lost(state: ServerState, job: Job, task: Task, lost: Ranges) -> Task:
    """`qalter -r n` came too late to recall these members, and they must not start twice."""
    text = f"tasks {transitions.abridged(lost)} may have run on a node that was lost, and so fail"
    job_records.trace(state, job, text)
    transitions.notify_dependants(state, job, lost)
    task = move_members(task, MemberEvent.START_IN_SERIES, lost, gated=task.gated - lost)
    return move_members(task, MemberEvent.FAIL, lost)
