"""An index of the live runs that have a series."""

from torsion.model.job.ids import RunId
from torsion.model.job.run import Run


class SeriesIndex:
    """A series passes from run to run, so each is listed under the id of its first."""

    def __init__(self) -> None:
        self.by_task: dict[tuple[int, int], dict[RunId, Run]] = {}  # by job and task
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def get(self, first: RunId) -> Run | None:
        runs = self.by_task.get((first.job, first.task))
        return runs.get(first) if runs else None

    def add(self, run: Run) -> None:
        runs = self.by_task.setdefault((run.id.job, run.id.task), {})
        self._count += run.first_id not in runs
        runs[run.first_id] = run

    def remove(self, run: Run) -> None:
        task = run.id.job, run.id.task
        del self.by_task[task][run.first_id]
        self._count -= 1
        if not self.by_task[task]:
            del self.by_task[task]
