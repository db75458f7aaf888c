"""Holds the single members of an array that wait for their counterparts, for `depend=aftercorr`.

Such a member is among its task's held ones, so the scheduler needs to know nothing of this. It is
also in `Task.gated`, unless `qhold -t` holds it too.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from torsion.model.job.dependency import Dependency
from torsion.model.job.job import Job
from torsion.model.job.ranges import EMPTY
from torsion.model.job.states import MemberEvent, move_members


def without_gates(job: Job) -> Job:
    if not job.array or not (task := job.tasks[0]).gated:
        return job
    return replace(job, tasks=(move_members(task, MemberEvent.RELEASE, task.gated, gated=EMPTY),))


def with_gates(job: Job, dependencies: Iterable[Dependency]) -> Job:
    """Returns the job with just those members gated that these dependencies keep back."""
    if not job.array:
        return job
    job, unmet = without_gates(job), EMPTY
    for each in dependencies:
        if each.rare:
            unmet |= each.rare.pending | each.rare.lost
    if not (gated := job.tasks[0].waiting & unmet):
        return job
    return replace(job, tasks=(move_members(job.tasks[0], MemberEvent.HOLD, gated, gated=gated),))
