"""The messages between pbs_sched and the server."""

from torsion.model.job.ids import RunId
from torsion.model.job.preemption import Preemption
from torsion.model.reasons import Reason
from torsion.model.record import Message, Record
from torsion.model.resources.placement import NodeAllocation
from torsion.protocol.client.replies import Refusal
from torsion.protocol.client.sched_queries import SchedulerAnswer, SchedulerQuestion

SCHEDULER_HEARTBEAT_SECONDS = 2.0
SCHEDULER_SILENCE_SECONDS = 10.0  # after which jobs say that the scheduler is not running
MAX_PLACEMENTS = 256  # in one proposal, so that checking it does not hold up the server


class Placement(Record, frozen=True):
    job: int
    task: int
    member: int
    shape: str  # as the scheduler saw it; the job may have been altered since
    shares: tuple[NodeAllocation, ...]
    backfilled: bool = False
    victims: tuple[RunId, ...] = ()  # to be preempted; the job starts once they have left
    series: bool = False  # Nothing else needs the room soon, so further members may follow in it.

    def claim(self, due_at: float, exclusive: bool) -> Preemption:
        """The row that holds this placement's room until its victims have left."""
        member = self.job, self.task, self.member
        return Preemption(*member, self.shape, self.shares, self.victims, due_at, exclusive)


class Proposal(Message, frozen=True, tag="Proposal"):
    """The server starts what is still possible and names `id` in its LogEvent."""

    id: str
    placements: list[Placement]
    recalls: list[RunId] = []  # the first runs of the series that are in another job's way


class PendingReasons(Message, frozen=True, tag="Outlook"):
    """Why eligible jobs wait. The server keeps this in memory only, so it costs no write.

    It is also the scheduler's heartbeat, and may be empty.
    """

    by_shape: dict[str, Reason] = {}
    by_job: dict[int, Reason | None] = {}  # overrides by_shape; None withdraws an override
    complete: bool = False  # replaces all that was said before; otherwise it updates it
    leaving: bool = False  # pbs_sched is stopping
    capabilities: tuple[str, ...] = ()  # sent only with `complete`; see capabilities.py


class SchedulerQuery(Record, frozen=True):
    ticket: str  # The reply repeats this id.
    question: SchedulerQuestion
    user: str
    sees_all: bool  # whether that user may see other people's jobs


class SchedulerReply(Message, frozen=True, tag="Finding"):
    ticket: str
    result: SchedulerAnswer | Refusal


SchedulerMessage = Proposal | PendingReasons | SchedulerReply
