"""Walks through the waiting members in order of priority, without visiting those that it skips."""

from collections.abc import Iterator
from heapq import heapify, heappop, heapreplace

from torsion.sched.state.job_queue import Candidate, JobQueue, ShapeGroup
from torsion.sched.state.sched_job import OrderKey


class PriorityWalk:
    """A heap that holds the next member of each group."""

    def __init__(self, job_queue: JobQueue, now: float) -> None:
        self._job_queue = job_queue
        self._now = now
        self._candidates: dict[ShapeGroup, tuple[Candidate, Iterator[Candidate]]] = {}
        self._heap = [
            self._entry(g, g.order_keys[0]) for g in job_queue.groups.values() if g.active
        ]
        heapify(self._heap)

    def __bool__(self) -> bool:
        return bool(self._heap)

    def first(self) -> ShapeGroup:
        """A start costs its owner some fair share, so priorities may have dropped meanwhile."""
        while True:
            minus_priority, order_key, group = self._heap[0]
            entry = self._entry(group, order_key)
            if entry[0] <= minus_priority:
                return group
            heapreplace(self._heap, entry)

    def take(self) -> tuple[Candidate, bool]:
        """Removes the first member, and also returns whether its group has more."""
        group = self._heap[0][2]
        if group not in self._candidates:
            candidates = self._job_queue.candidates(group)
            self._candidates[group] = next(candidates), candidates
        candidate, candidates = self._candidates[group]
        if following := next(candidates, None):
            self._candidates[group] = following, candidates
            heapreplace(self._heap, self._entry(group, following.order_key))
        else:
            heappop(self._heap)
        return candidate, following is not None

    def drop_first_group(self) -> None:
        heappop(self._heap)

    def drop_inactive(self) -> None:
        self._heap = [entry for entry in self._heap if entry[2].active]
        heapify(self._heap)

    def drop_wider_than(self, slots: int) -> None:
        self._heap = [entry for entry in self._heap if entry[2].slots <= slots]
        heapify(self._heap)

    def _entry(self, group: ShapeGroup, order_key: OrderKey) -> tuple[float, OrderKey, ShapeGroup]:
        return -group.priority(order_key[0], self._now), order_key, group
