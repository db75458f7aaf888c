"""The server's replies to requests."""

from msgspec import field

from torsion.model.cluster.node import Node
from torsion.model.cluster.reservation import Reservation
from torsion.model.cluster.settings import Queue, ServerSettings
from torsion.model.errors import Code
from torsion.model.job.job import Job, JobState
from torsion.model.job.run import Run, Usage
from torsion.model.job.spec import Environment
from torsion.model.reasons import Reason
from torsion.model.record import Message, Record
from torsion.protocol.client.audit import EditPage
from torsion.protocol.client.balances import BalanceList
from torsion.protocol.client.file_queries import FileAnswer
from torsion.protocol.client.history import Pipeline, Position, UsePage
from torsion.protocol.client.node_queries import NodeAnswer
from torsion.protocol.client.sched_queries import SchedulerAnswer
from torsion.protocol.client.task_views import TaskResult
from torsion.protocol.client.tokens import TokenList
from torsion.protocol.client.waiting_lines import WaitingLine
from torsion.protocol.client.workload import WorkloadPage


class Refusal(Message, frozen=True, tag="Refusal"):
    code: Code
    detail: str = ""
    subject: str = ""  # the full id of the job, or the name of the queue or node, if there is one
    field: str = ""  # the part of the request at fault; see `Refused`


class Done(Message, frozen=True, tag="Done"):
    lines: tuple[str, ...] = ()  # what changed
    warnings: tuple[str, ...] = ()


class Submitted(Message, frozen=True, tag="Submitted"):
    id: str
    warnings: tuple[str, ...] = ()  # the server's; qsub has its own already


class Forecast(Message, frozen=True, tag="Forecast"):
    """Where a job would start, and when, if no job that waits went before it."""

    number: int
    queue: str
    slots: int
    nodes: tuple[str, ...] = ()
    start_at: float = 0.0  # 0 if that depends on a job with no walltime, or a node that is out


class JobRow(Record, frozen=True):
    """A plain job, the summary of an array, or one member of it."""

    id: str
    job: Job
    state: JobState
    member: int | None = None
    run: Run | None = None  # the live or last one
    usage: Usage | None = None
    exit_status: int | None = None
    ended_at: float = 0.0
    reason: Reason | None = None  # for `comment`: why it waits, where it runs, how it ended
    depend: str = ""  # both ways, as Torque shows it


class JobLine(Record, frozen=True, array_like=True):
    """All that qstat's short table shows of a job, but for the CPU time of an ended member."""

    id: str
    name: str
    user: str
    queue: str
    state: JobState
    cput: float | None = None
    begun: bool = False  # it has members, and some have started


class JobListing(Message, frozen=True, tag="JobPage"):
    server: str
    now: float
    rows: list[JobRow] = []
    refusals: list[Refusal] = []  # for named jobs that are unknown or not the caller's to see
    environments: dict[str, Environment] = {}  # by Job.environment, for the rows in `readable`
    readable: frozenset[int] = frozenset()  # the jobs whose variables the caller may see
    comment: str = ""
    dialect: str = "torque"
    cursor: tuple[int, int] | None = None
    lines: list[JobLine] = []  # in place of rows, if the query was `brief`
    waiting: list[WaitingLine] = []


class FoundJobs(Message, frozen=True, tag="FoundJobs"):
    server: str
    now: float
    rows: list[JobRow] = []  # an array has one, as its summary
    cursor: Position | None = None


class NodeJob(Record, frozen=True):
    job_id: str
    slots: tuple[int, ...]
    gpus: tuple[int, ...] = ()
    memory: int = 0
    suspended: bool = False


class NodeRow(Record, frozen=True):
    node: Node
    states: tuple[str, ...]  # of free, job-exclusive, down and offline
    reason: Reason | None = None  # why it is out
    jobs: tuple[NodeJob, ...] = field(default=(), name="tenants")
    status: dict[str, str] = {}  # from its last heartbeat, with the server's `rectime`
    clock_offset: float = 0.0  # the node's clock less the server's, at that heartbeat
    warning: Reason | None = None  # how its hardware differs from the inventory
    assigned: dict[str, str] = {}  # what its runs hold of each counted resource of the site's


class NodePage(Message, frozen=True, tag="NodePage"):
    server: str
    now: float
    rows: list[NodeRow] = []
    cursor: int | None = None


class ClusterCounts(Record, frozen=True):
    """How many jobs are in each state, and what they hold. An array counts once for each member."""

    states: dict[JobState, int] = {}
    assigned: dict[str, int] = {}  # nodect, ncpus, and mem in bytes


class Description(Message, frozen=True, tag="Description"):
    server: str
    host: str  # where pbs_server runs
    version: str
    now: float
    settings: ServerSettings  # with next_job_number
    queues: list[Queue]
    # The counts of the whole server are under "".
    counts_by_queue: dict[str, ClusterCounts] = field(name="census")
    reservations: list[Reservation]
    scheduler_running: bool
    role: str  # the caller's: user, operator or manager
    caller: str = ""


class TraceLine(Record, frozen=True, array_like=True):
    at: float
    source: str  # S for the server, L the scheduler, M a node, A accounting
    text: str
    member: int | None = None


class Trace(Message, frozen=True, tag="Trace"):
    id: str
    lines: list[TraceLine]


Result = (
    Refusal
    | Done
    | Submitted
    | Forecast
    | JobListing
    | FoundJobs
    | UsePage
    | Pipeline
    | NodePage
    | Description
    | Trace
    | TokenList
    | EditPage
    | BalanceList
    | WorkloadPage
    | TaskResult
    | NodeAnswer
    | FileAnswer
    | SchedulerAnswer
)


class Reply(Record, frozen=True):
    id: str
    result: Result
