"""An index of the unfinished jobs by owner and name, for `depend=singleton`."""

import sys
from bisect import bisect_left, bisect_right, insort

from torsion.model.job.job import Job
from torsion.protocol.store.job_table import JobTable

_Key = tuple[str, str]


class Namesakes:
    """It is made when a job first needs it, so that other clusters do not pay for it.

    It has only the rows. Packed jobs are searched for, since each would take more room here than
    in its pack, and the server would stop for seconds to enter a million.
    """

    def __init__(self, jobs: JobTable) -> None:
        self._jobs = jobs
        self._unfinished: dict[_Key, list[int]] = {}  # each list is sorted
        self._running: dict[_Key, list[int]] = {}
        for job in jobs.rows.values():
            self.replace_job(None, job)

    def replace_job(self, old: Job | None, new: Job | None) -> None:
        if new and not new.ended:
            insort(self._unfinished.setdefault(_key(new), []), new.number)
            if new.running:
                insort(self._running.setdefault(_key(new), []), new.number)
        if old and not old.ended:
            _remove(self._unfinished, old)
            if old.running:
                _remove(self._running, old)

    def ahead_of(self, job: Job) -> int:
        """Returns the nearest earlier job of its owner and name, else one that runs, else 0."""
        numbers = self._unfinished.get(_key(job), [])
        position = bisect_left(numbers, job.number)
        row = numbers[position - 1] if position else 0
        if ahead := next(self._jobs.packed_namesakes(job, row, job.number, backwards=True), row):
            return ahead
        return next((each for each in self._running.get(_key(job), ()) if each != job.number), 0)

    def behind(self, job: Job) -> int:
        """Returns the nearest later job of its owner and name, or 0."""
        numbers = self._unfinished.get(_key(job), [])
        position = bisect_right(numbers, job.number)
        row = numbers[position] if position < len(numbers) else 0
        packed = self._jobs.packed_namesakes(job, job.number, row or sys.maxsize, backwards=False)
        return next(packed, row)


def _key(job: Job) -> _Key:
    return job.owner.user, job.spec.name


def _remove(index: dict[_Key, list[int]], job: Job) -> None:
    numbers = index[_key(job)]
    del numbers[bisect_left(numbers, job.number)]
    if not numbers:
        del index[_key(job)]
