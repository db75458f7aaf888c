"""Jobs that are alike share their equal parts in memory, which halves what each takes."""

from typing import Any

from msgspec.structs import astuple

from torsion.model.jobs import Job
from torsion.model.record import Record


class Likenesses:
    """Holds the latest job of each shape, and so of one user, queue and request."""

    def __init__(self) -> None:
        self._latest: dict[str, Job] = {}
        self._shapes: dict[int, str] = {}

    def shared(self, job: Job) -> Job:
        """An equal job."""
        self.forget(job.number)
        if model := self._latest.get(job.shape):
            del self._shapes[model.number]
            job = _reusing(job, model)
        self._latest[job.shape], self._shapes[job.number] = job, job.shape
        return job

    def forget(self, number: int) -> None:
        if number in self._shapes:
            del self._latest[self._shapes.pop(number)]


def _reusing(new: Any, old: Any) -> Any:
    if isinstance(new, Record) and type(old) is type(new):
        pairs = zip(astuple(new), astuple(old), strict=True)
        return type(new)(
            *[theirs if ours == theirs else _reusing(ours, theirs) for ours, theirs in pairs]
        )
    if type(new) is type(old) is tuple and len(new) == len(old) == 1:
        return (_reusing(new[0], old[0]),)
    return new
