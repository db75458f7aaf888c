"""Summarises a job and its tasks from the job's row alone."""

from collections.abc import Iterable

from torsion.model.job.job import Job, JobState
from torsion.model.job.ranges import Ranges
from torsion.model.job.task import Task
from torsion.protocol.client.task_views import JobKind, JobView, MemberCounts, Phase, Status

STATUS_OF = {
    JobState.QUEUED: Status.QUEUED,
    JobState.HELD: Status.HELD,
    JobState.WAITING: Status.WAITING,
    JobState.RUNNING: Status.RUNNING,
    JobState.SUSPENDED: Status.SUSPENDED,
    JobState.EXITING: Status.EXITING,
}


def counts_of(tasks: Iterable[Task]) -> MemberCounts:
    queued = running = finished = failed = canceled = 0
    for task in tasks:
        queued += len(task.waiting) + len(task.held)
        running += task.running
        finished += len(task.succeeded)
        failed += len(task.failed)
        canceled += len(task.deleted)
    return MemberCounts(queued, running, finished, failed, canceled)


def shown_as_held(task: Task) -> Ranges:
    """As in qstat, the members that an array's limit keeps back count as held."""
    array = task.spec.array
    return task.idle if array and 0 < array.limit <= task.running else task.held


def waiting_phase(job: Job) -> Phase:
    return Phase.CONFIGURING if job.configuring else Phase.QUEUED


def waiting_status(job: Job) -> Status:
    return Status.CONFIGURING if job.configuring else STATUS_OF[job.waiting_state]


def task_phase(job: Job, task: Task) -> Phase:
    if task.over:
        return Phase.FAILED if task.failed else Phase.CANCELED if task.deleted else Phase.FINISHED
    under_way = task.running or (job.started_at and (task.succeeded or task.failed))
    return Phase.RUNNING if under_way else waiting_phase(job)


def job_phase(job: Job) -> Phase:
    if not job.ended:
        under_way = job.running or (job.started_at and job.has_members)
        return Phase.RUNNING if under_way else waiting_phase(job)
    cut_short = not job.tasks or any(task.deleted for task in job.tasks)
    if job.stopped and cut_short:
        return Phase.FAILED if job.stop_is_failure else Phase.CANCELED
    if any(task.failed for task in job.tasks):
        return Phase.FAILED
    return Phase.CANCELED if cut_short else Phase.FINISHED


def kind_of(job: Job) -> JobKind:
    if job.composed:
        return JobKind.COMMAND if job.from_clusrun else JobKind.TASKS
    return JobKind.ARRAY if job.array else JobKind.SCRIPT


def job_view_of(job: Job) -> JobView:
    """Until the job has ended, the server must add its cores, status and reason to this view."""
    spec = job.spec
    last_run = job.tasks[0].result if job.ended and not job.has_members else None
    return JobView(
        number=job.number,
        kind=kind_of(job),
        name=spec.name,
        owner=job.owner.user,
        owner_uid=job.owner.uid,
        queue=job.queue,
        phase=job_phase(job),
        counts=counts_of(job.tasks),
        tasks=len(job.tasks),
        created_at=job.created_at,
        submitted_at=0.0 if job.configuring else job.queued_at,
        started_at=last_run.started_at if last_run else job.started_at,
        ended_at=job.ended_at,
        project=spec.project,
        account=spec.account,
        priority=spec.priority,
        holds="" if job.ended else job.holds,
        max_cores=spec.max_cores,
        exit_status=job.exit_status,
        reason=job.reason,
    )


def has_begun(job: Job) -> bool:
    for task in job.tasks:  # noqa: SIM110 (a generator would double the cost of a line of qstat)
        if task.running or task.succeeded.spans or task.failed.spans:
            return True
    return False
