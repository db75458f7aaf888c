"""The routes that list, create and control whole jobs."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from torsion.client import work
from torsion.client.forms import Cancellation, JobChanges, NewJob, NewJobs, NewScript
from torsion.commands.framework.call import NoAnswer
from torsion.formats.explanations import node_reason_line
from torsion.model.errors import Refused
from torsion.model.job.ids import JobRef
from torsion.protocol.client import task_views
from torsion.protocol.client.replies import Done, Trace
from torsion.protocol.client.requests import AlterJob, AskScheduler, HoldJob, ReadTrace, ReleaseJob
from torsion.protocol.client.sched_queries import Explain, Explanation
from torsion.protocol.client.task_requests import (
    BrowseJobs,
    Cancel,
    CreateJobs,
    Requeue,
    SubmitJob,
    ViewJob,
)
from torsion.web.api import scripts, to_responses
from torsion.web.api.routes.parameters import LARGEST_JOB, JobId, Limit, Since, States
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_requests import creation_of, creations_of
from torsion.web.auth import Context, UserClient

_QUERIES_PER_PAGE = 10  # Each query looks at a few thousand jobs.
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
        query = BrowseJobs(users, state, name, queue, project, after, limit - len(jobs), cursor)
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
    return to_responses.accepted(
        server.ask(creation_of(form, server.home()), task_views.JobAccepted)
    )


@router.post("/batches", status_code=201)
def create_jobs(server: UserClient, form: NewJobs) -> work.AcceptedJobs:
    """Creates many jobs with one fsync. All are created, in order, or none."""
    request = CreateJobs(creations_of(form.jobs, server.home()))
    first = server.ask(request, task_views.JobAccepted)
    return work.AcceptedJobs(jobs=[to_responses.accepted(each) for each in (first, *first.rest)])


@router.post("/scripts", status_code=201)
def submit_script(server: UserClient, context: Context, form: NewScript) -> work.Accepted:
    """Submits a script with its `#PBS` directives, as qsub does."""
    return scripts.submit_script(form, server, context.settings)


@router.get("/jobs/{job}")
def get_job(server: UserClient, job: JobId) -> work.JobDetail:
    detail = server.ask(ViewJob(JobRef(job)), task_views.JobWithTasks)
    return to_responses.job_detail(detail, _outlook(server, detail.job))


def _outlook(server: ServerClient, job: task_views.JobView) -> work.Outlook | None:
    if job.phase is task_views.Phase.CONFIGURING or job.holds or job.cores or not job.counts.queued:
        return None
    try:
        impatient = replace(server, patience=_SCHEDULER_PATIENCE_SECONDS)
        found = impatient.ask(AskScheduler(Explain(job.number)), Explanation)
    except (NoAnswer, Refused):  # the job's reason says so if the scheduler is away
        return None
    if not found.place:
        return None
    return work.Outlook(
        place=found.place,
        line=found.line,
        start_at=to_responses.moment_if(found.estimate.start_at) if found.estimate else None,
        certainty=found.estimate.certainty if found.estimate else None,
        nodes=[node_reason_line(verdict, None) for verdict in found.node_reasons],
    )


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
