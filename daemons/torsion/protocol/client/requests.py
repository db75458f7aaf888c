"""What commands ask of the server. Each names the reply that it gets unless it is refused."""

from enum import StrEnum
from typing import Any

from torsion.model.cluster.reservation import Reservation
from torsion.model.job.ids import JobRef
from torsion.model.job.ranges import Ranges
from torsion.model.job.spec import Array, Environment, Identity, JobSpec
from torsion.model.record import Message, Record
from torsion.protocol.client.audit import ListEdits
from torsion.protocol.client.balances import ListBalances
from torsion.protocol.client.file_queries import FileQuestion
from torsion.protocol.client.history import HistoryQuery
from torsion.protocol.client.node_queries import NodeQuestion, RunQuestion
from torsion.protocol.client.sched_queries import SchedulerQuestion
from torsion.protocol.client.task_requests import TaskAction, TaskQuery
from torsion.protocol.client.tokens import IssueToken, ListTokens, RedeemLink, RevokeTokens
from torsion.protocol.client.workload import ListWorkload


class Submit(Message, frozen=True, tag="Submit"):
    """Returns Submitted."""

    spec: JobSpec
    script: bytes = b""
    environment: Environment = {}  # the PBS_O_ variables, -v and -V
    queue: str = ""  # `[queue][@server]`
    arguments: str = ""
    command: tuple[str, ...] = ()
    array: Array | None = None
    hold: bool = False
    depend: str = ""  # as typed after `depend=`
    run_as: Identity | None = None  # -u, for root on a server host
    warnings: tuple[str, ...] = ()  # qsub's own, for the job's trace
    # The default_qsub_arguments that qsub has applied. If the server has others, its refusal gives
    # them, so a site that sets none pays for no question. Other programs leave this None.
    site_options: str | None = None
    number: int = 0  # one that AnnounceJob has set aside


class AnnounceJob(Message, frozen=True, tag="AnnounceJob"):
    """Returns Submitted, but makes no job: it checks the submission and sets a number aside."""

    submission: Submit

    @property
    def depend(self) -> str:
        return self.submission.depend


class TrySubmit(Submit, frozen=True, tag="TrySubmit"):
    """Returns Forecast. It is refused as a Submit would be, but no job is made."""


class JobRequest(Message, frozen=True):
    """Returns Done. In an array it applies to `job.member`, else `members`, else all members."""

    job: JobRef
    members: Ranges | None = None


class DeleteJob(JobRequest, frozen=True, tag="Delete"):
    grace: int | None = None
    purge: bool = False
    message: str = ""


class HoldJob(JobRequest, frozen=True, tag="Hold"):
    kinds: str = "u"


class ReleaseJob(JobRequest, frozen=True, tag="Release"):
    kinds: str = "u"


class AlterJob(JobRequest, frozen=True, tag="Alter"):
    fields: dict[str, Any] = {}  # of JobSpec; `resources` merge, and an empty value unsets one
    environment: Environment = {}  # merged
    holds: str | None = None
    depend: str | None = None
    array_limit: int | None = None


class MoveJob(JobRequest, frozen=True, tag="Move"):
    queue: str = ""


class OrderJob(JobRequest, frozen=True, tag="Swap"):
    other: JobRef = JobRef(0)


class RerunJob(JobRequest, frozen=True, tag="Rerun"):
    """The lines of its Done say what runs again."""

    force: bool = False
    # The members that failed, and those that a broken dependency ended if that may now hold.
    failed_only: bool = False
    message: str = ""
    resources: dict[str, str] = {}  # merged as for AlterJob; members that run keep their own
    abandoned_only: bool = False  # with `failed_only`, leave out those that failed
    dry_run: bool = False


class SignalJob(JobRequest, frozen=True, tag="Signal"):
    signal: str = "TERM"  # a name with or without SIG, a number, suspend or resume
    target: str = ""  # a SignalTarget
    step: int | None = None  # only the step with this number


class MessageJob(JobRequest, frozen=True, tag="Append"):
    text: str = ""
    streams: str = "e"


class RunJob(JobRequest, frozen=True, tag="Force"):
    """Starts a job at once, for qrun."""

    hosts: str = ""  # `node` or `node+node`
    offline: bool = False  # also on a named node that is out only because an operator said so


class QmgrObject(StrEnum):
    SERVER = "server"
    QUEUE = "queue"
    NODE = "node"
    # The server's settings hold these. See model/cluster/object_kinds.py.
    RESOURCE = "resource"
    ACCOUNT = "account"
    QOS = "qos"
    RESERVATION = "reservation"


class Assignment(Record, frozen=True):
    attribute: str  # `resources_max.walltime`, in any letter case
    operator: str = "="  # "=", "+=", "-=", or "" to unset
    value: str = ""


class QmgrCommand(Record, frozen=True):
    """One qmgr command that changes something, or one node of a nodes file."""

    verb: str  # create, delete, set or unset
    target: QmgrObject
    names: tuple[str, ...] = ()  # none for the server; `@default` for all of the kind
    assignments: tuple[Assignment, ...] = ()
    source: str = ""  # such as `nodes:3`, for messages


class Configure(Message, frozen=True, tag="Configure"):
    """Returns Done. All of the directives take effect, or none."""

    directives: tuple[QmgrCommand, ...]


class Declare(Message, frozen=True, tag="Declare"):
    """Returns Done, with a line for each difference. Makes the server agree with the inventory.

    Here `create` means "see that it exists". A setting that the last declaration named and this
    one does not is unset. Nothing else is touched, and job numbers never go back.
    """

    directives: tuple[QmgrCommand, ...]
    dry_run: bool = False


class Reserve(Message, frozen=True, tag="Reserve"):
    """Returns Done, with the reservation's name as its line. An empty name is made up."""

    reservation: Reservation


class Unreserve(Message, frozen=True, tag="Unreserve"):
    """Returns Done."""

    name: str


class Terminate(Message, frozen=True, tag="Terminate"):
    """Done; then the server exits with status 0."""


class Comparison(Record, frozen=True):
    subject: str  # "priority", "not_before" or a resource
    operator: str  # eq, ne, ge, gt, le or lt
    value: str


class JobFilter(Record, frozen=True):
    """Empty fields admit every job."""

    queue: str = ""  # `[queue][@server]`
    users: tuple[str, ...] = ()
    states: str = ""
    name: str = ""
    account: str = ""
    holds: str = ""
    rerunnable: bool | None = None
    arrays_only: bool = False
    execution_only: bool = False
    comparisons: tuple[Comparison, ...] = ()


Cursor = tuple[int, int]


class ListJobs(Message, frozen=True, tag="ListJobs"):
    """Returns JobListing. Ask again with its cursor until that is None."""

    jobs: tuple[JobRef, ...] = ()  # these only, from history if need be; at most MAX_NAMED_JOBS
    where: JobFilter = JobFilter()
    members: bool = False  # a row for each member of an array, in place of its summary
    variables: bool = False  # fill JobListing.environments
    history: bool = False  # the jobs that have left the listing, in place of those in it
    cursor: Cursor = (0, 0)
    brief: bool = False  # reply with JobLines; named jobs still come as rows
    waiting_lines: bool = False  # a waiting job with no members comes in JobListing.waiting
    outlines: bool = False  # a waiting job's row may lack its paths, arguments, hashes and times


MAX_NAMED_JOBS = 200
MAX_FILTER_TERMS = 1000


class ListNodes(Message, frozen=True, tag="ListNodes"):
    """Returns NodePage. Ask again with its cursor until that is None."""

    names: tuple[str, ...] = ()
    cursor: int = 0


class Describe(Message, frozen=True, tag="Describe"):
    """Returns Description."""


class ReadTrace(Message, frozen=True, tag="ReadTrace"):
    """Returns Trace."""

    job: JobRef


class AskNode(Message, frozen=True, tag="AskNode"):
    """Returns NodeAnswer."""

    node: str
    question: NodeQuestion


class AskRun(Message, frozen=True, tag="AskRun"):
    """Returns NodeAnswer, from the first node of a running job."""

    job: JobRef
    question: RunQuestion


class AskScheduler(Message, frozen=True, tag="AskScheduler"):
    """Returns SchedulerAnswer."""

    question: SchedulerQuestion


JobAction = (
    DeleteJob
    | HoldJob
    | ReleaseJob
    | AlterJob
    | MoveJob
    | OrderJob
    | RerunJob
    | SignalJob
    | MessageJob
    | RunJob
)
TokenAction = IssueToken | RedeemLink | RevokeTokens
Action = (
    TaskAction
    | Submit
    | AnnounceJob
    | TrySubmit
    | JobAction
    | TokenAction
    | Configure
    | Declare
    | Reserve
    | Unreserve
    | Terminate
)
Query = (
    TaskQuery
    | HistoryQuery
    | ListJobs
    | ListNodes
    | Describe
    | ReadTrace
    | ListTokens
    | ListEdits
    | ListBalances
    | ListWorkload
)
Question = AskNode | AskRun | AskScheduler | FileQuestion
Body = Action | Query | Question


class Request(Message, frozen=True, tag="Request"):
    """The host is not named here: the channel that a request arrives on proves it."""

    id: str  # the same in every retry
    client: str  # whose reply channel on that host gets the answer
    caller: Identity
    body: Body
    token: str = ""  # a secret whose holder the request is from, in place of `caller`
