"""Upgrades records from releases that kept some state only in the displayed reason.

Such records are given that state as they are read, so that no handler has to look at a reason.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from torsion.model.job.holds import Restored
from torsion.model.job.job import Job
from torsion.model.job.run import Obit
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind

_RESTORED: dict[str, Restored] = {
    ReasonKind.RESTORED: Restored.UNSEEN,
    ReasonKind.RESTORED_BUT_RUNNING: Restored.RUNNING,
    ReasonKind.RESTORED_BUT_RAN: Restored.RAN,
}
_SERVER_HOLDS: dict[str, str] = {
    ReasonKind.RESTORED: "o",
    **dict.fromkeys(
        (
            ReasonKind.RESTORED_BUT_RUNNING,
            ReasonKind.RESTORED_BUT_RAN,
            ReasonKind.CANNOT_START,
            ReasonKind.TOO_MANY_ATTEMPTS,
        ),
        "u",
    ),
}
_FAILURES = (ReasonKind.FIRST_FAILURE, ReasonKind.JOB_OVER_TIME)
_TASK_FAULTS = (
    ReasonKind.DIRECTORY_UNUSABLE,
    ReasonKind.OUTPUT_UNOPENABLE,
    ReasonKind.INPUT_UNOPENABLE,
    ReasonKind.CANNOT_EXECUTE,
)


def upgraded_job(job: Job) -> Job:
    """Returns the same object if it needs no upgrade."""
    if job.holds and job.reason and not job.server_hold:
        kind = job.reason.kind
        if (hold := _SERVER_HOLDS.get(kind)) and hold in job.holds:
            job = replace(job, server_hold=hold)
        if not job.restored and kind in _RESTORED:
            job = replace(job, restored=_RESTORED[kind])
    if job.stopped and not job.stop_is_failure and job.stopped.kind in _FAILURES:
        job = replace(job, stop_is_failure=True)
    if job.composed and any(map(_lacks_skipped, job.tasks)):
        tasks = (replace(t, skipped=True) if _lacks_skipped(t) else t for t in job.tasks)
        job = replace(job, tasks=tuple(tasks))
    if _lacks_abandoned(job):
        job = replace(job, tasks=tuple(map(_with_abandoned, job.tasks)))
    return job


def _lacks_abandoned(job: Job) -> bool:
    said = job.stopped is not None and job.stopped.kind == ReasonKind.DEPENDENCY_BROKEN
    return said and not any(task.abandoned for task in job.tasks)


def _with_abandoned(task: Task) -> Task:
    """Such a row does not say which members qdel had ended before, so they count too."""
    broken = task.reason is not None and task.reason.kind == ReasonKind.DEPENDENCY_BROKEN
    return replace(task, abandoned=task.never_run) if broken else task


def upgraded_jobs(jobs: Mapping[int, Job]) -> dict[int, Job]:
    return {number: upgraded_job(job) for number, job in jobs.items()}


def _lacks_skipped(task: Task) -> bool:
    said = task.reason is not None and task.reason.kind == ReasonKind.TASK_SKIPPED
    return said and bool(task.deleted) and not task.skipped


def upgraded_obit(obit: Obit) -> Obit:
    """An older pbs_mom does not set `task_at_fault`, so it is derived from the reason."""
    if obit.reason and obit.reason.kind in _TASK_FAULTS:
        return replace(obit, task_at_fault=True)
    return obit
