"""The jobs that may start, grouped by shape, and the priority of each."""

import traceback
from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import log2
from typing import NamedTuple

from msgspec.structs import replace

from torsion.model.cluster.settings import ServerSettings
from torsion.model.job.job import Job
from torsion.model.job.task import Task
from torsion.protocol.store.live_tables import Cluster
from torsion.sched.policy.demands import Demand
from torsion.sched.policy.fairshare import FairShare, Tabs
from torsion.sched.policy.timeline import OPEN_ENDED

Ticket = tuple[float, int, int]  # since when it has been eligible, its rank, its number

# Expansion is how many times its own walltime a job has waited. It moves short jobs forward.
_EXPANSION_GRACE_SECONDS = 300  # so that jobs which came moments apart keep their order
_SHORTEST_WALLTIME = 600  # so that nobody wins by asking for seconds
_MOST_EXPANSION = 10


class Candidate(NamedTuple):
    """One member's place in its group."""

    ticket: Ticket
    task: int
    member: int

    @property
    def job(self) -> int:
        return self.ticket[2]


@dataclass(frozen=True)
class Weights:
    queue: int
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
        "active", "demand", "fixed", "sample", "shape", "slots", "tabs", "tickets", "walltime",
        "weights",
    )  # fmt: skip

    def __init__(self, sample: Job, tabs: Tabs, weights: Weights) -> None:
        self.shape = sample.shape
        self.sample = sample
        self.tabs = tabs
        self.slots = sample.request.slots
        self.tickets: list[Ticket] = []
        self.active = False  # scheduling is on, and its queue runs jobs
        self.fixed = 0.0  # the points that do not change with time or use
        self.weights = weights
        self.walltime = max(sample.request.walltime or OPEN_ENDED, _SHORTEST_WALLTIME)
        self.demand: Demand | None = None  # see View.demand

    def __lt__(self, other: "ShapeGroup") -> bool:
        """Settles a tie, which only the tasks of one job can have."""
        return self.sample.tasks[0].id < other.sample.tasks[0].id

    def priority(self, since: float, now: float) -> float:
        user, group, account = self.tabs
        waited = now - since
        growing = self.weights.age * waited / 3600 + self.expansion(waited)
        return self.fixed + user.points + group.points + account.points + growing

    def expansion(self, waited: float) -> float:
        """None for those over their share, or a flood of short jobs would outweigh fair share."""
        user, group, account = self.tabs
        if user.over or group.over or account.over or waited <= _EXPANSION_GRACE_SECONDS:
            return 0.0
        walltimes = (waited - _EXPANSION_GRACE_SECONDS) / self.walltime
        return self.weights.expansion * min(walltimes, _MOST_EXPANSION)


class JobQueue:
    def __init__(self, cluster: Cluster, fair_share: FairShare) -> None:
        self._cluster = cluster
        self._fair_share = fair_share
        self._weights = Weights.of(cluster.settings)
        self.groups: dict[str, ShapeGroup] = {}
        self.faults: dict[str, str] = {}  # by shape: why its jobs hit a bug and are passed over

    def configure(self) -> None:
        self._weights = Weights.of(self._cluster.settings)
        for group in self.groups.values():
            self._weigh(group)

    def pass_over(self, shape: str) -> None:
        """For the exception in hand, until the shape has no waiting job or settings change."""
        self.faults[shape] = traceback.format_exc()
        if shape in self.groups:
            self.groups[shape].active = False

    def replace(self, old: Job | None, new: Job | None) -> None:
        before, after = old and ticket_of(old), new and ticket_of(new)
        left, entered = _by_shape(old), _by_shape(new)
        stayed = left.keys() & entered.keys() if before == after else set()
        for shape in left:
            if before and shape not in stayed and shape in self.groups:
                self._leave(self.groups[shape], before)
        for shape, task in entered.items():
            if new and after and shape not in stayed:
                try:
                    insort((self.groups.get(shape) or self._open(new, task)).tickets, after)
                except Exception:
                    self.pass_over(shape)

    def _leave(self, group: ShapeGroup, ticket: Ticket) -> None:
        position = bisect_left(group.tickets, ticket)
        if group.tickets[position : position + 1] == [ticket]:  # unless it hit a bug on entering
            del group.tickets[position]
        if not group.tickets:
            del self.groups[group.shape]
            self._fair_share.count_waiting(group.tabs, -1)

    def _open(self, job: Job, task: Task) -> ShapeGroup:
        sample = replace(job.for_task(task), tasks=(task,))
        group = ShapeGroup(sample, self._fair_share.tabs(job), self._weights)
        self._weigh(group)
        self.groups[group.shape] = group
        self._fair_share.count_waiting(group.tabs, +1)
        return group

    def turns(self, group: ShapeGroup) -> Iterator[Candidate]:
        for ticket in group.tickets:
            job = self._cluster.jobs[ticket[2]]
            for task in job.tasks:
                if job.shape + task.spec.shape == group.shape:
                    for member in islice(task.waiting, task.startable):
                        yield Candidate(ticket, task.id, member)

    def group_of(self, job: Job, task: Task) -> ShapeGroup:
        return self.groups[job.shape + task.spec.shape]

    def points(self, group: ShapeGroup, waited: float) -> dict[str, float]:
        """The parts of `Group.priority`, but for fair share."""
        job, weights = group.sample, self._weights
        queue = self._cluster.queues.get(job.queue)
        return {
            "queue": weights.queue * ((queue and queue.number("Priority")) or 0),
            "job": weights.job * job.spec.priority,
            "size": weights.size * log2(group.slots),
            "age": weights.age * waited / 3600,
            "expansion": group.expansion(waited),
        }

    def _weigh(self, group: ShapeGroup) -> None:
        queue = self._cluster.queues.get(group.sample.queue)
        runs_jobs = queue is not None and queue.flag("started") and not queue.routes
        group.active = runs_jobs and self._cluster.settings.flag("scheduling")
        group.weights = self._weights
        group.fixed = sum(self.points(group, 0).values())
        self.faults.pop(group.shape, None)


def _by_shape(job: Job | None) -> dict[str, Task]:
    """The first task of each shape that has a member to start."""
    if job is None or not job.eligible:
        return {}
    return {job.shape + task.spec.shape: task for task in reversed(job.tasks) if task.startable}


def ticket_of(job: Job) -> Ticket | None:
    """None unless the job has a member that may start."""
    if job.eligible and any(task.startable for task in job.tasks):
        return job.eligible_at or job.queued_at, job.rank, job.number
    return None
