"""Lets similar jobs share their equal fields in memory, which halves the memory that each takes."""

from itertools import compress
from operator import is_not

from msgspec.structs import astuple, force_setattr

from torsion.model.job.job import Job
from torsion.model.record import Record


class JobInterner:
    """Holds the latest job of each shape, and so of one user, queue and request."""

    def __init__(self) -> None:
        self._latest: dict[str, Job] = {}
        self._shapes: dict[int, str] = {}

    def shared(self, job: Job) -> Job:
        """Returns the job, which now shares what it can with the last job of its shape."""
        self.forget(job.number)
        if model := self._latest.get(job.shape):
            del self._shapes[model.number]
            _share_fields(job, model)
            _share_fields(job.spec, model.spec)
            if job.tasks is not model.tasks and len(job.tasks) == len(model.tasks) == 1:
                _share_fields(job.tasks[0], model.tasks[0])
                _share_fields(job.tasks[0].spec, model.tasks[0].spec)
        self._latest[job.shape], self._shapes[job.number] = job, job.shape
        return job

    def forget(self, number: int) -> None:
        if number in self._shapes:
            del self._latest[self._shapes.pop(number)]


def _share_fields(record: Record, model: Record) -> None:
    """A field is only ever replaced by an equal one, so the record need not be copied."""
    ours, theirs = astuple(record), astuple(model)
    # Most fields have their default, and so are the same object already.
    for position in compress(range(len(ours)), map(is_not, ours, theirs)):
        if ours[position] == theirs[position]:
            force_setattr(record, record.__struct_fields__[position], theirs[position])
