"""Walks through the waiting members in order of priority, without visiting those that it skips."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from heapq import heapify, heappop, heappush, heapreplace

from torsion.sched.state.cluster_view import ClusterView
from torsion.sched.state.families import Branch
from torsion.sched.state.job_queue import Candidate, ShapeGroup
from torsion.sched.state.sched_job import OrderKey

# With a branch, the group is its floor, and the entry sorts ahead of every member of the branch.
_Entry = tuple[float, OrderKey, ShapeGroup, Branch | None]
_OTHER_QUEUES = ""


class PriorityWalk:
    """Heaps that hold the next member of each group, and the branches that are not yet opened.

    A job is not reached while jobs that could preempt it are left, or it might start only to be
    stopped. So each queue that preempts has a heap of its own, and all other queues share one.
    """

    def __init__(
        self, view: ClusterView, now: float, skip: Callable[[Branch], bool] = lambda branch: False
    ) -> None:
        """When a branch comes first, `skip` says whether to leave out all of its groups."""
        self._job_queue = view.job_queue
        self._fair_share, self._reassessments = view.fair_share, view.fair_share.reassessments
        self._now = now
        self._skip = skip
        self._candidates: dict[ShapeGroup, tuple[Candidate, Iterator[Candidate]]] = {}
        self._unopened: dict[Branch, list[Branch]] = {}  # the children that are still in it
        groups, roots = view.families.split_by_size()
        entries: list[_Entry] = [
            (-group.priority((first := group.order_keys.first)[0], now), first, group, None)
            for group in groups
            if group.active
        ]
        entries += [self._branch_entry(root) for root in roots if root.bounds.active]
        self._heaps = {_OTHER_QUEUES: entries}
        self._preemptors: defaultdict[str, list[str]] = defaultdict(list)
        if preempts := view.victims.preempts:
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

    def preempting_queues(self) -> list[str]:
        """Those that have members left."""
        return [name for name, heap in self._heaps.items() if name and heap]

    def first(self) -> ShapeGroup | None:
        """The other methods act on the group that this last returned."""
        while self._choose_heap():
            _, _, group, branch = self._heap[0]
            if branch is None:
                return group
            heappop(self._heap)
            # A job that cannot start still brings forward the jobs that could preempt it.
            if self._heaps_of_preemptors(group) or not self._skip(branch):
                self._open(branch)
        return None

    def _choose_heap(self) -> bool:
        if not self._preemptors:
            return bool(self._heap and self._top(self._heap))
        heaps = [heap for heap in self._heaps.values() if heap]
        if not heaps:
            return False
        for _ in self._heaps:  # A chain of preemptors is no longer than this.
            self._heap = min(heaps, key=self._top)
            _, _, group, branch = self._heap[0]
            if branch or not (heaps := self._heaps_of_preemptors(group)):
                break
        return True

    def _heaps_of_preemptors(self, group: ShapeGroup) -> list[list[_Entry]]:
        names = self._preemptors.get(group.shape.queue, ())
        return [self._heaps[name] for name in names if self._heaps[name]]

    def _open(self, branch: Branch) -> None:
        """Takes out the child with the oldest job. The branch stays, and stands for the others."""
        if group := branch.group:
            if group.active:
                heappush(self._heap, self._entry(group, group.order_keys.first))
            return
        if (rest := self._unopened.get(branch)) is None:
            rest = self._unopened[branch] = list(branch.bounds.youngest_first)
        oldest = self._branch_entry(rest.pop())
        heappush(self._heap, oldest)
        if rest and (others := self._entry(branch.floor, rest[-1].bounds.first, branch)) > oldest:
            heappush(self._heap, others)
        else:  # Short walltimes count for more than age here, so the others may well be next.
            for child in rest:
                heappush(self._heap, self._branch_entry(child))

    def _top(self, heap: list[_Entry]) -> _Entry:
        """A start costs its owner some fair share, so priorities may have dropped meanwhile."""
        while self._fair_share.reassessments != self._reassessments:
            minus_priority, order_key, group, branch = heap[0]
            entry = self._entry(group, order_key, branch)
            if entry[0] <= minus_priority:
                break
            heapreplace(heap, entry)
        return heap[0]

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
        """Those that are left, other than in branches."""
        return [entry[2] for heap in self._heaps.values() for entry in heap if not entry[3]]

    def drop_kinds(self, kinds: Container[int]) -> None:
        for heap in self._heaps.values():
            heap[:] = [entry for entry in heap if entry[2].room_kind not in kinds]
            heapify(heap)

    def drop_inactive(self) -> None:
        for heap in self._heaps.values():
            heap[:] = [entry for entry in heap if entry[3] or entry[2].active]
            heapify(heap)

    def drop_wider_than(self, slots: int) -> None:
        """Jobs that may preempt others stay, since they can make more room."""
        heap = self._heaps[_OTHER_QUEUES]
        heap[:] = [entry for entry in heap if entry[2].slots <= slots]
        heapify(heap)

    def _entry(
        self, group: ShapeGroup, order_key: OrderKey, branch: Branch | None = None
    ) -> _Entry:
        return -group.priority(order_key[0], self._now), order_key, group, branch

    def _branch_entry(self, branch: Branch) -> _Entry:
        return self._entry(branch.floor, branch.bounds.first, branch)
