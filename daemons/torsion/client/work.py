"""What the API says of jobs and tasks. A time is null for what has not happened."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from torsion.client.shape import Shape, Why
from torsion.protocol.client.sched_queries import Certainty
from torsion.protocol.client.task_views import JobKind, Phase


@dataclass(frozen=True, kw_only=True)
class Accepted(Shape):
    job_id: int
    task_ids: list[int]
    """The ids of the tasks that were just added."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class AcceptedJobs(Shape):
    jobs: list[Accepted]
    """In the order of the request."""


@dataclass(frozen=True, kw_only=True)
class Counts(Shape):
    """The number of subtasks in each state. A basic task counts as one."""

    queued: int
    running: int
    finished: int
    failed: int
    canceled: int
    total: int


@dataclass(frozen=True, kw_only=True)
class Job(Shape):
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
    holds: str
    """Some of `u`, `o` and `s`, for user, operator and system; empty unless it is held."""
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
class JobPage(Shape):
    now: datetime
    jobs: list[Job]
    """Newest first. With a filter, a page may be short or empty and still have a `next`."""
    next: int | None
    """The `cursor` of the next page; null after the last."""


@dataclass(frozen=True, kw_only=True)
class Outlook(Shape):
    """What the scheduler says of a job that is waiting to start."""

    place: int
    line: int
    """How many jobs are waiting to start."""
    start_at: datetime | None
    certainty: Certainty | None
    """`booked`: by then. `forecast`: about then. `at_least`: no sooner. `open_ended`: no time."""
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
    runtime: int
    valid_exit_codes: str
    fail_on_task_failure: bool
    nodes: list[str]
    """In use now."""
    controllable: bool
    """The caller may act on it, and read its output and timeline."""
    outlook: Outlook | None


@dataclass(frozen=True, kw_only=True)
class Event(Shape):
    at: datetime
    source: Literal["server", "scheduler", "node", "accounting"]
    text: str
    member: int | None
    """The `member` of the subtask that it concerns."""


@dataclass(frozen=True, kw_only=True)
class Timeline(Shape):
    events: list[Event]
    """Oldest first; the last 1,000 at most."""


@dataclass(frozen=True, kw_only=True)
class Usage(Shape):
    wall_seconds: float
    cpu_seconds: float
    peak_memory_bytes: int


@dataclass(frozen=True, kw_only=True)
class Expansion(Shape):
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
class Preview(Shape):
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
    reason: Why | None
    nodes: list[str]
    cores: int
    attempt: int
    started_at: datetime | None
    ended_at: datetime | None
    exit_code: int | None
    usage: Usage | None
    printed_bytes: int
    """Written to the streams that have no file, once it has ended."""
    output: str | None
    """The last 4 KB of that; null unless asked for."""


@dataclass(frozen=True, kw_only=True)
class SubtaskPage(Shape):
    now: datetime
    subtasks: list[Subtask]
    next: str | None
    """The `cursor` of the next page; null after the last."""


@dataclass(frozen=True, kw_only=True)
class Range(Shape):
    start: int
    end: int
    step: int


@dataclass(frozen=True, kw_only=True)
class Task(Shape):
    """As it was written, with its stars. Others see no command line, paths or variables."""

    id: str
    """`JOB.TASK`."""
    job_id: int
    task_id: int
    name: str
    state: Phase
    reason: Why | None
    counts: Counts
    command: str
    sweep: Range | None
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
class TaskPage(Shape):
    now: datetime
    tasks: list[Task]
    next: int | None
    """The `cursor` of the next page; null after the last."""


@dataclass(frozen=True, kw_only=True)
class Output(Shape):
    source: Literal["live", "kept", "none"]
    """`live` is read from the node. `kept` is all that stays with an ended task, both streams."""
    text: str
    """Bytes that are not UTF-8 come as U+FFFD."""
    next_offset: int | None
    """While it is live, the `offset` at which to go on."""
    note: str
    """What is missing, and where it is; may be empty."""
