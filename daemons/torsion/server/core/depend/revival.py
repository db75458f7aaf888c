"""Notes which members a broken dependency ends, and decides when a rerun may bring them back."""

from collections.abc import Sequence

from msgspec.structs import replace

from torsion.model.job.dependency import Dependency
from torsion.model.job.job import Job
from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.task import Task
from torsion.server.core.depend import dependency_pages
from torsion.server.core.depend.dependency_rules import event_of


def with_abandoned(job: Job, members: Ranges | None) -> Job:
    """Marks the members that are about to be deleted. None stands for all that have not started."""

    def marked(task: Task) -> Task:
        gone = task.idle if members is None else task.idle & members
        # A job that was never submitted must not start just because it is revived.
        held = gone if job.configuring else (task.held - task.gated) & gone
        return replace(
            task, abandoned=task.abandoned | gone, abandoned_held=task.abandoned_held | held
        )

    return replace(job, tasks=tuple(map(marked, job.tasks)))


def without_abandoned(job: Job) -> Job:
    """For a job that someone has deleted, and so does not want back."""
    if not any(task.abandoned for task in job.tasks):
        return job
    tasks = (replace(task, abandoned=EMPTY, abandoned_held=EMPTY) for task in job.tasks)
    return replace(job, tasks=tuple(tasks))


def revivable(job: Job, dependencies: Sequence[Dependency]) -> dict[int, Ranges]:
    """Returns, by task id, the abandoned members for which all of these may still hold."""
    if dependency_pages.fatal(job, dependencies):
        return {}
    lost = EMPTY
    for each in dependencies:
        lost |= each.detail.lost
    return {task.id: members for task in job.tasks if (members := task.abandoned - lost)}


def obstacle(job: Job, dependencies: Sequence[Dependency]) -> Dependency | None:
    """Returns a dependency that keeps abandoned members from being revived."""
    by_member = (each for each in dependencies if each.detail.lost & job.tasks[0].abandoned)
    return dependency_pages.fatal(job, dependencies) or next(by_member, None)


def next_command(dependency: Dependency, parent: Job) -> str:
    """Returns the command to run about a broken dependency, or nothing if none can help."""
    if event_of(dependency.kind) == "notok":
        return ""  # The parent succeeded.
    cancelled = any(task.deleted - task.abandoned for task in parent.tasks)
    if cancelled and not parent.stop_is_failure:
        return f"job requeue {parent.number}"
    if cancelled or any(task.failed for task in parent.tasks):
        return f"qrerun --failed {parent.number}"
    # It was abandoned too, so the failure is further up.
    return f"torsion why {parent.number}" if any(task.abandoned for task in parent.tasks) else ""
