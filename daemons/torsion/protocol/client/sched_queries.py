"""Questions that the server passes on to pbs_sched, and their answers."""

from enum import StrEnum

from msgspec import field

from torsion.model.reasons import Reason
from torsion.model.record import Message, Record

MAX_RANKED_JOBS = 1000


class Certainty(StrEnum):
    """Every estimate assumes that jobs use their whole walltime and that no job overtakes."""

    BOOKED = "booked"  # the job has a backfill reservation
    FORECAST = "forecast"  # when it starts if all jobs ahead of it go first
    AT_LEAST = "at_least"  # too far back to work out; it will be no sooner
    OPEN_ENDED = "open_ended"  # it waits for a job with no walltime, so there is no time


class Estimate(Record, frozen=True):
    certainty: Certainty
    start_at: float = 0.0


class Explain(Message, frozen=True, tag="Explain"):
    """Returns Explanation."""

    job: int


class NodeReason(Record, frozen=True):
    """Why some nodes cannot take the job now, or that they can."""

    reason: Reason
    count: int
    nodes: tuple[str, ...]  # the first few


class ShareOfUse(Record, frozen=True):
    kind: str  # user, group or account
    name: str
    percent: float
    target: float
    points: float


class Explanation(Message, frozen=True, tag="Explanation"):
    """Why a job waits. For an array, it is about the next member."""

    job: int
    place: int = 0  # from 1; 0 if the job may not start, and then the rest is empty
    line: int = 0  # how many jobs may start
    reason: Reason | None = None
    points: dict[str, float] = {}  # the parts of its priority, other than fair share
    shares: tuple[ShareOfUse, ...] = ()
    estimate: Estimate | None = None
    node_reasons: tuple[NodeReason, ...] = field(default=(), name="verdicts")

    @property
    def priority(self) -> float:
        return sum(self.points.values()) + sum(share.points for share in self.shares)


class Rank(Message, frozen=True, tag="Rank"):
    """Returns Ranking."""

    jobs: tuple[int, ...]  # at most MAX_RANKED_JOBS
    at: float = 0.0  # to compare the answers to several questions, give each the same time
    estimates: bool = False


class QueuePosition(Record, frozen=True):
    priority: float
    blocked: bool = False  # by a limit
    start_at: float = 0.0  # the estimate, if one was asked for and there is one


class Ranking(Message, frozen=True, tag="Ranking"):
    # Only the jobs that may start have a position.
    positions: dict[int, QueuePosition] = field(default={}, name="standings")


SchedulerQuestion = Explain | Rank
SchedulerAnswer = Explanation | Ranking
