"""Adds up what runs take of max_run and its relatives, so that the server can check a start.

The scheduler keeps to these limits by itself. But it proposes again if the server is slow to
answer, and two proposals that are each within a limit may be over it together.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from torsion.model.job.job import Job
from torsion.model.job.run import Run
from torsion.model.job.task import Task
from torsion.model.resources.placement import NodeAllocation
from torsion.model.sharing.consumer import Consumer
from torsion.model.sharing.limits import Limit
from torsion.model.sharing.policy import SharingPolicy, limits_on

_Key = tuple[Limit, str]  # a limit, and the name of its holder
_Draws = list[tuple[_Key, int]]
_MAX_SHAPES = 50_000


class RunningTotals:
    """It holds for one policy."""

    def __init__(self, policy: SharingPolicy, runs: Iterable[tuple[Job, Run]]) -> None:
        self.policy = policy
        self.refused = False  # whether `has_room` has said no
        self._totals = Counter[_Key]()
        self._by_run: dict[str, _Draws] = {}
        self._by_shape: dict[object, _Draws] = {}
        for job, run in runs:
            self.add(job, run)

    def add(self, job: Job, run: Run) -> None:
        """A command from clusrun takes no slot, and counts against no limit."""
        if run.slots:
            gpus = sum(len(part.gpus) for part in run.parts)
            draws = self._draws(job, job.task(run.id.task), len(run.parts), run.slots, gpus)
            self._by_run[run.key] = draws
            for key, count in draws:
                self._totals[key] += count

    def remove(self, run: Run) -> None:
        for key, count in self._by_run.pop(run.key, ()):
            if left := self._totals.pop(key) - count:
                self._totals[key] = left

    def has_room(self, job: Job, task: Task, shares: Sequence[NodeAllocation]) -> bool:
        slots, gpus = sum(each.slots for each in shares), sum(each.gpus for each in shares)
        draws = self._draws(job, task, len(shares), slots, gpus)
        fits = all(self._totals[key] + count <= key[0].most for key, count in draws)
        self.refused |= not fits
        return fits

    def _draws(self, job: Job, task: Task, hosts: int, slots: int, gpus: int) -> _Draws:
        # The shapes that an earlier release stored leave the project out.
        shape = job.shape, task.spec.shape, job.spec.project, hosts, slots, gpus
        if shape not in self._by_shape:
            if len(self._by_shape) >= _MAX_SHAPES:
                self._by_shape.clear()
            job = job.for_task(task)
            request = self.policy.site.bind(job.request.on_hosts(hosts, slots, gpus))
            limits = limits_on(self.policy.run_rules, Consumer.of(job))
            self._by_shape[shape] = [
                (key, count) for key in limits if (count := key[0].drawn(request, hosts))
            ]
        return self._by_shape[shape]
