"""What the API says of jobs and tasks. A time is null for what has not happened."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from torsion.client.bodies import ResponseBody, Why
from torsion.protocol.client.sched_queries import Certainty
from torsion.protocol.client.task_views import JobKind, Phase, Status


@dataclass(frozen=True, kw_only=True)
class Accepted(ResponseBody):
    job_id: int
    task_ids: list[int]
    """The ids of the tasks that were just added."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class AcceptedJobs(ResponseBody):
    jobs: list[Accepted]
    """In the order of the request."""


@dataclass(frozen=True, kw_only=True)
class Counts(ResponseBody):
    """The number of subtasks in each state. A basic task counts as one."""

    queued: int
    running: int
    finished: int
    failed: int
    canceled: int
    total: int
    held: int
    """Of the queued, those that a hold or a dependency keeps back."""


@dataclass(frozen=True, kw_only=True)
class Job(ResponseBody):
    id: int
    kind: JobKind
    """`script` and `array` come from qsub, and `command` from clusrun."""
    name: str
    owner: str
    queue: str
    project: str
    account: str
    priority: int
    state: Phase
    status: Status
    """What it is doing at this moment, as qstat shows it."""
    holds: str
    """Some of `u`, `o` and `s`, for user, operator and system; empty unless it is held."""
    held_members: int
    """How many of its subtasks have a hold of their own."""
    reason: Why | None
    """Why it waits, how it is getting on, or how it ended."""
    counts: Counts
    task_count: int
    cores: int
    """In use now."""
    max_cores: int
    exit_status: int | None
    created_at: datetime
    submitted_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class JobPage(ResponseBody):
    now: datetime
    jobs: list[Job]
    """Newest first. With a filter, a page may be short or empty and still have a `next`."""
    next: int | None
    """The `cursor` of the next page; null after the last."""


@dataclass(frozen=True, kw_only=True)
class Owners(ResponseBody):
    owners: list[str]
    """The users whose jobs the server has listed since it started, if the caller may see them."""


@dataclass(frozen=True, kw_only=True)
class Variables(ResponseBody):
    environment: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Outlook(ResponseBody):
    """What the scheduler says of a job that is waiting to start."""

    place: int
    line: int
    """How many jobs are waiting to start."""
    start_at: datetime | None
    certainty: Certainty | None
    """`booked`: by then. `forecast`: about then. `at_least`: no sooner. `open_ended`: no time."""
    start: str
    """The estimate as `torsion why` words it; empty if the job's reason already has the time."""
    nodes: list[str]
    """Why each group of nodes cannot take it now."""


@dataclass(frozen=True, kw_only=True)
class JobDetail(Job):
    now: datetime
    pbs_id: str
    """As qstat shows it."""
    submit_host: str
    workdir: str
    resources: dict[str, str]
    defaulted: list[str]
    """The resources that its queue filled in."""
    exclusive: bool
    runtime: int
    valid_exit_codes: str
    fail_on_task_failure: bool
    nodes: list[str]
    """In use now."""
    controllable: bool
    """The caller may act on it, and read its output and timeline."""
    outlook: Outlook | None


@dataclass(frozen=True, kw_only=True)
class Event(ResponseBody):
    at: datetime
    source: Literal["server", "scheduler", "node", "accounting"]
    text: str
    member: int | None
    """The `member` of the subtask that it concerns."""


@dataclass(frozen=True, kw_only=True)
class Timeline(ResponseBody):
    events: list[Event]
    """Oldest first; the last 1,000 at most."""


@dataclass(frozen=True, kw_only=True)
class Usage(ResponseBody):
    wall_seconds: float
    cpu_seconds: float
    peak_memory_bytes: int


@dataclass(frozen=True, kw_only=True)
class Expansion(ResponseBody):
    """A task's texts with every `*` expanded."""

    subtask_id: int
    """From 1, whatever the sweep's start; 0 for a basic task."""
    value: int | None
    """The sweep's value for this subtask."""
    name: str
    command: str
    workdir: str
    stdin: str
    stdout: str
    stderr: str


@dataclass(frozen=True, kw_only=True)
class Preview(ResponseBody):
    total: int
    subtasks: list[Expansion]
    """The first few, and the last."""


@dataclass(frozen=True, kw_only=True)
class Subtask(Expansion):
    """One subtask of a sweep, or a basic task. Others see no command line, paths or output."""

    id: str
    """`JOB.TASK.SUB`, or `JOB.TASK` for a basic task."""
    job_id: int
    task_id: int
    member: int | None
    """Its number in the whole job, as in qstat's `33[4]`."""
    state: Phase
    status: Status
    """What it is doing at this moment, as qstat shows it."""
    reason: Why | None
    nodes: list[str]
    cores: int
    attempt: int
    started_at: datetime | None
    ended_at: datetime | None
    exit_code: int | None
    usage: Usage | None
    walltime_limit: int
    """In seconds; 0 for none."""
    memory_limit_bytes: int
    """Of its run, over all its nodes; 0 for none."""
    gpus: int
    printed_bytes: int
    """Written to the streams that have no file, once it has ended."""
    output: str | None
    """The last 4 KB of that; null unless asked for."""


@dataclass(frozen=True, kw_only=True)
class SubtaskPage(ResponseBody):
    now: datetime
    subtasks: list[Subtask]
    next: str | None
    """The `cursor` of the next page; null after the last."""


@dataclass(frozen=True, kw_only=True)
class Range(ResponseBody):
    start: int
    end: int
    step: int


@dataclass(frozen=True, kw_only=True)
class Task(ResponseBody):
    """As it was written, with its stars. Others see no command line, paths or variables."""

    id: str
    """`JOB.TASK`."""
    job_id: int
    task_id: int
    name: str
    state: Phase
    status: Status
    """What it is doing at this moment, as qstat shows it."""
    reason: Why | None
    counts: Counts
    command: str
    sweep: Range | None
    indices: str
    """Of an array, such as `1,5,7`, with `…` if there are many. An uneven one has no `sweep`."""
    depends_on: list[str]
    cores: int
    runtime: int
    resources: dict[str, str]
    environment: dict[str, str]
    workdir: str
    stdin: str
    stdout: str
    stderr: str
    valid_exit_codes: str
    started_at: datetime | None
    ended_at: datetime | None
    run: Subtask | None
    """For a basic task, its one run, without the output."""


@dataclass(frozen=True, kw_only=True)
class TaskPage(ResponseBody):
    now: datetime
    tasks: list[Task]
    next: int | None
    """The `cursor` of the next page; null after the last."""
