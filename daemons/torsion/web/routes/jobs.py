"""Whole jobs."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from torsion.client import work
from torsion.client.forms import Cancellation, JobChanges, NewJob, NewJobs, NewScript
from torsion.commands.call import NoAnswer
from torsion.formats.explanations import verdict_line
from torsion.model import views
from torsion.model.errors import Refused
from torsion.model.ids import JobRef
from torsion.model.replies import Done, Trace
from torsion.model.requests import Alter, AskScheduler, Hold, ReadTrace, Release
from torsion.model.sched_queries import Explain, Explanation
from torsion.model.task_requests import BrowseJobs, Cancel, CreateJobs, Requeue, SubmitJob, ViewJob
from torsion.web import scripts, showing
from torsion.web.asking import Asker
from torsion.web.reading import creation_of, creations_of
from torsion.web.routes.parameters import LARGEST_JOB, JobId, Limit, Since, States
from torsion.web.visitors import ThisSite, Visitor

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
    jobs: list[views.JobView] = []
    for _ in range(_MOST_QUESTIONS):
        query = BrowseJobs(users, state, name, queue, project, after, limit - len(jobs), cursor)
        page = asker.ask(query, views.JobList)
        jobs += page.jobs
        if page.cursor is None or len(jobs) >= limit:
            break
        cursor = page.cursor
    shown = list(map(showing.job, jobs))
    return work.JobPage(now=showing.moment(page.now), jobs=shown, next=page.cursor)


@router.post("/jobs", status_code=201)
def create_job(asker: Visitor, form: NewJob) -> work.Accepted:
    """All of it is created, or nothing."""
    return showing.accepted(asker.ask(creation_of(form, asker.home()), views.Accepted))


@router.post("/batches", status_code=201)
def create_jobs(asker: Visitor, form: NewJobs) -> work.AcceptedJobs:
    """Many jobs for one sync of the disk. All are created, in order, or none."""
    request = CreateJobs(creations_of(form.jobs, asker.home()))
    first = asker.ask(request, views.Accepted)
    return work.AcceptedJobs(jobs=[showing.accepted(each) for each in (first, *first.rest)])


@router.post("/scripts", status_code=201)
def submit_script(asker: Visitor, site: ThisSite, form: NewScript) -> work.Accepted:
    """Submits a script with its `#PBS` directives, as qsub does."""
    return scripts.submit_script(form, asker, site.settings)


@router.get("/jobs/{job}")
def get_job(asker: Visitor, job: JobId) -> work.JobDetail:
    detail = asker.ask(ViewJob(JobRef(job)), views.JobDetail)
    return showing.job_detail(detail, _outlook(asker, detail.job))


def _outlook(asker: Asker, job: views.JobView) -> work.Outlook | None:
    if job.phase is views.Phase.CONFIGURING or job.holds or job.cores or not job.counts.queued:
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
        start_at=showing.moment_if(found.estimate.start_at) if found.estimate else None,
        certainty=found.estimate.certainty if found.estimate else None,
        nodes=[verdict_line(verdict, None) for verdict in found.verdicts],
    )


@router.get("/jobs/{job}/timeline")
def get_timeline(asker: Visitor, job: JobId) -> work.Timeline:
    """What tracejob shows."""
    events = [
        work.Event(
            at=showing.moment(line.at),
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
    asker.ask(Alter(JobRef(job), fields=fields), Done)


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
    asker.ask(Hold(JobRef(job)), Done)


@router.post("/jobs/{job}/release", status_code=204)
def release_job(
    asker: Visitor,
    job: JobId,
    holds: Annotated[str, Query(pattern="^[uos]{1,3}$", description="As for `qrls -h`.")] = "u",
) -> None:
    asker.ask(Release(JobRef(job), kinds=holds), Done)


@router.post("/jobs/{job}/requeue", status_code=204)
def requeue_job(asker: Visitor, job: JobId) -> None:
    """Queues again what failed or was cancelled."""
    asker.ask(Requeue(JobRef(job)), Done)
