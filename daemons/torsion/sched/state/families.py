"""Arranges groups that differ only in their walltime or memory as trees.

A sweep over such sizes makes a shape for each job. Each branch of a tree knows its oldest job, and
the least and the most that its jobs ask for. If the least cannot start, none can. And no job has a
higher priority than the oldest would have with the shortest walltime. So a cycle opens only a few.
"""

from bisect import bisect_right, insort
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from torsion.model.resources.request import EnforcedLimits, ResourceRequest
from torsion.sched.policy.timeline import OPEN_ENDED
from torsion.sched.state.job_queue import JobQueue, ShapeGroup
from torsion.sched.state.sched_job import OrderKey, Shape

MOST_CHILDREN = 8

_low, _first = attrgetter("low"), attrgetter("bounds.first")


class Sizes(NamedTuple):
    """More of any of these never helps a job to start. The last two count only against limits."""

    walltime: int
    memory: int  # of the only chunk; a job of several keeps its memory in its family's key
    host_memory: int
    virtual_memory: int
    cpu_time: int

    @staticmethod
    def of(request: ResourceRequest) -> "Sizes":
        memory = request.chunks[0].memory if len(request.chunks) == 1 else 0
        of_host, limits = max(0, request.hosts.memory) if request.hosts else 0, request.limits
        return Sizes(request.walltime, memory, of_host, limits.virtual_memory, limits.cpu_time)


def _resized(shape: Shape, sizes: Sizes) -> Shape:
    request = shape.request
    chunks, hosts = request.chunks, request.hosts
    if len(chunks) == 1:
        chunks = (replace(chunks[0], memory=sizes.memory),)
    if hosts and hosts.memory > 0:
        hosts = replace(hosts, memory=sizes.host_memory)
    limits = EnforcedLimits(cpu_time=sizes.cpu_time, virtual_memory=sizes.virtual_memory)
    request = replace(
        request, chunks=chunks, walltime=sizes.walltime, hosts=hosts, limits=limits, nice=0
    )
    return replace(shape, key="", request_or_traceback=request)


def _family_key(shape: Shape) -> Shape:
    """Shapes with no walltime, or no memory for each host, are families of their own."""
    return _resized(shape, Sizes(min(1, shape.request.walltime), 0, 1, 0, 0))


@dataclass(slots=True, eq=False, weakref_slot=True)
class Bounds:
    """What is known of all the groups of a branch. It is replaced whenever one of them changes."""

    first: OrderKey
    least: Sizes
    most: Sizes
    count: int
    active: bool  # of any of them
    sample: ShapeGroup
    youngest_first: Sequence["Branch"] = ()  # the active children, by their oldest jobs


class Branch:
    """Some groups of one family. A leaf has one group, and any other branch has children."""

    __slots__ = ("__weakref__", "_bounds", "_stand_ins", "children", "group", "low", "parent")

    def __init__(
        self, low: Sizes, children: list["Branch"], group: ShapeGroup | None = None
    ) -> None:
        self.low = low  # It orders the children of the parent.
        self.children = children
        self.group = group
        self.parent: Branch | None = None
        self._bounds: Bounds | None = None
        self._stand_ins: dict[Sizes, ShapeGroup] = {}
        for child in children:
            child.parent = self

    @property
    def root(self) -> "Branch":
        return self.parent.root if self.parent else self

    @property
    def bounds(self) -> Bounds:
        if self._bounds is None:
            self._bounds = self._work_out_bounds()
            for sizes in self._stand_ins.keys() - {self._bounds.least, self._bounds.most}:
                del self._stand_ins[sizes]
        return self._bounds

    @property
    def floor(self) -> ShapeGroup:
        """Stands in for a job that asks for the least of everything."""
        return self.group or self._stand_in(self.bounds.least)

    @property
    def ceiling(self) -> ShapeGroup:
        return self.group or self._stand_in(self.bounds.most)

    def outdate(self) -> None:
        self._bounds = None
        if self.parent and self.parent._bounds:
            self.parent.outdate()

    def forget(self) -> None:
        self._bounds = None
        self._stand_ins.clear()
        for child in self.children:
            child.forget()

    def _work_out_bounds(self) -> Bounds:
        if group := self.group:
            return Bounds(group.order_keys.first, self.low, self.low, 1, group.active, group)
        parts = [child.bounds for child in self.children]
        active = [child for child in self.children if child.bounds.active]
        return Bounds(
            min([part.first for part in parts]),
            Sizes._make(map(min, zip(*[part.least for part in parts], strict=True))),
            Sizes._make(map(max, zip(*[part.most for part in parts], strict=True))),
            sum([part.count for part in parts]),
            bool(active),
            parts[0].sample,
            sorted(active, key=_first, reverse=True),
        )

    def _stand_in(self, sizes: Sizes) -> ShapeGroup:
        if (group := self._stand_ins.get(sizes)) is None:
            group = self._stand_ins[sizes] = copy(self.bounds.sample)
            group.shape, group.walltime = _resized(group.shape, sizes), sizes.walltime or OPEN_ENDED
            group.demand, group.room_kind = None, 0
            group.first_task_id = 0  # It goes ahead of each of the groups that it stands in for.
        return group


class Families:
    """The trees are B-trees, in the order of the sizes. They are brought up to date when read."""

    def __init__(self, job_queue: JobQueue) -> None:
        job_queue.on_change = self._note
        self._roots: dict[Shape, Branch] = {}
        self._leaves: dict[ShapeGroup, tuple[Branch, Shape]] = {}
        self._changed: dict[ShapeGroup, None] = {}
        self._split: tuple[list[ShapeGroup], list[Branch]] | None = None  # a cache

    def catch_up(self) -> None:
        for group in self._changed:
            if group not in self._leaves:
                self._add(group)
                self._split = None
            elif group.order_keys:
                self._leaves[group][0].outdate()
            else:
                self._remove(group)
                self._split = None
        self._changed.clear()

    def split_by_size(self) -> tuple[Sequence[ShapeGroup], Sequence[Branch]]:
        """Returns the groups of the families that are too small for a tree, and the other roots."""
        self.catch_up()
        if self._split is None:
            roots = self._roots.values()
            small = [root for root in roots if root.children[0].group]
            groups = [leaf.group for root in small for leaf in root.children if leaf.group]
            self._split = groups, [root for root in roots if not root.children[0].group]
        return self._split

    def forget_bounds(self) -> None:
        """Call it when the groups' weights or demands have changed."""
        for root in self._roots.values():
            root.forget()

    def _note(self, group: ShapeGroup) -> None:
        if group.order_keys or group in self._leaves:
            self._changed[group] = None
        else:
            self._changed.pop(group, None)

    def _add(self, group: ShapeGroup) -> None:
        key, leaf = _family_key(group.shape), Branch(Sizes.of(group.shape.request), [], group)
        self._leaves[group] = leaf, key
        if (branch := self._roots.get(key)) is None:
            self._roots[key] = Branch(leaf.low, [leaf])
            return
        while not branch.children[0].group:
            branch = branch.children[max(0, bisect_right(branch.children, leaf.low, key=_low) - 1)]
        insort(branch.children, leaf, key=_low)
        leaf.parent = branch
        branch.outdate()
        while len(children := branch.children) > MOST_CHILDREN:
            half = len(children) // 2
            branch.children, upper = children[:half], Branch(children[half].low, children[half:])
            if (parent := branch.parent) is None:
                self._roots[key] = Branch(branch.low, [branch, upper])
                return
            parent.children.insert(parent.children.index(branch) + 1, upper)
            upper.parent = branch = parent

    def _remove(self, group: ShapeGroup) -> None:
        branch, key = self._leaves.pop(group)
        while (parent := branch.parent) and len(parent.children) == 1:
            branch = parent
        if parent is None:
            del self._roots[key]
            return
        parent.children.remove(branch)
        parent.outdate()
        root = self._roots[key]
        while len(root.children) == 1 and not root.children[0].group:
            root = self._roots[key] = root.children[0]
            root.parent = None
