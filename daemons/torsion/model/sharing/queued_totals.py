"""Adds up unfinished jobs against max_queued and queued_jobs_threshold, and their `_res` forms."""

from collections import Counter
from collections.abc import Iterable, Sequence

from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.model.job.task import Task
from torsion.model.sharing.consumer import Consumer
from torsion.model.sharing.limits import Limit
from torsion.model.sharing.policy import SharingPolicy, limits_on

_Key = tuple[Limit, str]  # a limit, and the name of its holder
_MAX_SHAPES = 50_000


class QueuedTotals:
    """It holds for one set of rules. Each member of an array counts as a job, as in OpenPBS."""

    def __init__(self, policy: SharingPolicy, jobs: Iterable[tuple[Job, int]]) -> None:
        """Each job comes with the number of jobs that it stands for."""
        self._rules = policy.queued_rules, policy.waiting_rules
        self._site = policy.site
        self._totals = Counter[_Key]()
        # By shape: each limit, what one member draws, and whether it does so while it runs.
        self._draws: dict[str, list[tuple[_Key, int, bool]]] = {}
        for job, count in jobs:
            self.add(job, count)

    def holds_for(self, policy: SharingPolicy) -> bool:
        rules = policy.queued_rules, policy.waiting_rules
        same, self._rules = rules == self._rules, rules  # The next test then compares identities.
        self._site = policy.site
        return same

    def replace_job(self, old: Job | None, new: Job | None) -> None:
        self._count(self._changes(old, new), 1)

    def add(self, job: Job, count: int) -> None:
        self._count(self._changes(None, job), count)

    def _count(self, changes: Counter[_Key], times: int) -> None:
        for key, change in changes.items():
            if total := self._totals.pop(key, 0) + change * times:
                self._totals[key] = total

    def require_room(self, old: Job | None, new: Job) -> None:
        """Raises Refused if the change takes more of a limit than is left."""
        for (limit, name), more in self._changes(old, new).items():
            present, most = self._totals[limit, name], limit.shown(limit.most)
            if more <= 0 or present + more <= limit.most:
                continue
            allows = f"{limit.attribute} ({limit.owner}) allows {limit.holder(name)} {most}"
            allows += f" {limit.unit}, and this asks for {limit.shown(more)}"
            if more > limit.most:
                raise Refused(Code.EXCEEDS_LIMITS, f"{allows}; ask for less at once")
            code = Code.USER_QUEUE_FULL if limit.per == "user" else Code.QUEUE_FULL
            detail = f"{allows} besides the {limit.shown(present)} that it has"
            raise Refused(code, f"{detail}; try again when some jobs have finished")

    def _changes(self, old: Job | None, new: Job | None) -> Counter[_Key]:
        removed: Sequence[Task] = old.tasks if old else ()
        added: Sequence[Task] = new.tasks if new else ()
        if old and new and old.shape == new.shape and len(removed) == len(added):
            changed = [pair for pair in zip(removed, added, strict=True) if pair[0] is not pair[1]]
            removed, added = [pair[0] for pair in changed], [pair[1] for pair in changed]
        changes = Counter[_Key]()
        for job, tasks, sign in ((old, removed, -1), (new, added, 1)):
            for task in tasks if job and not job.from_clusrun else ():
                if job and (unfinished := task.unfinished):
                    for key, count, while_running in self._draws_of(job, task):
                        members = unfinished if while_running else unfinished - task.running
                        changes[key] += sign * count * members
        return changes

    def _draws_of(self, job: Job, task: Task) -> list[tuple[_Key, int, bool]]:
        # The shapes that an earlier release stored leave the project out.
        shape = f"{job.shape} {task.spec.shape} {job.spec.project}"
        if shape not in self._draws:
            if len(self._draws) >= _MAX_SHAPES:
                self._draws.clear()
            job = job.for_task(task)
            self._draws[shape] = [
                (key, key[0].drawn(self._site.bind(job.request)), while_running)
                for rules, while_running in zip(self._rules, (True, False), strict=True)
                for key in limits_on(rules, Consumer.of(job))
            ]
        return self._draws[shape]
