"""A job holds tasks, and a task has one or many members.

A job from qsub has one task. A composed job, from `job new`, has any number, and its members are
numbered from 1 through all of them. So whatever names an array's member can name a subtask.
"""

from bisect import bisect_right
from enum import StrEnum

from msgspec.structs import replace

from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.run import Run
from torsion.model.job.spec import Array, Identity, JobSpec, TaskSpec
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


class Dependency(Record, frozen=True, array_like=True):
    """A condition on another job. `before...` requests become `after...` on the job they name."""

    kind: str  # as typed: afterok, afteranyarray, ...
    job: int
    member: int | None = None
    count: int | None = None  # how many of an array's members; None for all
    array: bool = False
    met: bool = False
    broken: bool = False  # it cannot be met unless the job that it names runs again


class Conditions(Record, frozen=True):
    """One page of a job's dependencies, if it has too many to rewrite them all at each change."""

    job: int
    page: int
    dependencies: tuple[Dependency, ...]

    @property
    def key(self) -> str:
        return f"{self.job}.{self.page}"


CONDITIONS_PER_PAGE = 32
# The kind of the one dependency that a job with pages has in its own row. It is met when all of
# theirs are. It names no job, so a release that knows no pages keeps the job held.
PAGED = "paged"


class Task(Record, frozen=True):
    """Each member is in exactly one of the five sets, or has a live run."""

    spec: TaskSpec
    id: int = 1
    waiting: Ranges = EMPTY
    held: Ranges = EMPTY  # by `qhold -t`
    succeeded: Ranges = EMPTY
    failed: Ranges = EMPTY
    deleted: Ranges = EMPTY
    interrupted: Ranges = EMPTY  # those of the deleted that had a run then
    running: int = 0
    retried: tuple[Ranges, ...] = ()  # entry n has the members that used more than n attempts
    result: Run | None = None  # the last run, unless this is an array: those are stored apart
    blocked: bool = False  # a task that it depends on has yet to succeed
    reason: Reason | None = None  # why members were last deleted before they ran
    started_at: float = 0.0
    ended_at: float = 0.0
    skipped: bool = False  # its members were deleted since a task that it depends on failed

    @property
    def idle(self) -> Ranges:
        return self.waiting | self.held

    @property
    def never_run(self) -> Ranges:
        """Deleted while they waited."""
        return self.deleted - self.interrupted

    @property
    def over(self) -> bool:
        return not (self.running or self.waiting.spans or self.held.spans)

    @property
    def unfinished(self) -> int:
        return len(self.waiting) + len(self.held) + self.running

    @property
    def startable(self) -> int:
        """How many members may start now, if the job may."""
        if self.blocked or self.spec.nodes or not self.waiting.spans:
            return 0
        array = self.spec.array
        if array and array.limit:
            return max(0, min(len(self.waiting), array.limit - self.running))
        return len(self.waiting)

    def next_attempt(self, member: int) -> int:
        return 1 + sum(member in members for members in self.retried)


class Job(Record, frozen=True):
    number: int
    owner: Identity
    submit_host: str
    queue: str
    spec: JobSpec
    tasks: tuple[Task, ...]
    environment: str  # the hash under which the user's variables are stored
    created_at: float
    modified_at: float
    queued_at: float
    rank: int  # arrival order, which qorder swaps
    # Equal for jobs that the scheduler cannot tell apart except by arrival: same queue, user,
    # group, account, priority, resources and avoided nodes.
    shape: str = ""
    defaulted: tuple[str, ...] = ()  # the resources that its queue filled in
    first_queue: str = ""  # if it was routed or moved
    eligible_at: float = 0.0
    holds: str = ""  # some of u, o, s
    deferred: bool = False  # until spec.not_before
    dependencies: tuple[Dependency, ...] = ()
    awaited: int = 0  # jobs that have yet to name this one, from depend=on:N or synccount:N
    avoid: tuple[str, ...] = ()  # nodes on which it could not start
    reason: Reason | None = None  # why the server last held, requeued or ended it
    exit_status: int | None = None
    ended_at: float = 0.0
    started_at: float = 0.0  # its first run, since it was submitted or reopened
    stopped: Reason | None = None  # why all of it is to end
    composed: bool = False
    configuring: bool = False  # not yet submitted
    kept_bytes: int = 0  # what its tasks' output takes in the store
    # Bytes that count against its owner's share: large blobs by hash, the rest by its own key.
    weights: dict[str, int] = {}
    restored: Restored | None = None
    server_hold: str = ""  # the one of `holds` that the server placed, and `reason` explains
    stop_is_failure: bool = False  # it was stopped for a failed task or its run time

    @property
    def key(self) -> str:
        return str(self.number)

    @property
    def array(self) -> Array | None:
        """As qsub asked for it."""
        return None if self.composed else self.tasks[0].spec.array

    @property
    def has_members(self) -> bool:
        """Ones that have ids of their own."""
        return self.composed or self.tasks[0].spec.array is not None

    @property
    def members(self) -> Ranges:
        if not self.composed:
            return self.tasks[0].spec.members
        return Ranges(((1, self.tasks[-1].spec.members.last),)) if self.tasks else EMPTY

    @property
    def immediate(self) -> bool:
        """From clusrun."""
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
        return self.awaited > 0 or bool(unmet)

    @property
    def hold_types(self) -> str:
        """As qstat shows them: Torque calls an unmet dependency a system hold."""
        holds = self.holds + ("s" if self.awaits_others else "")
        return "".join(kind for kind in "uos" if kind in holds) or "n"

    @property
    def eligible(self) -> bool:
        """Nothing about the job itself keeps its waiting members from starting."""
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
        """With the resources and the shape of that task's runs."""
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

    def subtask_id(self, member: int) -> str:
        """`JOB.TASK[.SUB]`, in a composed job."""
        task = self.task_of(member)
        sub = f".{member - _first_member(task) + 1}" if task.spec.swept else ""
        return f"{self.number}.{task.id}{sub}"

    def id(self, server: str, member: int | None = None) -> str:
        indexed = member is not None if self.composed else self.array
        index = f"[{'' if member is None else member}]" if indexed else ""
        return f"{self.number}{index}.{server}" if server else f"{self.number}{index}"

    def name(self, member: int | None = None) -> str:
        indexed = member is not None and self.has_members
        return f"{self.spec.name}-{member}" if indexed else self.spec.name

    def stream_path(self, stream: str, member: int | None = None) -> str:
        """`host:path` for stream "o" or "e". Variables in it are expanded on the node."""
        asked = self.spec.output_path if stream == "o" else self.spec.error_path
        host, colon, path = asked.partition(":")
        if not colon or "/" in host:
            host, path = self.submit_host, asked or f"{self.spec.workdir.rstrip('/')}/"
        default_name = not path or path.endswith("/")
        if default_name:
            path += f"{self.spec.name.replace('/', '_')}.{stream}{self.number}"
        if self.array and member is not None and path != "/dev/null":
            if "^array_index^" in path:
                path = path.replace("^array_index^", str(member))
            else:
                path += f".{member}" if self.array.pro else f"-{member}"
        return f"{host}:{path}"


def _first_member(task: Task) -> int:
    return task.spec.members.first


def run_state(run: Run) -> JobState:
    if run.ended_at:
        return JobState.COMPLETE
    if run.obit:
        return JobState.EXITING
    return JobState.SUSPENDED if run.suspended else JobState.RUNNING
