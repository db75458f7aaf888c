"""What goes into pbs_mom's decisions, and what comes out."""

from torsion.model.job.ids import RunId
from torsion.model.job.run import Obit
from torsion.model.reasons import Reason
from torsion.model.record import Record
from torsion.protocol.mom import MomQuery, Order, Report, StartRun
from torsion.protocol.supervisor import PartStatus, SupervisorCommand


class RecordFound(Record, frozen=True):
    """The spool holds this part from before the daemon started."""

    run: RunId


class SupervisorReported(Record, frozen=True):
    status: PartStatus


class SupervisorExited(Record, frozen=True):
    """A part's supervisor is gone. The rest is what its record says."""

    run: RunId
    recorded: bool
    obit: Obit | None = None


class HealthChecked(Record, frozen=True):
    """The verdict of the health check that the last Check asked for."""

    fault: Reason | None = None
    disk_fillers: tuple[
        tuple[RunId, Reason], ...
    ] = ()  # parts that fill a disk, which is not the node's fault
    spool: str = ""  # its id, if it can be read
    check_at_start: bool = False
    check_at_end: bool = False
    recoveries: int = 0  # how often the trial job has passed after it had failed


class Connected(Record, frozen=True):
    """The line to Redis came up."""


class HeartbeatDelivered(Record, frozen=True):
    """A server was listening when a heartbeat went out."""


class Tick(Record, frozen=True):
    """Comes every HEARTBEAT_SECONDS."""


class Recheck(Record, frozen=True):
    """Root on the node asks for every health check now."""


Event = (
    Order
    | RecordFound
    | SupervisorReported
    | SupervisorExited
    | HealthChecked
    | Connected
    | HeartbeatDelivered
    | Tick
    | Recheck
)


class Send(Record, frozen=True):
    report: Report
    can_wait: bool = False  # a moment, in case the part's next report makes it needless


class SendHeartbeat(Record, frozen=True):
    """Send a heartbeat."""


class Spawn(Record, frozen=True):
    start: StartRun


class SendToSupervisor(Record, frozen=True):
    run: RunId
    command: SupervisorCommand


class RecoverPart(Record, frozen=True):
    """Clear up after a dead supervisor. Answered by another Vanished."""

    run: RunId


class DiscardRecord(Record, frozen=True):
    """Remove the part's record."""

    run: RunId


class CheckHealth(Record, frozen=True):
    """Answered by Checked."""

    thorough: bool = False  # run the site's script even if it is not yet due
    prologue: str = ""  # the path of one that failed for a job, to be tried for no job
    trial: bool = False  # start a job of the node's own


class KeepEpoch(Record, frozen=True):
    epoch: int


class AnswerQuery(Record, frozen=True):
    """Answer a question about the node itself."""

    query: MomQuery


class WriteLog(Record, frozen=True):
    subject: str  # a job's id, or empty for the node
    text: str
    reason: Reason | None = None


Effect = (
    Send
    | SendHeartbeat
    | Spawn
    | SendToSupervisor
    | RecoverPart
    | DiscardRecord
    | CheckHealth
    | KeepEpoch
    | AnswerQuery
    | WriteLog
)
