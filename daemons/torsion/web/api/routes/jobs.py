"""The routes that list, create and control whole jobs."""

import time
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from msgspec import structs

from torsion.client import work
from torsion.client.forms import Cancellation, JobChanges, Move, NewJob, NewJobs, NewScript
from torsion.commands.framework.call import NoAnswer
from torsion.formats.explanations import estimate_text, node_reason_line
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.model.reason_kinds import ReasonKind
from torsion.protocol.client import task_views
from torsion.protocol.client.replies import Done, Trace
from torsion.protocol.client.requests import (
    AlterJob,
    AskScheduler,
    HoldJob,
    MoveJob,
    ReadTrace,
    ReleaseJob,
)
from torsion.protocol.client.sched_queries import Explain, Explanation
from torsion.protocol.client.task_requests import (
    BrowseJobs,
    Cancel,
    CreateJobs,
    ListSubtasks,
    Requeue,
    SubmitJob,
    ViewJob,
)
from torsion.protocol.client.task_views import JobKind
from torsion.web.api import scripts, to_responses
from torsion.web.api.directories import require_workdirs
from torsion.web.api.fields import field_of_batch, field_of_job, naming_fields
from torsion.web.api.routes.parameters import LARGEST_JOB, JobId, Limit, Since, States, Statuses
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_requests import creation_of, creations_of
from torsion.web.api.zones import READER_ZONE
from torsion.web.auth import Context, UserClient

_QUERIES_PER_PAGE = 10  # Each looks at thousands of jobs.
_TALLIES = (ReasonKind.TASKS_WITH_FAILURES, ReasonKind.ARRAY_WITH_FAILURES)
_SCHEDULER_PATIENCE_SECONDS = 2.0
_SOURCES: dict[str, Literal["scheduler", "node", "accounting"]] = {
    "L": "scheduler",
    "M": "node",
    "A": "accounting",
}
router = APIRouter(tags=["jobs"])


@router.get("/jobs")
def list_jobs(
    server: UserClient,
    state: States = (),
    status: Statuses = (),
    user: Annotated[tuple[str, ...], Query(description="Repeat it for several.")] = (),
    name: Annotated[str, Query(description="A part of it, in any letter case.")] = "",
    queue: str = "",
    project: str = "",
    since: Since = None,
    limit: Limit = 100,
    cursor: Annotated[int, Query(ge=0, le=LARGEST_JOB, description="Only lower ids.")] = 0,
) -> work.JobPage:
    """Lists jobs, newest first. Those from qsub and those in the history are included."""
    users, after = tuple(filter(None, user)), since.timestamp() if since else 0.0
    jobs: list[task_views.JobView] = []
    for _ in range(_QUERIES_PER_PAGE):
        query = BrowseJobs(
            users, state, name, queue, project, after, limit - len(jobs), cursor, status
        )
        page = server.ask(query, task_views.JobList)
        jobs += page.jobs
        if page.cursor is None or len(jobs) >= limit:
            break
        cursor = page.cursor
    shown = list(map(to_responses.job, jobs))
    return work.JobPage(now=to_responses.moment(page.now), jobs=shown, next=page.cursor)


@router.post("/jobs", status_code=201)
def create_job(server: UserClient, form: NewJob) -> work.Accepted:
    """Creates a job with all its tasks, or nothing."""
    with naming_fields(partial(field_of_job, form)):
        request = creation_of(form, server.home())
        if form.check_workdir:
            require_workdirs(server, request)
        return to_responses.accepted(server.ask(request, task_views.JobAccepted))


@router.post("/batches", status_code=201)
def create_jobs(server: UserClient, form: NewJobs) -> work.AcceptedJobs:
    """Creates many jobs with one fsync. All are created, in order, or none."""
    with naming_fields(partial(field_of_batch, form.jobs)):
        request = CreateJobs(creations_of(form.jobs, server.home()))
        for position, job in enumerate(request.batch):
            if form.jobs[position].check_workdir:
                require_workdirs(server, job, f"jobs.{position}.")
        first = server.ask(request, task_views.JobAccepted)
    return work.AcceptedJobs(jobs=[to_responses.accepted(each) for each in (first, *first.rest)])


@router.post("/scripts", status_code=201)
def submit_script(server: UserClient, context: Context, form: NewScript) -> work.Accepted:
    """Submits a script with its `#PBS` directives, as qsub does."""
    return scripts.submit_script(form, server, context.settings)


@router.get("/owners")
def list_owners(server: UserClient) -> work.Owners:
    query = BrowseJobs(limit=1, statuses=(task_views.Status.CONFIGURING,), cursor=1, owners=True)
    return work.Owners(owners=server.ask(query, task_views.JobList).owners)


@router.get("/jobs/{job}")
def get_job(
    server: UserClient,
    job: JobId,
    outlook: Annotated[bool, Query(description="If false, the scheduler is not asked.")] = True,
) -> work.JobDetail:
    detail = server.ask(ViewJob(JobRef(job)), task_views.JobWithTasks)
    view = detail.job
    found = _explanation(server, view) if outlook else None
    if found and found.reason:  # As in `torsion why`, one answer gives the cause and the start.
        view = structs.replace(view, reason=found.reason)
    elif view.counts.total == 1 and view.counts.failed and view.kind is not JobKind.SCRIPT:
        # The job's own reason would only count its one task, unless the whole job was stopped.
        runs = server.ask(ListSubtasks(JobRef(job)), task_views.SubtaskList).subtasks
        if view.reason and view.reason.kind in _TALLIES and runs[0].reason:
            view = structs.replace(view, reason=runs[0].reason)
    return to_responses.job_detail(
        structs.replace(detail, job=view), _outlook(found) if found else None
    )


def _explanation(server: ServerClient, job: task_views.JobView) -> Explanation | None:
    if job.status is not task_views.Status.QUEUED:
        return None
    try:
        impatient = replace(server, patience=_SCHEDULER_PATIENCE_SECONDS)
        found = impatient.ask(AskScheduler(Explain(job.number)), Explanation)
    except (NoAnswer, Refused):  # the job's reason says so if the scheduler is away
        return None
    return found if found.place else None


def _outlook(found: Explanation) -> work.Outlook:
    estimate, zone = found.estimate, READER_ZONE.get()
    said = found.reason and found.reason.kind == ReasonKind.NODES_BUSY_UNTIL
    return work.Outlook(
        place=found.place,
        line=found.line,
        start_at=to_responses.moment_if(estimate.start_at) if estimate else None,
        certainty=estimate.certainty if estimate else None,
        start=estimate_text(estimate, time.time(), zone) if estimate and not said else "",
        nodes=[node_reason_line(verdict, zone) for verdict in found.node_reasons],
    )


@router.get("/jobs/{job}/environment")
def get_environment(server: UserClient, job: JobId) -> work.Variables:
    """Returns the variables that the job gives all its tasks, to its owner or a manager."""
    page = server.listing_of(job, variables=True)
    if job not in page.readable:
        raise Refused(Code.UNAUTHORIZED, "only the owner and managers may read a job's variables")
    pairs = page.environments.get(page.rows[0].job.environment, {}).items()
    text = to_responses.output_text
    return work.Variables(environment={text(name): text(value) for name, value in pairs})


@router.get("/jobs/{job}/timeline")
def get_timeline(server: UserClient, job: JobId) -> work.Timeline:
    """Returns the job's events, as tracejob shows them."""
    events = [
        work.Event(
            at=to_responses.moment(line.at),
            source=_SOURCES.get(line.source, "server"),
            text=line.text,
            member=line.member,
        )
        for line in server.ask(ReadTrace(JobRef(job)), Trace).lines
    ]
    return work.Timeline(events=events)


@router.patch("/jobs/{job}", status_code=204)
def modify_job(server: UserClient, job: JobId, form: JobChanges) -> None:
    fields = {name: value for name, value in vars(form).items() if value is not None}
    server.ask(AlterJob(JobRef(job), fields=fields), Done)


@router.post("/jobs/{job}/move", status_code=204)
def move_job(server: UserClient, job: JobId, form: Move) -> None:
    """Moves a job that is not running to another queue, as qmove does."""
    with naming_fields(lambda _: "queue"):
        server.ask(MoveJob(JobRef(job), queue=form.queue), Done)


@router.post("/jobs/{job}/submit", status_code=204)
def submit_job(server: UserClient, job: JobId) -> None:
    """Submits a job that is Configuring and has at least one task."""
    server.ask(SubmitJob(JobRef(job)), Done)


@router.post("/jobs/{job}/cancel", status_code=204)
def cancel_job(server: UserClient, job: JobId, form: Cancellation | None = None) -> None:
    server.ask(Cancel(JobRef(job), **vars(form or Cancellation())), Done)


@router.post("/jobs/{job}/hold", status_code=204)
def hold_job(server: UserClient, job: JobId) -> None:
    """Sets the user's hold, as qhold does: nothing more of the job starts."""
    server.ask(HoldJob(JobRef(job)), Done)


@router.post("/jobs/{job}/release", status_code=204)
def release_job(
    server: UserClient,
    job: JobId,
    holds: Annotated[str, Query(pattern="^[uos]{1,3}$", description="As for `qrls -h`.")] = "u",
) -> None:
    server.ask(ReleaseJob(JobRef(job), kinds=holds), Done)


@router.post("/jobs/{job}/requeue", status_code=204)
def requeue_job(server: UserClient, job: JobId) -> None:
    """Queues again what failed or was cancelled."""
    server.ask(Requeue(JobRef(job)), Done)
