"""Checks and settles dependencies among one job's tasks. A name means every task that has it."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from torsion.model.errors import Code, Refused, did_you_mean, listed
from torsion.model.job.job import Job
from torsion.model.job.states import MemberEvent, move_members
from torsion.model.job.task import Task
from torsion.model.job.task_definition import MAX_TASK_DEPENDENCIES
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because


def require_valid(tasks: Sequence[Task]) -> None:
    count = sum(len(task.spec.depends_on) for task in tasks)
    if not count:
        return
    if count > MAX_TASK_DEPENDENCIES:
        detail = f"the tasks have {count} dependencies, and the limit is {MAX_TASK_DEPENDENCIES}"
        raise Refused(Code.BAD_DEPENDENCY, f"{detail}; give several tasks one name, and use that")
    names = {task.spec.name.casefold(): task.spec.name for task in tasks if task.spec.name}
    parents: dict[str, set[str]] = {}
    for task in tasks:
        for name in task.spec.depends_on:
            if name not in names:
                raise Refused(
                    Code.BAD_DEPENDENCY,
                    f"there is no task named '{name}' to depend on"
                    f"{did_you_mean(name, names.values())}; add that task first. "
                    f"The job's task names are: {listed(names.values())}",
                )
            parents.setdefault(task.spec.name.casefold(), set()).add(name)
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = [names[name] for name in reversed(error.args[1])]
        shown = " -> ".join(cycle if len(cycle) < 12 else [*cycle[:9], "...", cycle[-1]])
        detail = f"the tasks' dependencies form a cycle, {shown}, so none of them could ever start"
        raise Refused(Code.BAD_DEPENDENCY, detail) from None


def settled(job: Job, now: float) -> Job:
    """Frees the tasks whose dependencies have succeeded, and cancels those whose never will."""
    dependants: dict[str, list[int]] = {}
    for position, task in enumerate(job.tasks):
        for name in task.spec.depends_on if task.spec.depends_on and not task.over else ():
            dependants.setdefault(name, []).append(position)
    if not dependants:
        return job
    tasks, unmet, broken = list(job.tasks), set(), []
    for task in tasks:
        if not task.over or task.failed.spans or task.deleted.spans:
            unmet.add(task.spec.name.casefold())
            if task.over:
                broken.append(task)
    for cause in broken:
        for position in dependants.pop(cause.spec.name.casefold(), ()):
            if tasks[position].idle:
                tasks[position] = _skipped(tasks[position], cause, now)
                if tasks[position].over:
                    broken.append(tasks[position])
    for position, task in enumerate(tasks):
        blocked = not unmet.isdisjoint(task.spec.depends_on) and not task.over
        if blocked != task.blocked:
            tasks[position] = replace(task, blocked=blocked)
    return replace(job, tasks=tuple(tasks))


def _skipped(task: Task, cause: Task, now: float) -> Task:
    outcome = "failed" if cause.failed else "was canceled"
    return move_members(
        task,
        MemberEvent.CANCEL,
        task.idle,
        reason=because(
            ReasonKind.TASK_SKIPPED, name=cause.spec.name, task=cause.id, outcome=outcome
        ),
        skipped=True,
        ended_at=0.0 if task.running else now,
    )


def unmet_names(job: Job) -> dict[str, str]:
    """Returns the names of the tasks that have yet to end, keyed by their case-folded form."""
    return {task.spec.name.casefold(): task.spec.name for task in job.tasks if not task.over}
