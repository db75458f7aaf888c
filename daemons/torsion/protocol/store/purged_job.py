"""The fields of a stored job that a purge needs. They decode much faster than the whole job."""

from torsion.model.job.dependency import Dependency
from torsion.model.job.spec import TaskSpec
from torsion.model.record import Record


class _Owner(Record, frozen=True):
    user: str


class _Spec(Record, frozen=True):
    account: str = ""


class _Task(Record, frozen=True):
    spec: TaskSpec


class PurgedJob(Record, frozen=True):
    """Each field has the name and the default that it has in `Job`."""

    number: int
    owner: _Owner
    spec: _Spec
    tasks: tuple[_Task, ...]
    environment: str
    dependencies: tuple[Dependency, ...] = ()
    ended_at: float = 0.0
