"""Going down the waiting members in order of priority, without visiting those left behind."""

from collections.abc import Iterator
from heapq import heapify, heappop, heapreplace

from torsion.sched.state.job_queue import Candidate, JobQueue, ShapeGroup, Ticket


class PriorityWalk:
    """Holds the next member of each group."""

    def __init__(self, backlog: JobQueue, now: float) -> None:
        self._backlog = backlog
        self._now = now
        self._turns: dict[ShapeGroup, tuple[Candidate, Iterator[Candidate]]] = {}
        self._heap = [self._entry(g, g.tickets[0]) for g in backlog.groups.values() if g.active]
        heapify(self._heap)

    def __bool__(self) -> bool:
        return bool(self._heap)

    def first(self) -> ShapeGroup:
        """A start costs its owner some fair share, so priorities may have dropped meanwhile."""
        while True:
            minus_priority, ticket, group = self._heap[0]
            entry = self._entry(group, ticket)
            if entry[0] <= minus_priority:
                return group
            heapreplace(self._heap, entry)

    def take(self) -> tuple[Candidate, bool]:
        """The first member, and whether its group has more."""
        group = self._heap[0][2]
        if group not in self._turns:
            turns = self._backlog.turns(group)
            self._turns[group] = next(turns), turns
        turn, turns = self._turns[group]
        if following := next(turns, None):
            self._turns[group] = following, turns
            heapreplace(self._heap, self._entry(group, following.ticket))
        else:
            heappop(self._heap)
        return turn, following is not None

    def drop_first_group(self) -> None:
        heappop(self._heap)

    def drop_inactive(self) -> None:
        self._heap = [entry for entry in self._heap if entry[2].active]
        heapify(self._heap)

    def drop_wider_than(self, slots: int) -> None:
        self._heap = [entry for entry in self._heap if entry[2].slots <= slots]
        heapify(self._heap)

    def _entry(self, group: ShapeGroup, ticket: Ticket) -> tuple[float, Ticket, ShapeGroup]:
        return -group.priority(ticket[0], self._now), ticket, group
