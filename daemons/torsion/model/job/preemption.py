"""What is stored about a preemption: the claim of the job that waits, and a mark on each victim."""

from enum import StrEnum

from torsion.model.job.ids import RunId
from torsion.model.record import Record
from torsion.model.resources.placement import NodeAllocation

# A victim that is still there this long after its grace time may never end, as on a hung disk.
STUCK_SECONDS = 60


class PreemptMode(StrEnum):
    REQUEUE = "requeue"
    SUSPEND = "suspend"
    CANCEL = "cancel"


class Preempted(Record, frozen=True):
    """Marks a run that has to make room for another job."""

    by: str  # that job's id
    queue: str  # and its queue
    mode: PreemptMode
    due_at: float  # the end of the grace time
    signal: int = 0
    suspended_at: float = 0.0  # From then on, its slots may be used by jobs that preempt it.
    by_operator: bool = False  # An operator had suspended it, so it does not resume by itself.


class Preemption(Record, frozen=True):
    """Holds room for one waiting member until its victims have left it."""

    job: int
    task: int
    member: int
    shape: str
    shares: tuple[NodeAllocation, ...]
    victims: tuple[RunId, ...]
    due_at: float  # when the last of their grace times ends
    exclusive: bool = False

    @property
    def key(self) -> str:
        return preemption_key(self.job, self.task, self.member)


def preemption_key(job: int, task: int, member: int) -> str:
    return f"{job}.{task}.{member}"
