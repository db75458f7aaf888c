"""The events that go into pbs_mom's state machine, and the effects that come out of it."""

from torsion.model.job.ids import RunId
from torsion.model.job.run import Obit
from torsion.model.job.step import Step
from torsion.model.reasons import Reason
from torsion.model.record import Record
from torsion.protocol.mom import EndedMember, FileQuery, MomQuery, Order, Report, StartRun
from torsion.protocol.supervisor import PartStatus, SupervisorCommand


class RecordFound(Record, frozen=True):
    """The spool holds a run record of this part from before pbs_mom started."""

    run: RunId
    ended: tuple[EndedMember, ...] | None = None  # This is from its journal, if it has a series.


class SupervisorReported(Record, frozen=True):
    status: PartStatus


class SupervisorExited(Record, frozen=True):
    """A part's supervisor has exited. The fields say what its run record holds."""

    run: RunId
    recorded: bool
    obit: Obit | None = None
    steps: tuple[Step, ...] = ()
    ended: tuple[EndedMember, ...] = ()  # This is from the journal of its series.
    rebooted: bool = False  # The record is from before the node last started, or is damaged.


class HealthChecked(Record, frozen=True):
    """The result of the health check that the last CheckHealth asked for."""

    fault: Reason | None = None
    # These parts are filling a disk, which is not the node's fault.
    disk_fillers: tuple[tuple[RunId, Reason], ...] = ()
    spool: str = ""  # The spool's id, which is empty if it cannot be read.
    check_at_start: bool = False
    check_at_end: bool = False
    recoveries: int = 0  # This counts how often the trial job has passed after a failure.


class Connected(Record, frozen=True):
    """The connection to Redis has come up."""


class HeartbeatDelivered(Record, frozen=True):
    """A server was listening when a heartbeat went out."""


class HardwareChanged(Record, frozen=True):
    """A GPU has failed or has come back, for example."""


class Tick(Record, frozen=True):
    """This event comes every HEARTBEAT_SECONDS."""


class Recheck(Record, frozen=True):
    """Root on the node has asked for all health checks to run now (`momctl -C`)."""


Event = (
    Order
    | RecordFound
    | SupervisorReported
    | SupervisorExited
    | HealthChecked
    | Connected
    | HeartbeatDelivered
    | HardwareChanged
    | Tick
    | Recheck
)


class Send(Record, frozen=True):
    report: Report
    can_wait: bool = False  # It may wait a moment, in case the part's next report replaces it.


class SendHeartbeat(Record, frozen=True):
    """Send a heartbeat."""


class Spawn(Record, frozen=True):
    start: StartRun


class SendToSupervisor(Record, frozen=True):
    run: RunId
    command: SupervisorCommand


class RecoverPart(Record, frozen=True):
    """Clean up after a supervisor that died. Another SupervisorExited follows."""

    run: RunId


class DiscardRecord(Record, frozen=True):
    """Remove the part's run record."""

    run: RunId


class CheckHealth(Record, frozen=True):
    """Run the health checks. HealthChecked follows."""

    thorough: bool = False  # Run the site's health script even if it is not yet due.
    prologue: str = ""  # Test this prologue, which has failed for a job, with a dummy job.
    trial: bool = False  # Run a trial job.


class KeepEpoch(Record, frozen=True):
    epoch: int


class AnswerFileQuery(Record, frozen=True):
    query: FileQuery


class AnswerQuery(Record, frozen=True):
    """Answer a question about the node itself."""

    query: MomQuery


class WriteLog(Record, frozen=True):
    subject: str  # This is a job's id, or empty for a line about the node.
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
    | AnswerFileQuery
    | WriteLog
)
