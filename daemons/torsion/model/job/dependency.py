"""A job's conditions on other jobs, from `-W depend`."""

from torsion.model.record import Record


class Dependency(Record, frozen=True, array_like=True):
    """A condition on another job. `before...` requests become `after...` on the job they name."""

    kind: str  # as typed: afterok, afteranyarray, ...
    job: int
    member: int | None = None
    count: int | None = None  # how many of an array's members; None for all
    array: bool = False
    met: bool = False
    broken: bool = False  # it cannot be met unless the job that it names runs again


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
