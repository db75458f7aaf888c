"""Any job as a holder of tasks: what `job`, `task`, the web page and the SDKs show.

A `qsub` script is a job of one basic task, and an array is a job of one sweep. Times are seconds
since 1970, or 0 for what has not happened. `formats.reasons.words` puts a reason into words.
"""

from enum import StrEnum

from msgspec import field

from torsion.model.errors import listed
from torsion.model.job.run import Usage
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reasons import Reason
from torsion.model.record import Message, Record
from torsion.model.text import one_line


class Phase(StrEnum):
    CONFIGURING = "Configuring"
    QUEUED = "Queued"  # also while it is held
    RUNNING = "Running"  # a job or a sweep stays so from its first start to its end
    FINISHED = "Finished"
    FAILED = "Failed"
    CANCELED = "Canceled"

    @staticmethod
    def parse(text: str) -> "Phase":
        """In any letter case. Raises ValueError."""
        try:
            return Phase(text.strip().title().replace("Cancelled", "Canceled"))
        except ValueError:
            shown = one_line(text[:40])
            raise ValueError(f"'{shown}' is not a state; choose from {listed(Phase)}") from None

    @property
    def ended(self) -> bool:
        return self in (Phase.FINISHED, Phase.FAILED, Phase.CANCELED)


class Status(StrEnum):
    """What work is doing at this moment. Until it ends, this is the state that qstat shows."""

    CONFIGURING = "Configuring"
    QUEUED = "Queued"
    HELD = "Held"  # also while a dependency is unmet
    WAITING = "Waiting"  # for its start time
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    EXITING = "Exiting"
    FINISHED = "Finished"
    FAILED = "Failed"
    CANCELED = "Canceled"


class JobKind(StrEnum):
    SCRIPT = "script"  # from qsub
    ARRAY = "array"  # from qsub -t or -J
    TASKS = "tasks"  # from CreateJob; the only kind that takes more tasks
    COMMAND = "command"  # from RunOnNodes


class MemberCounts(Record, frozen=True):
    """Of subtasks, where a basic task is one. Those of a Configuring job count as queued."""

    queued: int = 0
    running: int = 0
    finished: int = 0
    failed: int = 0
    canceled: int = 0
    held: int = 0  # of the queued

    @property
    def ended(self) -> int:
        return self.finished + self.failed + self.canceled

    @property
    def total(self) -> int:
        return self.queued + self.running + self.ended


class JobView(Record, frozen=True):
    number: int
    kind: JobKind
    name: str
    owner: str
    queue: str
    phase: Phase
    counts: MemberCounts
    tasks: int  # how many
    created_at: float
    submitted_at: float = 0.0
    started_at: float = 0.0
    ended_at: float = 0.0
    owner_uid: int = 0
    project: str = ""
    account: str = ""
    priority: int = 0
    holds: str = ""  # some of u, o and s
    max_cores: int = 0
    cores: int = 0  # in use now
    exit_status: int | None = None
    reason: Reason | None = None  # why it waits, how it is getting on, or how it ended
    status: Status | None = None  # None once it has ended, since the phase then says it
    held_members: int = 0  # those with a hold of their own


class SubtaskView(Record, frozen=True):
    """One subtask of a sweep, or a basic task. Texts have their `*` expanded.

    The command line, paths and output are empty unless the caller is the owner or an operator.
    """

    job: int
    task: int
    sub: int  # from 1; 0 for a basic task
    phase: Phase
    # Its number in the whole job, as in qstat's `33[4]`; None for a script. While it runs,
    # `AskRun(JobRef(job, member), Peek("o"))` reads what it has printed so far.
    member: int | None = None
    value: int | None = None  # the sweep's
    name: str = ""
    command: str = ""
    workdir: str = ""
    stdin: str = ""
    stdout: str = ""  # for a job from qsub, `host:path`
    stderr: str = ""
    nodes: tuple[str, ...] = ()
    cores: int = 0
    attempt: int = 0  # of its live or last run; 0 if there is none
    started_at: float = 0.0
    ended_at: float = 0.0
    exit_code: int | None = None  # above 256 after a signal, and below 0 for Torque's own codes
    usage: Usage | None = None
    reason: Reason | None = None
    printed: int = 0  # bytes written to the streams that have no file, once it has ended
    # The last of those bytes, if asked for. Empty although it printed, if the budget was spent.
    output: bytes = b""
    folded: bool = False  # its run was not stored, so it has no nodes, times or `printed`
    status: Status | None = None  # as in JobView
    walltime_limit: int = 0
    memory_limit: int = 0  # over all its nodes
    gpus: int = 0

    @property
    def id(self) -> str:
        return f"{self.job}.{self.task}" + (f".{self.sub}" if self.sub else "")


class TaskView(Record, frozen=True):
    job: int
    task: int  # from 1
    phase: Phase
    counts: MemberCounts
    # It keeps each `*`, and has the cores and run time in force. Others see no command line or
    # paths, and only the owner and managers see the variables.
    definition: TaskDefinition = field(name="recipe")
    started_at: float = 0.0
    ended_at: float = 0.0
    reason: Reason | None = None
    only: SubtaskView | None = None  # for a basic task, without its output
    status: Status | None = None  # as in JobView
    indices: str = ""  # of an array, such as `1,5,7`; cut short if there are many

    @property
    def id(self) -> str:
        return f"{self.job}.{self.task}"


class JobAccepted(Message, frozen=True, tag="Accepted"):
    job: int
    tasks: tuple[int, ...] = ()  # the ids of those just added
    warnings: tuple[str, ...] = ()
    # A batch's other jobs. Results are stored, and a new kind would stop a rollback's server.
    rest: tuple["JobAccepted", ...] = ()


class JobList(Message, frozen=True, tag="JobList"):
    now: float
    jobs: list[JobView] = []
    cursor: int | None = None
    owners: list[str] = []  # if asked for


class JobWithTasks(Message, frozen=True, tag="JobDetail"):
    now: float
    job: JobView
    pbs_id: str  # as qstat shows it
    submit_host: str
    workdir: str = ""
    resources: dict[str, str] = {}
    runtime: int = 0
    valid_exit_codes: str = ""
    fail_on_task_failure: bool = False
    nodes: tuple[str, ...] = ()  # in use now
    controllable: bool = False  # the caller may cancel it, and read its output and trace
    defaulted: tuple[str, ...] = ()  # the resources that its queue filled in
    exclusive: bool = False


class TaskList(Message, frozen=True, tag="TaskList"):
    now: float
    tasks: list[TaskView] = []
    cursor: int | None = None


class SubtaskList(Message, frozen=True, tag="SubtaskList"):
    now: float
    subtasks: list[SubtaskView] = []
    cursor: tuple[int, int] | None = None


TaskResult = JobAccepted | JobList | JobWithTasks | TaskList | SubtaskList
