"""What the server and a pbs_mom say to each other.

Any message may be lost, late or repeated, so both sides compare notes instead of counting on one.
A heartbeat lists every part that the node has a record of. The server answers a difference with
the order that mends it: Start for a part that never arrived, Halt for one that must end, Forget
for one whose end is committed. A MOM keeps a part's record from before it starts until Forget.
"""

from msgspec import field

from torsion.model.cluster.node import Hardware
from torsion.model.job.ids import RunId
from torsion.model.job.run import Obit, Run, Usage
from torsion.model.job.spec import Environment, Identity, JobSpec, TaskSpec
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reasons import Reason
from torsion.model.record import Message, Record
from torsion.protocol.client.node_queries import NodeAnswer, NodeQuestion, RunQuestion
from torsion.protocol.client.replies import Refusal

HEARTBEAT_SECONDS = 6.0
SILENCE_SECONDS = 25.0  # after which a node is down
HEARTBEAT_GRID_SECONDS = 0.05


def until_next_heartbeat(now: float) -> float:
    """Beats fall on a grid of the wall clock, so that the server wakes once for many of them."""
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
    environment: str  # the hash of Start.environment


class StartRun(Message, frozen=True, tag="Start"):
    """On the first node, run the job. On the others, make ready for its processes."""

    launch: Launch
    spool: str  # a MOM whose spool has another id ignores the order
    script: bytes = b""  # for the first node only
    environment: Environment = {}
    definition: TaskDefinition | None = field(default=None, name="recipe")  # in a composed job
    unawaited: bool = False  # no node, terminal or job waits to hear that it is up


class KillRun(Message, frozen=True, tag="Halt"):
    """End the part, and report its end. With no record of it, report it WITHDRAWN."""

    run: RunId
    grace: int
    spool: str = ""  # if given and not the MOM's own, the part may have run: ignore the order
    stale: bool = False  # the run was given up, so its output must not replace a later attempt's
    cause: Reason | None = None  # what ended the run elsewhere, for the node that has its stderr


class AckObit(Message, frozen=True, tag="Forget"):
    run: RunId


class SignalRun(Message, frozen=True, tag="Deliver"):
    """Send a signal to the run's processes."""

    run: RunId
    signal: int


class ModifyRun(Message, frozen=True, tag="Adjust"):
    """What may change while a run lives. Repeated until a heartbeat shows the same."""

    run: RunId
    suspended: bool
    resources: dict[str, str]


class MessageRun(Message, frozen=True, tag="Write"):
    """qmsg."""

    run: RunId
    text: str
    streams: str


class MomQuery(Message, frozen=True, tag="Ask"):
    ticket: str
    question: NodeQuestion | RunQuestion
    run: RunId | None = None


class RequestHeartbeat(Message, frozen=True, tag="Poll"):
    """Send a heartbeat now."""


Instruction = (
    StartRun | KillRun | AckObit | SignalRun | ModifyRun | MessageRun | MomQuery | RequestHeartbeat
)


class Order(Record, frozen=True):
    """A MOM drops an order whose (epoch, serial) is not above every one that it has obeyed."""

    epoch: int
    serial: int
    instruction: Instruction
    capabilities: tuple[str, ...] = ()  # the server's; see capabilities.py


class PartReport(Message, frozen=True, tag="PartReport"):
    """Sent alone when a part comes up or ends, and in every heartbeat."""

    run: RunId
    spool: str
    up: bool = False  # False while it is being prepared
    session: int = 0
    usage: Usage = Usage()
    obit: Obit | None = field(default=None, name="ending")
    suspended: bool = False
    resources: dict[str, str] = {}  # the limits in force, as in Launch.spec or the last Adjust
    slots: tuple[int, ...] = ()  # as in the Launch, for a server that does not know the run
    gpus: tuple[int, ...] = ()


class Heartbeat(Message, frozen=True, tag="Heartbeat"):
    """Also sent at once on connecting, and when `fault` changes: before any NODE_FAULT ending."""

    spool: str  # empty if the node cannot read its spool, so that `parts` proves nothing
    at: float
    hardware: Hardware
    parts: list[PartReport] = []
    fault: Reason | None = None
    status: dict[str, str] = {}  # for pbsnodes
    leaving: bool = False  # pbs_mom is stopping; its jobs go on
    capabilities: tuple[str, ...] = ()  # see capabilities.py


class MomReply(Message, frozen=True, tag="Answer"):
    ticket: str
    result: NodeAnswer | Refusal


class UnreadableOrder(Message, frozen=True, tag="UnreadableOrder"):
    """pbs_mom could not decode an order, and so has not carried it out."""

    error: str


Report = PartReport | Heartbeat | MomReply | UnreadableOrder
