"""Works out when reservations close a node to a job, wholly or in part."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from math import inf
from typing import NamedTuple

from torsion.model.cluster.account_names import same_name
from torsion.model.cluster.reservation import DAY_SECONDS, Reservation
from torsion.sched.policy.timeline import Amount
from torsion.sched.state.nodes import SchedNode, SchedNodes
from torsion.sched.state.sched_job import Shape

_HORIZON_SECONDS = 22 * DAY_SECONDS  # Occurrences are listed this far ahead.
_NOTHING: Amount = (0, 0, 0)


def admits(reservation: Reservation, shape: Shape) -> bool:
    return (
        any(same_name(each, shape.user) for each in reservation.users)
        or any(same_name(each, shape.group) for each in reservation.groups)
        or shape.account in reservation.accounts
        or shape.queue in reservation.queues
    )


@dataclass(slots=True, eq=False)
class ReservedPart:
    """The part of each node that a reservation takes, as outsiders or its own jobs see it."""

    reservation: Reservation
    inside: bool  # It is seen by a job that `advres` keeps within it.
    shapes: Mapping[Hashable, Shape]  # of everything that holds room on a node
    _admitted: dict[str, bool] = field(default_factory=dict)  # by shape

    @property
    def amount(self) -> Amount:
        return self.reservation.slots, self.reservation.gpus, self.reservation.memory

    def unused(self, node: SchedNode, at: float, gone: Container[Hashable]) -> list[int]:
        """What is left of it then. Admitted jobs use it before they use the rest of the node."""
        left = list(self.amount)
        for holder, (until, held) in node.holdings.items():
            shape = self.shapes.get(holder)
            if until > at and holder not in gone and shape and self._draws_on_it(shape):
                left = [max(0, have - taken) for have, taken in zip(left, held, strict=True)]
        return left

    def _draws_on_it(self, shape: Shape) -> bool:
        if self.inside:
            return shape.request.reservation == self.reservation.name
        if (known := self._admitted.get(shape.key)) is None:
            known = self._admitted[shape.key] = admits(self.reservation, shape)
        return known


class ClosedPeriod(NamedTuple):
    """A period during which a reservation keeps a job off a node, or off a part of it."""

    start: float
    end: float
    reservation: str
    part: ReservedPart | None = None


ClosedPeriods = dict[SchedNode, list[ClosedPeriod]]


class Access(NamedTuple):
    """All that decides which periods are closed to a job."""

    not_admitted: tuple[str, ...]
    too_frequent: tuple[str, ...]  # those of them that recur sooner than the job could end
    bound: str
    has_walltime: bool


class Calendar:
    """The reservations as of one time. It must be renewed once an occurrence has ended."""

    def __init__(self, nodes: SchedNodes, shapes: Mapping[Hashable, Shape]) -> None:
        self.rows: dict[str, Reservation] = {}  # as stored
        self._nodes = nodes
        self._shapes = shapes
        self._periods: dict[str, list[tuple[float, float]]] = {}
        self._since, self._until = -inf, inf

    def is_current(self, now: float) -> bool:
        return self._since <= now < self._until

    def renew(self, now: float) -> dict[str, Reservation]:
        """Returns each reservation with the times of its current or next occurrence."""
        self._since, self._until, self._periods = -inf, inf, {}
        for name, row in self.rows.items():
            periods = self._periods[name] = _listed_periods(row, now)
            if row.recurrence:
                self._since = now
                self._until = min(self._until, periods[0][1] if periods else inf)
        return {name: row.occurrence(now) for name, row in self.rows.items() if self._periods[name]}

    def access(self, shape: Shape, duration: float) -> Access:
        shut = [row for row in self.rows.values() if not admits(row, shape)]
        frequent = (row for row in shut if row.recurrence and row.recurrence.longest_gap < duration)
        bound = shape.request.reservation
        return Access(
            tuple(row.name for row in shut),
            tuple(row.name for row in frequent),
            bound,
            bool(bound and shape.request.walltime),
        )

    def closed_periods(self, access: Access) -> ClosedPeriods:
        closed_periods: ClosedPeriods = {}
        for row in self.rows.values():
            closed = list(self._closed_by(row, access)) if self._periods[row.name] else []
            for name in row.nodes if closed else ():
                if node := self._nodes.by_name.get(name):
                    closed_periods.setdefault(node, []).extend(closed)
        return closed_periods

    def _closed_by(self, row: Reservation, access: Access) -> Iterable[ClosedPeriod]:
        name, periods = row.name, self._periods[row.name]
        if name in access.not_admitted:
            part = ReservedPart(row, False, self._shapes) if row.partial else None
            unbroken = [(periods[0][0], row.end or inf)]
            for start, end in unbroken if name in access.too_frequent else periods:
                yield ClosedPeriod(start, end, name, part)
        if name != access.bound:
            return
        yield ClosedPeriod(-inf, periods[0][0], name)
        if name in access.not_admitted:
            yield ClosedPeriod(-inf, inf, name)
        if row.partial:
            yield ClosedPeriod(-inf, inf, name, ReservedPart(row, True, self._shapes))
        for (_, end), (start, _) in pairwise([*periods, (inf, inf)]) if access.has_walltime else ():
            if end < inf:
                yield ClosedPeriod(end, start, name)


def _listed_periods(row: Reservation, now: float) -> list[tuple[float, float]]:
    if row.recurrence is None:
        return [(row.start, row.end or inf)]
    horizon = max(now, row.start) + _HORIZON_SECONDS
    return list(takewhile(lambda period: period[0] < horizon, row.periods(now)))


def open_amount(
    periods: Iterable[ClosedPeriod],
    node: SchedNode,
    start: float,
    end: float,
    free_from: Callable[[float], Amount],
    gone: Container[Hashable] = (),
) -> Amount:
    """What a job may use of the node, if the runs in `gone` are preempted.

    `free_from` says what stays free from a time until `end`.
    """
    overlapping = [each for each in periods if each.start < end and each.end > start]
    if not overlapping:
        return free_from(start)
    if any(each.part is None for each in overlapping):
        return _NOTHING
    least = list(free := free_from(start))
    # What is left for the job shrinks only when a period begins.
    for at in {max(start, each.start) for each in overlapping}:
        left = list(free_from(at) if at > start else free)
        for each in overlapping:
            if each.part and each.start <= at < each.end:
                _reduce(left, each.part, each.part.unused(node, at, gone))
        least = list(map(min, least, left))
    return max(0, least[0]), max(0, least[1]), max(0, least[2])


def lasting_amount(periods: Iterable[ClosedPeriod], node: SchedNode, bound: str) -> Amount:
    """What a job may use of the node once it is empty, and all that has an end is over."""
    left = list(node.capacity)
    for each in periods:
        if each.end == inf and each.part:
            _reduce(left, each.part, each.part.amount)
        elif each.end == inf and each.reservation != bound:
            return _NOTHING
    return max(0, left[0]), max(0, left[1]), max(0, left[2])


def _reduce(left: list[int], part: ReservedPart, unused: Iterable[int]) -> None:
    for position, (reserved, spare) in enumerate(zip(part.amount, unused, strict=True)):
        if not part.inside:
            left[position] -= spare
        elif reserved:
            left[position] = min(left[position], spare)
