"""A job's conditions on other jobs, from `-W depend`."""

from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.record import Record

CORRESPONDING = "aftercorr"
SINGLETON = "singleton"  # its `job` is the one that it waits for at present, or 0 once it is met


class DependencyDetail(Record, frozen=True):
    """What only a few dependencies have."""

    delay: int = 0  # seconds after the parent's start, from `after:JOB+SECONDS`
    due_at: float = 0.0  # when that delay ends, once it has begun
    # For aftercorr, the job's own members whose counterpart has yet to end, or did not succeed.
    pending: Ranges = EMPTY
    lost: Ranges = EMPTY


NO_DETAIL = DependencyDetail()


class Dependency(Record, frozen=True, array_like=True):
    """A condition on another job. `before...` requests become `after...` on the job they name."""

    kind: str  # as typed: afterok, afteranyarray, ...
    job: int
    member: int | None = None
    count: int | None = None  # how many of an array's members; None for all
    array: bool = False
    met: bool = False
    broken: bool = False  # it cannot be met unless the job that it names runs again
    rare: DependencyDetail | None = None  # None takes less room than an empty record

    @property
    def detail(self) -> DependencyDetail:
        return self.rare or NO_DETAIL

    @property
    def holds_job(self) -> bool:
        """Whether it keeps all of its job from starting. An aftercorr holds single members."""
        return not self.met and self.kind != CORRESPONDING


class DependencyPage(Record, frozen=True):
    """One page of a job's dependencies, if it has too many to rewrite them all at each change."""

    job: int
    page: int
    dependencies: tuple[Dependency, ...]

    @property
    def key(self) -> str:
        return f"{self.job}.{self.page}"


DEPENDENCIES_PER_PAGE = 32
# The kind of the one dependency that a job with pages has in its own row. It is met when all of
# theirs are. It names no job, so a release that knows no pages keeps the job held.
PAGED = "paged"
