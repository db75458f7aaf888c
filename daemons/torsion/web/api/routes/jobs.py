"""Whole jobs."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from torsion.client import work
from torsion.client.forms import Cancellation, JobChanges, NewJob, NewJobs, NewScript
from torsion.commands.framework.call import NoAnswer
from torsion.formats.explanations import verdict_line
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
from torsion.web.auth import ThisSite, Visitor

_MOST_QUESTIONS = 10  # for one page, each of which looks at a few thousand jobs
_SCHEDULER_PATIENCE_SECONDS = 2.0
_SOURCES: dict[str, Literal["scheduler", "node", "accounting"]] = {
    "L": "scheduler",
    "M": "node",
    "A": "accounting",
}
router = APIRouter(tags=["jobs"])


@router.get("/jobs")
def list_jobs(
    asker: Visitor,
    state: States = (),
    user: Annotated[tuple[str, ...], Query(description="Repeat it for several.")] = (),
    name: Annotated[str, Query(description="A part of it, in any letter case.")] = "",
    queue: str = "",
    project: str = "",
    since: Since = None,
    limit: Limit = 100,
    cursor: Annotated[int, Query(ge=0, le=LARGEST_JOB, description="Only lower ids.")] = 0,
) -> work.JobPage:
    """Newest first, with the jobs from qsub and the history."""
    users, after = tuple(filter(None, user)), since.timestamp() if since else 0.0
    jobs: list[task_views.JobView] = []
    for _ in range(_MOST_QUESTIONS):
        query = BrowseJobs(users, state, name, queue, project, after, limit - len(jobs), cursor)
        page = asker.ask(query, task_views.JobList)
        jobs += page.jobs
        if page.cursor is None or len(jobs) >= limit:
            break
        cursor = page.cursor
    shown = list(map(to_responses.job, jobs))
    return work.JobPage(now=to_responses.moment(page.now), jobs=shown, next=page.cursor)


@router.post("/jobs", status_code=201)
def create_job(asker: Visitor, form: NewJob) -> work.Accepted:
    """All of it is created, or nothing."""
    return to_responses.accepted(asker.ask(creation_of(form, asker.home()), task_views.JobAccepted))


@router.post("/batches", status_code=201)
def create_jobs(asker: Visitor, form: NewJobs) -> work.AcceptedJobs:
    """Many jobs for one sync of the disk. All are created, in order, or none."""
    request = CreateJobs(creations_of(form.jobs, asker.home()))
    first = asker.ask(request, task_views.JobAccepted)
    return work.AcceptedJobs(jobs=[to_responses.accepted(each) for each in (first, *first.rest)])


@router.post("/scripts", status_code=201)
def submit_script(asker: Visitor, site: ThisSite, form: NewScript) -> work.Accepted:
    """Submits a script with its `#PBS` directives, as qsub does."""
    return scripts.submit_script(form, asker, site.settings)


@router.get("/jobs/{job}")
def get_job(asker: Visitor, job: JobId) -> work.JobDetail:
    detail = asker.ask(ViewJob(JobRef(job)), task_views.JobWithTasks)
    return to_responses.job_detail(detail, _outlook(asker, detail.job))


def _outlook(asker: ServerClient, job: task_views.JobView) -> work.Outlook | None:
    if job.phase is task_views.Phase.CONFIGURING or job.holds or job.cores or not job.counts.queued:
        return None
    try:
        impatient = replace(asker, patience=_SCHEDULER_PATIENCE_SECONDS)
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
        nodes=[verdict_line(verdict, None) for verdict in found.verdicts],
    )


@router.get("/jobs/{job}/timeline")
def get_timeline(asker: Visitor, job: JobId) -> work.Timeline:
    """What tracejob shows."""
    events = [
        work.Event(
            at=to_responses.moment(line.at),
            source=_SOURCES.get(line.source, "server"),
            text=line.text,
            member=line.member,
        )
        for line in asker.ask(ReadTrace(JobRef(job)), Trace).lines
    ]
    return work.Timeline(events=events)


@router.patch("/jobs/{job}", status_code=204)
def modify_job(asker: Visitor, job: JobId, form: JobChanges) -> None:
    fields = {name: value for name, value in vars(form).items() if value is not None}
    asker.ask(AlterJob(JobRef(job), fields=fields), Done)


@router.post("/jobs/{job}/submit", status_code=204)
def submit_job(asker: Visitor, job: JobId) -> None:
    """For a job that is Configuring and has a task."""
    asker.ask(SubmitJob(JobRef(job)), Done)


@router.post("/jobs/{job}/cancel", status_code=204)
def cancel_job(asker: Visitor, job: JobId, form: Cancellation | None = None) -> None:
    asker.ask(Cancel(JobRef(job), **vars(form or Cancellation())), Done)


@router.post("/jobs/{job}/hold", status_code=204)
def hold_job(asker: Visitor, job: JobId) -> None:
    """Sets the user's hold, as qhold does: nothing more of the job starts."""
    asker.ask(HoldJob(JobRef(job)), Done)


@router.post("/jobs/{job}/release", status_code=204)
def release_job(
    asker: Visitor,
    job: JobId,
    holds: Annotated[str, Query(pattern="^[uos]{1,3}$", description="As for `qrls -h`.")] = "u",
) -> None:
    asker.ask(ReleaseJob(JobRef(job), kinds=holds), Done)


@router.post("/jobs/{job}/requeue", status_code=204)
def requeue_job(asker: Visitor, job: JobId) -> None:
    """Queues again what failed or was cancelled."""
    asker.ask(Requeue(JobRef(job)), Done)
