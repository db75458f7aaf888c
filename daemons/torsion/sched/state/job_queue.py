"""Groups the jobs that may start by shape, and works out their priorities."""

import traceback
from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from math import log2
from typing import NamedTuple

from torsion.model.cluster.settings import ServerSettings
from torsion.protocol.store.live_tables import ClusterWithoutJobs
from torsion.sched.policy.demands import Demand
from torsion.sched.policy.fairshare import FairShare, FairShareKeys
from torsion.sched.policy.timeline import OPEN_ENDED
from torsion.sched.state.sched_job import OrderKey, SchedJob, SchedTask

# Expansion is how many times its own walltime a job has waited. It moves short jobs forward.
_EXPANSION_GRACE_SECONDS = 300  # so that jobs which came moments apart keep their order
_SHORTEST_WALLTIME = 600  # so that nobody wins by asking for seconds
_MAX_EXPANSION = 10


class Candidate(NamedTuple):
    """A member that may start, with its place in its group."""

    order_key: OrderKey
    task: int
    member: int

    @property
    def job(self) -> int:
        return self.order_key[2]


@dataclass(frozen=True)
class Weights:
    queue: int
    qos: int
    job: int
    age: int
    expansion: int
    size: int

    @staticmethod
    def of(settings: ServerSettings) -> "Weights":
        parts = Weights.__annotations__
        return Weights(*(settings.number(f"priority_{part}_weight") or 0 for part in parts))


class ShapeGroup:
    """Jobs that differ only in when they came. If the first cannot start, none can.

    A job whose tasks ask for different things is in a group for each.
    """

    __slots__ = (
        "active",
        "demand",
        "first_task_id",
        "fixed",
        "order_keys",
        "shape",
        "share_keys",
        "slots",
        "walltime",
        "weights",
    )

    def __init__(self, task: SchedTask, share_keys: FairShareKeys, weights: Weights) -> None:
        self.shape = task.shape
        self.first_task_id = task.id
        self.share_keys = share_keys
        self.slots = task.shape.request.slots
        self.order_keys: list[OrderKey] = []
        self.active = False  # scheduling is on, and its queue runs jobs
        self.fixed = 0.0  # the points that do not change with time or use
        self.weights = weights
        self.walltime = max(task.shape.request.walltime or OPEN_ENDED, _SHORTEST_WALLTIME)
        self.demand: Demand | None = None  # see ClusterView.demand

    def __lt__(self, other: "ShapeGroup") -> bool:
        """Breaks a tie in priority, which only the tasks of one job can have."""
        return self.first_task_id < other.first_task_id

    def priority(self, since: float, now: float) -> float:
        user, group, account = self.share_keys
        waited = now - since
        growing = self.weights.age * waited / 3600 + self.expansion(waited)
        return self.fixed + user.points + group.points + account.points + growing

    def expansion(self, waited: float) -> float:
        """Owners over their share get no points, or many short jobs would outweigh fair share."""
        user, group, account = self.share_keys
        if user.over or group.over or account.over or waited <= _EXPANSION_GRACE_SECONDS:
            return 0.0
        walltimes = (waited - _EXPANSION_GRACE_SECONDS) / self.walltime
        return self.weights.expansion * min(walltimes, _MAX_EXPANSION)


class JobQueue:
    def __init__(
        self, cluster: ClusterWithoutJobs, jobs: Mapping[int, SchedJob], fair_share: FairShare
    ) -> None:
        self._jobs = jobs
        self._cluster = cluster
        self._fair_share = fair_share
        self._weights = Weights.of(cluster.settings)
        self.groups: dict[str, ShapeGroup] = {}
        self.faults: dict[str, str] = {}  # the traceback for each shape that is skipped

    def configure(self) -> None:
        self._weights = Weights.of(self._cluster.settings)
        for group in self.groups.values():
            self._weigh(group)

    def skip_after_error(self, shape: str) -> None:
        """Skips the shape whose job raised the current exception, so that other jobs still start.

        It is tried again when the settings change, or when its jobs have left and a new one comes.
        """
        self.faults[shape] = traceback.format_exc()
        if shape in self.groups:
            self.groups[shape].active = False

    def replace(self, old: SchedJob | None, new: SchedJob | None) -> None:
        before, after = old and old.order_key, new and new.order_key
        left, entered = _by_shape(old), _by_shape(new)
        stayed = left.keys() & entered.keys() if before == after else set()
        for shape in left:
            if before and shape not in stayed and shape in self.groups:
                self._leave(self.groups[shape], before)
        for shape, task in entered.items():
            if after and shape not in stayed:
                try:
                    insort((self.groups.get(shape) or self._open(task)).order_keys, after)
                except Exception:
                    self.skip_after_error(shape)

    def _leave(self, group: ShapeGroup, order_key: OrderKey) -> None:
        position = bisect_left(group.order_keys, order_key)
        # The job is not there if adding it raised an exception.
        if group.order_keys[position : position + 1] == [order_key]:
            del group.order_keys[position]
        if not group.order_keys:
            del self.groups[group.shape.key]
            self._fair_share.count_waiting(group.share_keys, -1)

    def _open(self, task: SchedTask) -> ShapeGroup:
        group = ShapeGroup(task, self._fair_share.share_keys(task.shape), self._weights)
        self._weigh(group)
        self.groups[group.shape.key] = group
        self._fair_share.count_waiting(group.share_keys, +1)
        return group

    def candidates(self, group: ShapeGroup) -> Iterator[Candidate]:
        for order_key in group.order_keys:
            for task in self._jobs[order_key[2]].tasks:
                if task.shape.key == group.shape.key:
                    for member in islice(task.waiting, task.startable):
                        yield Candidate(order_key, task.id, member)

    def group_of(self, task: SchedTask) -> ShapeGroup:
        return self.groups[task.shape.key]

    def points(self, group: ShapeGroup, waited: float) -> dict[str, float]:
        """The parts of `ShapeGroup.priority` other than fair share."""
        shape, weights = group.shape, self._weights
        queue = self._cluster.queues.get(shape.queue)
        level = self._cluster.sharing.levels.get(shape.consumer.qos)
        return {
            "queue": weights.queue * ((queue and queue.number("Priority")) or 0),
            **({"qos": weights.qos * (level.number("priority") or 0)} if level else {}),
            "job": weights.job * shape.priority,
            "size": weights.size * log2(group.slots),
            "age": weights.age * waited / 3600,
            "expansion": group.expansion(waited),
        }

    def _weigh(self, group: ShapeGroup) -> None:
        queue = self._cluster.queues.get(group.shape.queue)
        runs_jobs = queue is not None and queue.flag("started") and not queue.routes
        group.active = runs_jobs and self._cluster.settings.flag("scheduling")
        group.weights = self._weights
        group.fixed = sum(self.points(group, 0).values())
        self.faults.pop(group.shape.key, None)


def _by_shape(job: SchedJob | None) -> dict[str, SchedTask]:
    """The first task of each shape that has a member to start."""
    if job is None or job.order_key is None:
        return {}
    return {task.shape.key: task for task in reversed(job.tasks) if task.startable}
