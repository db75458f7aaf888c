"""A job holds tasks, and a task has one or many members.

A job from qsub has one task. A composed job, from `job new`, has any number, and its members are
numbered from 1 through all of them. So whatever names an array's member can name a subtask.
"""

from bisect import bisect_right
from enum import StrEnum

from msgspec import field
from msgspec.structs import replace

from torsion.model.job.dependency import Dependency
from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.run import Run
from torsion.model.job.spec import Array, Identity, JobSpec
from torsion.model.job.task import Task
from torsion.model.reasons import Reason
from torsion.model.record import Record
from torsion.model.resources.request import ResourceRequest
from torsion.model.resources.resource_names import WIDTHS
from torsion.model.units import format_duration


class JobState(StrEnum):
    QUEUED = "Q"
    HELD = "H"
    WAITING = "W"
    RUNNING = "R"
    SUSPENDED = "S"
    EXITING = "E"
    COMPLETE = "C"


class Restored(StrEnum):
    """What is known of a job that came from a backup, about starts that the backup lacks."""

    UNSEEN = "unseen"  # no node has reported one
    RUNNING = "running"
    RAN = "ran"


class Job(Record, frozen=True):
    """One row of the store. `spec` is what the user asked for, and the rest is its state."""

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

    # What keeps it from starting.
    configuring: bool = False  # its owner is still adding tasks, and has not submitted it
    holds: str = ""  # some of u, o, s
    server_hold: str = ""  # the one of `holds` that the server placed, and `reason` explains
    deferred: bool = False  # until spec.not_before
    dependencies: tuple[Dependency, ...] = ()
    # How many jobs have yet to name this one, from depend=on:N or synccount:N.
    expected_dependencies: int = field(default=0, name="awaited")
    avoid: tuple[str, ...] = ()  # nodes on which it could not start
    restored: Restored | None = None

    # How far it has got.
    eligible_at: float = 0.0
    started_at: float = 0.0  # of its first run since it was submitted or reopened
    stopped: Reason | None = None  # why all of it is to end
    stop_is_failure: bool = False  # it was stopped for a failed task or its run time
    exit_status: int | None = None
    ended_at: float = 0.0
    reason: Reason | None = None  # why the server last held, requeued or ended it; only shown

    # What it counts against its owner's quota.
    kept_bytes: int = 0  # of its tasks' output in the store
    # The size of each large blob by its hash, and of the rest by the job's key.
    quota_bytes: dict[str, int] = field(default={}, name="weights")

    @property
    def key(self) -> str:
        return str(self.number)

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
    def deadline(self) -> float:
        """When its run time ends; 0 if that is not running."""
        ticking = self.spec.runtime and self.started_at and not (self.ended or self.stopped)
        return self.started_at + self.spec.runtime if ticking else 0.0

    @property
    def group(self) -> str:
        return self.spec.group or self.owner.group

    @property
    def request(self) -> ResourceRequest:
        return self.spec.request

    @property
    def ended(self) -> bool:
        return self.exit_status is not None

    @property
    def running(self) -> int:
        return sum(task.running for task in self.tasks)

    @property
    def awaits_others(self) -> bool:
        unmet = self.dependencies and not all(each.met for each in self.dependencies)
        return self.expected_dependencies > 0 or bool(unmet)

    @property
    def hold_types(self) -> str:
        """The holds as qstat shows them. Torque calls an unmet dependency a system hold."""
        holds = self.holds + ("s" if self.awaits_others else "")
        return "".join(kind for kind in "uos" if kind in holds) or "n"

    @property
    def eligible(self) -> bool:
        """Whether its waiting members may start, as far as the job itself goes."""
        kept_back = self.holds or self.deferred or self.configuring or self.awaits_others
        return not (self.ended or kept_back)

    @property
    def waiting_state(self) -> JobState:
        held = self.holds or self.configuring or self.awaits_others
        if held or not any(task.waiting.spans for task in self.tasks):
            return JobState.HELD
        return JobState.WAITING if self.deferred else JobState.QUEUED

    @property
    def state(self) -> JobState:
        """Suspended and exiting are states of a run; see `run_state`."""
        if self.ended:
            return JobState.COMPLETE
        return JobState.RUNNING if self.running else self.waiting_state

    def task(self, task_id: int) -> Task:
        return self.tasks[task_id - 1]

    def task_of(self, member: int | None) -> Task:
        if not self.composed or member is None:
            return self.tasks[0]
        return self.tasks[bisect_right(self.tasks, member, key=_first_member) - 1]

    def for_task(self, task: Task) -> "Job":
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

    def for_run(self, run: Run) -> "Job":
        return self.for_task(self.task(run.id.task))


def _first_member(task: Task) -> int:
    return task.spec.members.first


def run_state(run: Run) -> JobState:
    if run.ended_at:
        return JobState.COMPLETE
    if run.obit:
        return JobState.EXITING
    return JobState.SUSPENDED if run.suspended else JobState.RUNNING
