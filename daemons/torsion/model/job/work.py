"""The work that a job was admitted with: its tasks, each of one or many members.

A job from qsub has one task. A composed job, from `job new`, has any number, and its members are
numbered from 1 through all of them. So whatever names an array's member can name a subtask.
"""

from bisect import bisect_right
from typing import Self

from msgspec.structs import replace

from torsion.model.job.origin import FROM_QSUB, FROM_TASKS, JobOrigin
from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.run import Run
from torsion.model.job.spec import Array, Identity, JobSpec
from torsion.model.job.task import Task
from torsion.model.record import Record
from torsion.model.resources.request import ResourceRequest
from torsion.model.resources.resource_names import WIDTHS
from torsion.model.units import format_duration


class JobWork(Record, frozen=True):
    """Who submitted the job, where it is queued, and what it runs."""

    number: int
    owner: Identity
    submit_host: str
    queue: str
    spec: JobSpec
    tasks: tuple[Task, ...]
    environment: str  # the hash under which the user's environment variables are stored
    created_at: float
    modified_at: float
    queued_at: float
    rank: int  # the order of arrival, which qorder swaps

    # How it was admitted.
    composed: bool = False  # it was made of tasks by `job new`, and not by qsub
    # The shape is equal for jobs that the scheduler cannot tell apart except by arrival: they have
    # the same queue, user, group, account, priority, resources and avoided nodes.
    shape: str = ""
    defaulted: tuple[str, ...] = ()  # the resources that its queue filled in
    first_queue: str = ""  # set if it was routed or moved

    @property
    def key(self) -> str:
        return str(self.number)

    @property
    def origin(self) -> JobOrigin:
        return FROM_TASKS if self.composed else FROM_QSUB

    @property
    def array(self) -> Array | None:
        """The array that qsub asked for, if any."""
        return None if self.composed else self.tasks[0].spec.array

    @property
    def has_members(self) -> bool:
        """Whether it has members with ids of their own, as an array or a composed job does."""
        return self.composed or self.tasks[0].spec.array is not None

    @property
    def members(self) -> Ranges:
        if not self.composed:
            return self.tasks[0].spec.members
        return Ranges(((1, self.tasks[-1].spec.members.last),)) if self.tasks else EMPTY

    @property
    def from_clusrun(self) -> bool:
        """Whether it comes from clusrun, and so starts without the scheduler."""
        return bool(self.tasks and self.tasks[0].spec.nodes)

    @property
    def group(self) -> str:
        return self.spec.group or self.owner.group

    @property
    def request(self) -> ResourceRequest:
        return self.spec.request

    @property
    def running(self) -> int:
        return sum(task.running for task in self.tasks)

    def task(self, task_id: int) -> Task:
        return self.tasks[task_id - 1]

    def task_of(self, member: int | None) -> Task:
        if not self.composed or member is None:
            return self.tasks[0]
        return self.tasks[bisect_right(self.tasks, member, key=_first_member) - 1]

    def for_task(self, task: Task) -> Self:
        """A copy of the job with the resources and the shape of that task's runs."""
        own, spec = task.spec.resources, self.spec
        if not own and not spec.runtime:
            return self
        replaced = (*WIDTHS, "nodect") if any(name in own for name in WIDTHS) else ()
        resources = {name: value for name, value in spec.resources.items() if name not in replaced}
        if spec.runtime and ("walltime" not in resources or "walltime" in self.defaulted):
            own = {"walltime": format_duration(spec.runtime)} | own
        return replace(
            self,
            spec=replace(spec, resources=resources | own),
            shape=self.shape + task.spec.shape,
            defaulted=tuple(name for name in self.defaulted if name not in own),
        )

    def for_run(self, run: Run) -> Self:
        job = self.for_task(self.task(run.id.task))
        if run.resources is None:
            return job
        return replace(job, spec=replace(job.spec, resources=run.resources))


def _first_member(task: Task) -> int:
    return task.spec.members.first
