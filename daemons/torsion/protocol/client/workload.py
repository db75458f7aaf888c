"""The figures of each user's unfinished work and of waiting times, for the metrics."""

from torsion.model.job.job import JobState
from torsion.model.record import Message, Record

# These are the upper ends of all but the last bucket of `Waits`.
WAIT_BOUNDS_SECONDS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)


class ListWorkload(Message, frozen=True, tag="ListWorkload"):
    """Returns WorkloadPage."""

    cursor: int = 0


class UserWork(Record, frozen=True):
    """What one user has in one queue. An array counts once for each member."""

    queue: str
    user: str  # empty for all those whose jobs the caller may not see
    states: dict[JobState, int] = {}
    slots: int = 0  # This and `gpus` are in use.
    gpus: int = 0
    longest_wait: float = 0.0  # of a job that may start, and has not yet


class Waits(Record, frozen=True):
    """How long a queue's jobs waited for their first start, since the server began."""

    counts: tuple[int, ...] = (0,) * (len(WAIT_BOUNDS_SECONDS) + 1)  # by bucket
    seconds: float = 0.0


class WorkloadPage(Message, frozen=True, tag="WorkloadPage"):
    """A user may be on several pages, whose figures add up."""

    work: list[UserWork] = []
    waits: dict[str, Waits] = {}  # by queue, and only on the last page
    cursor: int | None = None
