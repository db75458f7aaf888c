"""Records from releases that kept some of their state only in the displayed reason.

They are given that state as they are read, so that no decision need look at a reason.
"""

from msgspec.structs import replace

from torsion.model.job.job import Job, Restored, Task
from torsion.model.job.run import Obit

_RESTORED = {
    "restored": Restored.UNSEEN,
    "restored_but_running": Restored.RUNNING,
    "restored_but_ran": Restored.RAN,
}
_SERVER_HOLDS = {
    "restored": "o",
    **dict.fromkeys(("restored_but_running", "restored_but_ran", "unfit", "restless"), "u"),
}
_FAILURES = ("first_failure", "job_over_time")
_TASK_FAULTS = ("directory_unusable", "output_unopenable", "input_unopenable", "cannot_execute")


def upgraded_job(job: Job) -> Job:
    """The same object, unless it lacks something."""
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
    return job


def _lacks_skipped(task: Task) -> bool:
    said = task.reason is not None and task.reason.kind == "task_skipped"
    return said and bool(task.deleted) and not task.skipped


def upgraded_ending(ending: Obit) -> Obit:
    """As a node reported it."""
    if ending.reason and ending.reason.kind in _TASK_FAULTS:
        return replace(ending, task_at_fault=True)
    return ending
