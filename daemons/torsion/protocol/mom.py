"""What the server and a pbs_mom say to each other.

Any message may be lost, late or repeated, so the two sides compare their state again and again.
A heartbeat lists every part that the node has a record of. The server answers a difference with
the order that fixes it: StartRun for a part that never arrived, KillRun for one that must end, and
AckObit for one whose obit is committed. pbs_mom keeps a part's record from before the part starts
until AckObit.

The members of a series (`model/job/series.py`) share one record. Its reports name the member that
is current, and carry those that have ended since the last report. None of these is acknowledged:
the server asks for them again if it finds a gap, and the last member's AckObit covers them all.
"""

from msgspec import field

from torsion.model.cluster.node import Hardware
from torsion.model.job.ids import RunId
from torsion.model.job.run import Obit, Run, Usage
from torsion.model.job.spec import Environment, Identity, JobSpec, TaskSpec
from torsion.model.job.step import Step
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reasons import Reason
from torsion.model.record import Message, Record
from torsion.protocol.client.file_queries import FileAnswer, FileQuestion
from torsion.protocol.client.node_queries import NodeAnswer, NodeQuestion, RunQuestion
from torsion.protocol.client.replies import Refusal

HEARTBEAT_SECONDS = 6.0
SILENCE_SECONDS = 25.0  # A node that is silent for this long is down.
HEARTBEAT_GRID_SECONDS = 0.05


def until_next_heartbeat(now: float) -> float:
    """Aligns heartbeats to the wall clock, so that the server wakes once for many of them."""
    return HEARTBEAT_SECONDS - now % HEARTBEAT_GRID_SECONDS


class Launch(Record, frozen=True):
    """All that a node needs to know about a run."""

    run: Run
    job_id: str  # PBS_JOBID
    job_name: str
    parent_id: str  # the id of the whole array; otherwise the same as job_id
    owner: Identity
    spec: JobSpec
    task: TaskSpec
    output_path: str  # `host:path`
    error_path: str
    queue: str
    first_queue: str
    submit_host: str
    server: str
    kill_delay: int
    environment: str  # the hash of StartRun.environment
    sisters_take_tasks: bool = False  # It has other nodes, and tm_spawn works on each of them.


class StartRun(Message, frozen=True, tag="Start"):
    """On the first node, run the job. On the others, make ready for its processes."""

    launch: Launch
    spool: str  # A pbs_mom whose spool has another id ignores the order.
    script: bytes = b""  # for the first node only
    environment: Environment = {}
    definition: TaskDefinition | None = field(default=None, name="recipe")  # in a job of tasks
    # No node, terminal or job waits to hear that the part is up.
    start_report_may_wait: bool = field(default=False, name="unawaited")
    node_slots: int = 0  # The node's np, which tells whether a slot is a core or a thread.
    input_path: str = ""  # For a series: JobSpec.input_path, with its placeholders.


class KillRun(Message, frozen=True, tag="Halt"):
    """End the part, and report its end. With no record of it, report it WITHDRAWN."""

    run: RunId
    grace: int
    spool: str = ""  # If this names another spool, the part may have run, so ignore the order.
    stale: bool = False  # The run was given up, so its output must not replace a later run's.
    cause: Reason | None = None  # what ended the run elsewhere, for the node that has its stderr
    signal: int = 0  # what to send at the start of the grace time, if not SIGTERM


class AckObit(Message, frozen=True, tag="Forget"):
    """The server has committed the part's obit, so the node may delete its record."""

    run: RunId


class SignalRun(Message, frozen=True, tag="Deliver"):
    """Send a signal to the run's processes."""

    run: RunId
    signal: int
    target: str = ""  # a SignalTarget
    step: int | None = None  # only the step with this number


class ModifyRun(Message, frozen=True, tag="Adjust"):
    """Suspend or resume the run, or change its limits. It is repeated until a heartbeat agrees."""

    run: RunId
    suspended: bool
    resources: dict[str, str]


class MessageRun(Message, frozen=True, tag="Write"):
    """Append qmsg's text to the run's output."""

    run: RunId
    text: str
    streams: str


class RecallSeries(Message, frozen=True, tag="RecallSeries"):
    """Start no further member of the series that began with this run, and report at once."""

    run: RunId


class RepeatSeries(Message, frozen=True, tag="RepeatSeries"):
    """Report again the ends in the series that began with this run, from that member's on."""

    run: RunId
    member: int


class MomQuery(Message, frozen=True, tag="Ask"):
    """A user's question about the node or one of its runs. The MomReply repeats the ticket."""

    ticket: str
    question: NodeQuestion | RunQuestion
    run: RunId | None = None


class FileQuery(Message, frozen=True, tag="FileQuery"):
    """Answer from a process that runs as `reader`. The MomReply repeats the ticket."""

    ticket: str
    reader: Identity
    question: FileQuestion
    start: StartRun | None = None  # It says where a run's output went, and starts nothing.


class RequestHeartbeat(Message, frozen=True, tag="Poll"):
    """Send a heartbeat now."""


Instruction = (
    StartRun
    | KillRun
    | AckObit
    | SignalRun
    | ModifyRun
    | MessageRun
    | RecallSeries
    | RepeatSeries
    | MomQuery
    | FileQuery
    | RequestHeartbeat
)


class Order(Record, frozen=True):
    """An instruction as it is sent. pbs_mom drops it unless (epoch, serial) is the highest yet."""

    epoch: int
    serial: int
    instruction: Instruction
    capabilities: tuple[str, ...] = ()  # the server's; see capabilities.py
    commit: bytes = b""  # the store's latest commit; see bus/store/commit_marks.py


class EndedMember(Record, frozen=True, array_like=True):
    """A member of a series that exited by itself, and after which the node started another."""

    member: int
    following: int
    at: float  # in seconds since the series began, so that no two hosts' clocks are compared
    session: int
    obit: Obit
    steps: tuple[Step, ...] = ()


class SeriesProgress(Record, frozen=True):
    first: int  # as in Series
    # How many members may start after the current one. With an obit: how many may have started
    # without a trace. The node gives back the rest.
    may_follow: int
    ended: tuple[EndedMember, ...] = ()  # the last of those before the current one
    is_repeat: bool = False  # It answers RepeatSeries, so it has all that the node can tell.


class PartReport(Message, frozen=True, tag="PartReport"):
    """The state of a part. It is sent when the part comes up or ends, and in every heartbeat."""

    run: RunId
    spool: str
    up: bool = False  # False while it is being prepared
    session: int = 0
    usage: Usage = Usage()
    obit: Obit | None = field(default=None, name="ending")
    suspended: bool = False
    resources: dict[str, str] = {}  # the limits in force, as in Launch.spec or the last ModifyRun
    slots: tuple[int, ...] = ()  # as in the Launch, for a server that does not know the run
    gpus: tuple[int, ...] = ()
    steps: tuple[Step, ...] = ()  # this part's share of each
    series: SeriesProgress | None = None

    @property
    def first_run(self) -> RunId:
        """The run that the node was ordered to start, under which it keeps the part's record."""
        return self.run.of_member(self.series.first) if self.series else self.run


class Heartbeat(Message, frozen=True, tag="Heartbeat"):
    """The state of a node and of all its parts, sent every HEARTBEAT_SECONDS.

    It is also sent on connecting, and when `fault` changes, ahead of any NODE_FAULT obit.
    """

    spool: str  # empty if the node cannot read its spool, so that `parts` proves nothing
    at: float
    hardware: Hardware
    parts: list[PartReport] = []
    fault: Reason | None = None
    status: dict[str, str] = {}  # for pbsnodes
    leaving: bool = False  # pbs_mom is stopping; its jobs go on
    capabilities: tuple[str, ...] = ()  # see capabilities.py
    commit: bytes = b""  # the highest that any order to this node has carried
    # Only for a while after the store has gone back: the runs that it may not know.
    launches: tuple[Launch, ...] = ()


class MomReply(Message, frozen=True, tag="Answer"):
    ticket: str
    result: NodeAnswer | FileAnswer | Refusal


class UnreadableOrder(Message, frozen=True, tag="UnreadableOrder"):
    """pbs_mom could not decode an order, and so has not carried it out."""

    error: str


Report = PartReport | Heartbeat | MomReply | UnreadableOrder
