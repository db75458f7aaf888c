"""Walks through the waiting members in order of priority, without visiting those that it skips."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from heapq import heapify, heappop, heapreplace

from torsion.sched.state.job_queue import Candidate, JobQueue, ShapeGroup
from torsion.sched.state.sched_job import OrderKey

_Entry = tuple[float, OrderKey, ShapeGroup]
_OTHER_QUEUES = ""


class PriorityWalk:
    """Heaps that hold the next member of each group.

    A job is not reached while jobs that could preempt it are left, or it might start only to be
    stopped. So each queue that preempts has a heap of its own, and all other queues share one.
    """

    def __init__(
        self, job_queue: JobQueue, now: float, preempts: Mapping[str, Iterable[str]]
    ) -> None:
        self._job_queue = job_queue
        self._now = now
        self._candidates: dict[ShapeGroup, tuple[Candidate, Iterator[Candidate]]] = {}
        entries = [
            (-group.priority(group.order_keys[0][0], now), group.order_keys[0], group)
            for group in job_queue.groups.values()
            if group.active
        ]
        self._heaps = {_OTHER_QUEUES: entries}
        self._preemptors: defaultdict[str, list[str]] = defaultdict(list)
        if preempts:
            self._heaps = {name: [] for name in (_OTHER_QUEUES, *preempts)}
            others = self._heaps[_OTHER_QUEUES]
            for entry in entries:
                self._heaps.get(entry[2].shape.queue, others).append(entry)
            for name, victims in preempts.items():
                for victim in victims:
                    self._preemptors[victim].append(name)
        for heap in self._heaps.values():
            heapify(heap)
        self._heap = entries  # the one that has the first member

    def __bool__(self) -> bool:
        return any(self._heaps.values()) if self._preemptors else bool(self._heap)

    def preempting_queues(self) -> list[str]:
        """Those that have members left."""
        return [name for name, heap in self._heaps.items() if name and heap]

    def first(self) -> ShapeGroup:
        """The other methods act on the group that this last returned."""
        if not self._preemptors:
            return self._top(self._heap)[2]
        heaps = [heap for heap in self._heaps.values() if heap]
        for _ in self._heaps:  # A chain of preemptors is no longer than this.
            self._heap = min(heaps, key=self._top)
            preemptors = self._preemptors.get(self._heap[0][2].shape.queue, ())
            if not (heaps := [self._heaps[name] for name in preemptors if self._heaps[name]]):
                break
        return self._heap[0][2]

    def _top(self, heap: list[_Entry]) -> _Entry:
        """A start costs its owner some fair share, so priorities may have dropped meanwhile."""
        while True:
            minus_priority, order_key, group = heap[0]
            entry = self._entry(group, order_key)
            if entry[0] <= minus_priority:
                return heap[0]
            heapreplace(heap, entry)

    def first_since(self) -> float:
        """When the first member became eligible."""
        return self._heap[0][1][0]

    def peek(self) -> Candidate:
        group = self._heap[0][2]
        if group not in self._candidates:
            candidates = self._job_queue.candidates(group)
            self._candidates[group] = next(candidates), candidates
        return self._candidates[group][0]

    def take(self) -> tuple[Candidate, bool]:
        """Removes the first member, and also returns whether its group has more."""
        group, candidate = self._heap[0][2], self.peek()
        candidates = self._candidates[group][1]
        if following := next(candidates, None):
            self._candidates[group] = following, candidates
            heapreplace(self._heap, self._entry(group, following.order_key))
        else:
            heappop(self._heap)
        return candidate, following is not None

    def drop_first_group(self) -> None:
        heappop(self._heap)

    def groups(self) -> list[ShapeGroup]:
        return [entry[2] for heap in self._heaps.values() for entry in heap]

    def drop_kinds(self, kinds: Container[int]) -> None:
        for heap in self._heaps.values():
            heap[:] = [entry for entry in heap if entry[2].room_kind not in kinds]
            heapify(heap)

    def drop_inactive(self) -> None:
        for heap in self._heaps.values():
            heap[:] = [entry for entry in heap if entry[2].active]
            heapify(heap)

    def drop_wider_than(self, slots: int) -> None:
        """Jobs that may preempt others stay, since they can make more room."""
        heap = self._heaps[_OTHER_QUEUES]
        heap[:] = [entry for entry in heap if entry[2].slots <= slots]
        heapify(heap)

    def _entry(self, group: ShapeGroup, order_key: OrderKey) -> _Entry:
        return -group.priority(order_key[0], self._now), order_key, group
