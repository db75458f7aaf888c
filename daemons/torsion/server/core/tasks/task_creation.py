"""Handles `job new`, `job add` and `job submit`, which make a job of tasks."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.model.job.spec import MAX_DEPENDENCIES, Identity, JobSpec
from torsion.model.job.task import Task
from torsion.model.job.task_definition import MAX_BATCH, MAX_TASK_SIZES, MAX_TASKS, TaskDefinition
from torsion.protocol.client.task_requests import AddTasks, CreateJob, CreateJobs, SubmitJob
from torsion.protocol.client.task_views import JobAccepted
from torsion.server.core.access import Requestor, find_job
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.state import ServerState
from torsion.server.core.submit import admission, quota, submission, validation
from torsion.server.core.tasks import task_dependencies
from torsion.server.core.tasks.task_validation import TaskMaker


def create(state: ServerState, requestor: Requestor, request: CreateJob) -> JobAccepted:
    owner = submission.owner_of(state, requestor, None)
    spec = validation.checked_spec(state, request.spec, owner, composed=True)
    return _create(state, requestor, owner, spec, request)


def _create(
    state: ServerState, requestor: Requestor, owner: Identity, spec: JobSpec, request: CreateJob
) -> JobAccepted:
    queue = submission.queue_of(state, request.queue)
    job = submission.new_job(state, requestor, owner, spec, request.environment, request.hold)
    job = _with_tasks(state, replace(job, composed=True), request.tasks)
    if request.submit:
        _require_a_task(job)
    job = replace(job, configuring=not request.submit)
    job, warnings = submission.enter(state, requestor, job, queue, request.depend)
    blobs = submission.variables_blob(job, request.environment)
    quota.charge(state, job.number, blobs, new_tasks=bool(request.tasks))
    return JobAccepted(job.number, tuple(task.id for task in job.tasks), warnings)


def create_all(state: ServerState, requestor: Requestor, request: CreateJobs) -> JobAccepted:
    if not request.batch:
        raise Refused(Code.INVALID_REQUEST, "the batch has no job")
    for count, what, most in (
        (len(request.batch), "jobs", MAX_BATCH),
        (sum(len(each.tasks) for each in request.batch), "tasks", MAX_TASKS),
        (request.depend.count(":"), "dependencies", MAX_DEPENDENCIES),
    ):
        if count > most:
            detail = f"the batch has {count} {what}, and the limit is {most}; send several"
            raise Refused(Code.EXCEEDS_LIMITS, detail)
    accepted: list[JobAccepted] = []
    owner = submission.owner_of(state, requestor, None)
    try:
        for asked, alike in groupby(request.batch, attrgetter("spec")):
            spec = validation.checked_spec(state, asked, owner, composed=True)
            for each in alike:
                accepted.append(_create(state, requestor, owner, spec, each))
    except Refused as refusal:
        detail = f"job {len(accepted) + 1} of these: {refusal.detail}"
        field = f"jobs.{len(accepted)}.{refusal.field}".removesuffix(".")
        raise Refused(refusal.code, detail, field) from None
    return replace(accepted[0], rest=tuple(accepted[1:]))


def add_tasks(state: ServerState, requestor: Requestor, request: AddTasks) -> JobAccepted:
    job = find_job(state, requestor, request.job)
    _require_author(state, requestor, job, "add tasks to")
    if job.ended or job.stopped:
        how = "has ended" if job.ended else "is being stopped"
        raise Refused(Code.BAD_STATE, f"job {job.number} {how}; requeue it, or make a new one")
    if not request.tasks:
        raise Refused(Code.INVALID_REQUEST, "there is no task to add")
    before, queue = len(job.tasks), state.queues[job.queue]
    job = _with_tasks(state, admission.with_account(state, job), request.tasks)
    added = job.tasks[before:]
    admission.require_room(state, job, queue, sum(task.unfinished for task in added) - (not before))
    admission.require_fit(state, job, queue, added)
    ids = f"{added[0].id}-{added[-1].id}" if len(added) > 1 else added[0].id
    job_records.trace(state, job, f"Task {ids} added at request of {requestor}")
    skipped = next(filter(None, (task.reason for task in added)), None)
    transitions.save(state, job)
    quota.charge(state, job.number, {}, new_tasks=True)
    return JobAccepted(
        job.number, tuple(t.id for t in added), (sentence(skipped),) if skipped else ()
    )


def submit(state: ServerState, requestor: Requestor, job: Job, request: SubmitJob) -> None:
    _require_author(state, requestor, job, "submit")
    if not job.configuring:
        advice = "requeue it to run its failed tasks again" if job.ended else "it needs no more"
        raise Refused(Code.BAD_STATE, f"job {job.number} is not Configuring; {advice}")
    _require_a_task(job)
    admission.require_room(state, job, state.queues[job.queue], 0)
    job_records.trace(state, job, f"Job submitted at request of {requestor}")
    transitions.save(state, replace(job, configuring=False, queued_at=state.now))


def _require_author(state: ServerState, requestor: Requestor, job: Job, action: str) -> None:
    """Not even a manager may choose what runs as another user."""
    if not requestor.owns(job):
        raise Refused(Code.UNAUTHORIZED, f"only {job.owner.user} may {action} job {job.number}")
    submission.owner_of(state, requestor, None)
    if not job.composed or job.from_clusrun:
        origin = "clusrun" if job.composed else "qsub"
        detail = f"job {job.number} came from {origin}; only one from `job new` takes that"
        raise Refused(Code.INVALID_REQUEST, detail)


def _require_a_task(job: Job) -> None:
    if all(task.over for task in job.tasks):
        raise Refused(Code.INVALID_REQUEST, "the job has no task to run; add one first")


def _with_tasks(state: ServerState, job: Job, definitions: Sequence[TaskDefinition]) -> Job:
    if (count := len(job.tasks) + len(definitions)) > MAX_TASKS:
        detail = f"the job would have {count} tasks, and the limit is {MAX_TASKS}"
        raise Refused(Code.EXCEEDS_LIMITS, f"{detail}; a sweep counts as one")
    maker, tasks, first = TaskMaker(state, job), list(job.tasks), len(job.members) + 1
    for position, definition in enumerate(definitions, 1):
        try:
            spec = maker.spec_of(definition, first)
        except Refused as refusal:
            which = f"task {position} of these: " if len(definitions) > 1 else ""
            field = f"tasks.{position - 1}.{refusal.field}".removesuffix(".")
            raise Refused(refusal.code, which + refusal.detail, field) from None
        tasks.append(Task(spec, len(tasks) + 1, waiting=spec.members))
        first = spec.members.last + 1
    if len({task.spec.shape for task in tasks}) > MAX_TASK_SIZES:
        detail = f"a job's tasks may ask for {MAX_TASK_SIZES} different cores, times or resources"
        raise Refused(Code.EXCEEDS_LIMITS, f"{detail}; round some of them to the same")
    task_dependencies.require_valid(tasks)
    job = quota.with_weight_of(definitions, replace(job, tasks=tuple(tasks)))
    return task_dependencies.settled(job, state.now)
