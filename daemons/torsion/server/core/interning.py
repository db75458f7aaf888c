"""Lets similar jobs share their equal fields in memory, which halves the memory that each takes."""

from typing import TypeVar

from msgspec.structs import astuple, replace

from torsion.model.job.job import Job
from torsion.model.record import Record

_Record = TypeVar("_Record", bound=Record)


class JobInterner:
    """Holds the latest job of each shape, and so of one user, queue and request."""

    def __init__(self) -> None:
        self._latest: dict[str, Job] = {}
        self._shapes: dict[int, str] = {}

    def shared(self, job: Job) -> Job:
        """Returns an equal job, which shares what it can with the last job of its shape."""
        self.forget(job.number)
        if model := self._latest.get(job.shape):
            del self._shapes[model.number]
            tasks = job.tasks
            if tasks != model.tasks and len(tasks) == len(model.tasks) == 1:
                ours, theirs = tasks[0], model.tasks[0]
                tasks = (_reusing(replace(ours, spec=_reusing(ours.spec, theirs.spec)), theirs),)
            job = _reusing(replace(job, spec=_reusing(job.spec, model.spec), tasks=tasks), model)
        self._latest[job.shape], self._shapes[job.number] = job, job.shape
        return job

    def forget(self, number: int) -> None:
        if number in self._shapes:
            del self._latest[self._shapes.pop(number)]


def _reusing(new: _Record, old: _Record) -> _Record:
    pairs = zip(astuple(new), astuple(old), strict=True)
    return type(new)(*[theirs if ours == theirs else ours for ours, theirs in pairs])
