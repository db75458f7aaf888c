"""Groups the jobs that may start by shape, and works out their priorities."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from math import log2
from typing import NamedTuple

from torsion.model.cluster.settings import ServerSettings
from torsion.protocol.store.live_tables import ClusterWithoutJobs
from torsion.sched.policy.demands import Demand
from torsion.sched.policy.fairshare import FairShare, FairShareKeys
from torsion.sched.policy.overdue import Overdue
from torsion.sched.policy.timeline import OPEN_ENDED
from torsion.sched.state.order_keys import ENCODED_KEY, OrderKeys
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
        "job_queue",
        "order_keys",
        "room_kind",
        "shape",
        "share_keys",
        "slots",
        "walltime",
        "weights",
    )

    def __init__(self, task: SchedTask, share_keys: FairShareKeys, job_queue: "JobQueue") -> None:
        self.job_queue = job_queue
        self.shape = task.shape
        self.first_task_id = task.id
        self.share_keys = share_keys
        self.slots = task.shape.request.slots
        self.order_keys = OrderKeys()
        self.active = False  # scheduling is on, and its queue runs jobs
        self.fixed = 0.0  # the points that do not change with time or use
        self.weights = job_queue.weights
        self.walltime = task.shape.request.walltime or OPEN_ENDED
        self.demand: Demand | None = None  # see ClusterView.demand
        self.room_kind = 0  # equal for groups that need the same room; 0 while there is no demand

    def __lt__(self, other: "ShapeGroup") -> bool:
        """Breaks a tie in priority, which only the tasks of one job can have."""
        return self.first_task_id < other.first_task_id

    def priority(self, since: float, now: float) -> float:
        waited, overdue, age = now - since, self.job_queue.overdue, self.weights.age
        points = self.fixed + age * waited / 3600
        if waited > overdue.earliest:
            instead = overdue.points(self.share_keys, self.walltime, self.slots, waited, age)
            if instead is not None:
                return points + instead
        user, group, account = self.share_keys
        points += user.points + group.points + account.points
        return points + self.expansion(waited) if waited > _EXPANSION_GRACE_SECONDS else points

    def is_urgent(self, waited: float) -> bool:
        return self.job_queue.overdue.is_urgent(self.share_keys, self.walltime, self.slots, waited)

    def overdue_points(self, waited: float) -> float:
        """What being overdue adds to the points for fair share and expansion."""
        keys, age = self.share_keys, self.weights.age
        instead = self.job_queue.overdue.points(keys, self.walltime, self.slots, waited, age)
        if instead is None:
            return 0.0
        return instead - sum(key.points for key in keys) - self.expansion(waited)

    def expansion(self, waited: float) -> float:
        """Owners over their share get no points, or many short jobs would outweigh fair share."""
        user, group, account = self.share_keys
        if user.over or group.over or account.over or waited <= _EXPANSION_GRACE_SECONDS:
            return 0.0
        walltimes = (waited - _EXPANSION_GRACE_SECONDS) / max(self.walltime, _SHORTEST_WALLTIME)
        return self.weights.expansion * min(walltimes, _MAX_EXPANSION)


class JobQueue:
    def __init__(
        self, cluster: ClusterWithoutJobs, jobs: Mapping[int, SchedJob], fair_share: FairShare
    ) -> None:
        self._jobs = jobs
        self._cluster = cluster
        self._fair_share = fair_share
        self.weights = Weights.of(cluster.settings)
        self.overdue = Overdue(0, fair_share, 0, 0, float)
        self._overdue_time = 0
        self.groups: dict[str, ShapeGroup] = {}
        self.faults: dict[str, str] = {}  # the traceback for each shape that is skipped
        # It must be called whenever a job has entered or left a group.
        self.on_change: Callable[[ShapeGroup], None] = lambda group: None

    def assess(self, now: float, slots: int) -> None:
        """Call it for each cycle, once fair share is up to date."""

        def longest_wait() -> float:
            return now - min(
                (group.order_keys.first[0] for group in self.groups.values()), default=now
            )

        expansion = self.weights.expansion * _MAX_EXPANSION
        self.overdue = Overdue(self._overdue_time, self._fair_share, expansion, slots, longest_wait)

    def configure(self) -> None:
        self._overdue_time = self._cluster.settings.seconds("priority_overdue_time")
        self.weights = Weights.of(self._cluster.settings)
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
        for job, sign in ((old, -1), (new, 1)):
            if job and job.order_key:
                members = sum([task.startable for task in job.tasks])
                self._fair_share.count_members(job.user, sign * members)
        stayed = left.keys() & entered.keys() if before == after else set()
        for shape in left:
            if before and shape not in stayed and shape in self.groups:
                self._leave(self.groups[shape], before)
        for shape, task in entered.items():
            if after and shape not in stayed:
                try:
                    group = self.groups.get(shape) or self._open(task)
                    group.order_keys.add(after)
                    self.on_change(group)
                except Exception:
                    self.skip_after_error(shape)

    def add_packed(self, requests: Iterable[tuple[SchedJob, bytearray]]) -> None:
        """Loads the jobs of each shared request, given their encoded order keys."""
        by_shape: dict[str, tuple[SchedTask, bytearray]] = {}
        for job, keys in requests:
            [task] = job.tasks
            self._fair_share.count_members(job.user, task.startable * len(keys) // ENCODED_KEY.size)
            by_shape.setdefault(task.shape.key, (task, bytearray()))[1].extend(keys)
        for shape, (task, keys) in by_shape.items():
            try:
                group = self.groups.get(shape) or self._open(task)
                group.order_keys.add_encoded(keys)
                self.on_change(group)
            except Exception:
                self.skip_after_error(shape)

    def _leave(self, group: ShapeGroup, order_key: OrderKey) -> None:
        group.order_keys.discard(order_key)  # It is not there if adding it raised an exception.
        self.on_change(group)
        if not group.order_keys:
            del self.groups[group.shape.key]
            self._fair_share.count_waiting(group.share_keys, -1)

    def _open(self, task: SchedTask) -> ShapeGroup:
        group = ShapeGroup(task, self._fair_share.share_keys(task.shape), self)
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

    def group_for(self, task: SchedTask) -> ShapeGroup:
        """A task whose members are all in series is in no group, so it gets one for now."""
        if (group := self.groups.get(task.shape.key)) is None:
            self._weigh(group := ShapeGroup(task, self._fair_share.share_keys(task.shape), self))
        return group

    def points(self, group: ShapeGroup, waited: float) -> dict[str, float]:
        """The parts of `ShapeGroup.priority` other than fair share."""
        shape, weights = group.shape, self.weights
        queue = self._cluster.queues.get(shape.queue)
        level = self._cluster.sharing.levels.get(shape.consumer.qos)
        return {
            "queue": weights.queue * ((queue and queue.number("Priority")) or 0),
            **({"qos": weights.qos * (level.number("priority") or 0)} if level else {}),
            "job": weights.job * shape.priority,
            "size": weights.size * log2(group.slots),
            "age": weights.age * waited / 3600,
            "expansion": group.expansion(waited),
            **({"overdue": more} if (more := group.overdue_points(waited)) else {}),
        }

    def _weigh(self, group: ShapeGroup) -> None:
        queue = self._cluster.queues.get(group.shape.queue)
        runs_jobs = queue is not None and queue.flag("started") and not queue.routes
        group.active = runs_jobs and self._cluster.settings.flag("scheduling")
        group.weights = self.weights
        group.fixed = sum(self.points(group, 0).values())
        self.faults.pop(group.shape.key, None)


def _by_shape(job: SchedJob | None) -> dict[str, SchedTask]:
    """The first task of each shape that has a member to start."""
    if job is None or job.order_key is None:
        return {}
    return {task.shape.key: task for task in reversed(job.tasks) if task.startable}
