"""The scheduler's own form of a job, which has only what the policy reads.

A policy that needs another field of `Job` adds it here. A field of `Shape` must also go into the
server's hash of the shape (`with_shape`), since all jobs with one hash share one `Shape`.
"""

import sys
import traceback

from msgspec import Struct

from torsion.model.job.job import Job
from torsion.model.job.ranges import Ranges
from torsion.model.job.task import Task
from torsion.model.resources.request import ResourceRequest
from torsion.model.sharing.consumer import Consumer
from torsion.protocol.capabilities import needed_to_run

_MAX_SHAPES = 50_000  # The cache also holds the shapes of jobs that have left.

# Jobs of one shape start in this order: the time at which each became eligible, its rank (which
# qorder swaps), and its number.
OrderKey = tuple[float, int, int]


class Shape(Struct, frozen=True, gc=False):
    """The owner, queue and request of tasks that differ only in when they arrived."""

    key: str  # the server's hash
    user: str
    group: str
    account: str
    queue: str
    priority: int
    avoid: tuple[str, ...]  # nodes on which the job could not start
    max_cores: int  # for all tasks of the job together; 0 for no limit
    max_cores_job: str  # the number of that job, which has a shape of its own if it has a limit
    consumer: Consumer
    request_or_traceback: ResourceRequest | str
    capabilities: tuple[str, ...] = ()  # what the pbs_mom of each of its nodes must have

    @property
    def request(self) -> ResourceRequest:
        """Raises if the request could not be parsed, so that only this shape is skipped."""
        if isinstance(self.request_or_traceback, str):
            raise RuntimeError(self.request_or_traceback)
        return self.request_or_traceback


class SchedTask(Struct, frozen=True, gc=False):
    id: int
    shape: Shape
    waiting: Ranges
    startable: int  # how many of the waiting members may start, if the job may
    is_short: bool = False  # Its members may run in series.


class SchedJob(Struct, frozen=True, gc=False):
    number: int
    user: str
    is_array: bool
    order_key: OrderKey | None  # None unless a member may start
    tasks: tuple[SchedTask, ...]

    @property
    def id(self) -> str:
        """The job's id without the server's name."""
        return f"{self.number}[]" if self.is_array else str(self.number)

    def task(self, task_id: int) -> SchedTask:
        return self.tasks[task_id - 1]


class SchedJobMaker:
    """Makes a SchedJob of each job row, and lets equal jobs share their parts."""

    def __init__(self) -> None:
        self._shapes: dict[str, Shape] = {}
        self._sole_tasks: dict[str, tuple[SchedTask]] = {}  # by shape, of a job that may start

    def make(self, job: Job) -> SchedJob:
        tasks = tuple([self._task(job, task) for task in job.tasks])
        order_key = None
        if job.eligible and any(task.startable for task in tasks):
            rank = job.number if job.rank == job.number else job.rank  # One object serves for both.
            order_key = job.eligible_at or job.queued_at, rank, job.number
        if not job.has_members and tasks[0].startable:
            tasks = self._sole_tasks.setdefault(tasks[0].shape.key, (tasks[0],))
        return SchedJob(job.number, sys.intern(job.owner.user), bool(job.array), order_key, tasks)

    def _task(self, job: Job, task: Task) -> SchedTask:
        key = job.shape + task.spec.shape
        shape = self._shapes.get(key) or self._new_shape(key, job, task)
        return SchedTask(task.id, shape, task.placeable, task.startable, bool(task.pace))

    def _new_shape(self, key: str, job: Job, task: Task) -> Shape:
        if len(self._shapes) >= _MAX_SHAPES:
            self._shapes.clear()
            self._sole_tasks.clear()
        request: ResourceRequest | str
        try:
            request = job.for_task(task).request
        except Exception:
            request = traceback.format_exc()
        shape = self._shapes[key] = Shape(
            key=key,
            user=job.owner.user,
            group=job.group,
            account=job.spec.account,
            queue=job.queue,
            priority=job.spec.priority,
            avoid=job.avoid,
            max_cores=job.spec.max_cores,
            max_cores_job=job.key if job.spec.max_cores else "",
            consumer=Consumer.of(job.for_task(task)),
            request_or_traceback=request,
            capabilities=needed_to_run(job.for_task(task).spec),
        )
        return shape
