"""Selects jobs, tasks and subtasks for the `job` and `task` commands and for the REST API.

Whatever must be read from Redis is fetched by `torsion.server.queries.history_queries`.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from torsion.model.job.job import Job, run_state
from torsion.model.job.ranges import Ranges
from torsion.model.job.task import Task
from torsion.protocol.client.job_summary import (
    STATUS_OF,
    job_phase,
    job_view_of,
    shown_as_held,
    task_phase,
    waiting_phase,
    waiting_status,
)
from torsion.protocol.client.task_requests import (
    MAX_LISTED,
    BrowseJobs,
    ListSubtasks,
    ListTasks,
    ViewJob,
)
from torsion.protocol.client.task_views import JobList, JobView, JobWithTasks, Phase, Status
from torsion.server.core import access
from torsion.server.core.access import Requestor, Role
from torsion.server.core.queries import comments, job_queries
from torsion.server.core.queries.jobs_filter import JobsFilter
from torsion.server.core.state import ServerState
from torsion.server.core.tasks import task_control

VISITS = 2000  # jobs looked at closely for one answer; a job of many tasks counts for more
_SCREENED_BATCHES = 13  # of VISITS jobs each, at which one answer only glances
_ENDED = frozenset[str](phase for phase in Phase if phase.ended)
_TASKS_AT_ONCE = 200
_COMMAND_OUTPUTS_AT_ONCE = 16
_CLOCK_STEP_SECONDS = 3600  # by which a job may seem older than one with a lower number


def history_wanted(state: ServerState, requestor: Requestor, query: BrowseJobs) -> int:
    """Returns how many of the history's jobs, from the cursor down, `browse` needs."""
    if not _may_have_ended(query):
        return 0
    unfiltered = replace(query, limit=0, cursor=0, owners=False) == BrowseJobs(limit=0)
    if unfiltered and access.sees_all(state, requestor):
        return min(VISITS, _bounded(query.limit, MAX_LISTED) + 1)
    return VISITS


def _may_have_ended(query: BrowseJobs) -> bool:
    return all(not asked or _ENDED.intersection(asked) for asked in (query.phases, query.statuses))


def browse(
    state: ServerState, requestor: Requestor, query: BrowseJobs, history: Sequence[JobView]
) -> JobList:
    job_queries.checked_terms(query.users, query.phases, query.statuses)
    jobs_filter = JobsFilter(state, requestor, query)
    owners = jobs_filter.owners() if query.owners else []
    most, found, work = _bounded(query.limit, MAX_LISTED), list[JobView](), 0
    # Jobs below the floor are left to the next answer, since not all of the history's are here.
    floor = history[-1].number if len(history) == VISITS else 0
    for last, each in _candidates(state, jobs_filter, query, history, floor):
        if each is None:
            return JobList(state.now, found, last, owners)
        if len(found) >= most or work >= VISITS:
            return JobList(state.now, found, last + 1, owners)
        work += 1 + (len(each.tasks) if isinstance(each, Job) else 0)
        if not isinstance(each, Job):
            found.append(each)
        elif (not query.phases or job_phase(each) in query.phases) and (
            not query.statuses or (job_status(state, each) or job_phase(each)) in query.statuses
        ):
            found.append(job_view(state, state.jobs[each.number]))
    return JobList(state.now, found, None, owners)


def _candidates(
    state: ServerState,
    jobs_filter: JobsFilter,
    query: BrowseJobs,
    history: Sequence[JobView],
    floor: int,
) -> Iterator[tuple[int, Job | JobView | None]]:
    """Yields numbers with their outlines, newest first, then (cursor, None) if more are left."""
    numbers = state.index.numbers_below(query.cursor or state.next_job_number)
    views, too_old = jobs_filter.of_history(history), query.since - _CLOCK_STEP_SECONDS
    history_is_over = bool(history) and history[-1].created_at < too_old
    for _ in range(_SCREENED_BATCHES):
        batch = list(islice(numbers, VISITS))
        low = max(floor, batch[-1] if len(batch) == VISITS else 0)
        ended, views = [v for v in views if v.number >= low], [v for v in views if v.number < low]
        both: Iterator[Job | JobView] = heapq.merge(
            jobs_filter.of_live(batch), ended, key=lambda each: -each.number
        )
        yield from ((each.number, each) for each in both if each.number >= low)
        if not low or (low == floor and history_is_over):
            return
        if low == floor:
            break
        last = query.since and next(filter(None, map(state.jobs.get, reversed(batch))), None)
        if last and last.created_at < too_old:
            return
    yield low, None


def job_status(state: ServerState, job: Job) -> Status | None:
    """Returns None once the job has ended."""
    if job.ended:
        return None
    if not job.running:
        return waiting_status(job)
    if len(job.members) > 1:
        return Status.RUNNING
    return STATUS_OF[run_state(state.runs_of(job.number)[0])]


def job_view(state: ServerState, job: Job) -> JobView:
    view = job_view_of(job)
    if job.ended:
        return view
    live = state.runs_of(job.number) if view.counts.total == 1 else []
    if job.has_members:
        reason = comments.progress_of(state, job)
    elif live:
        reason = comments.why_running(state, live[0])
    else:
        reason = comments.why_waiting(state, job)
    if view.counts.total == 1:  # The time of a run that was requeued no longer counts.
        view = replace(view, started_at=live[0].started_at if live else 0.0)
    held = sum(len(shown_as_held(task)) for task in job.tasks)
    all_held = waiting_status(job) is Status.HELD
    return replace(
        view,
        status=job_status(state, job),
        counts=replace(view.counts, held=view.counts.queued if all_held else held),
        held_members=sum(len(task.held) - len(task.gated) for task in job.tasks),
        cores=state.index.slots[job.number],
        reason=reason,
    )


def view_job(state: ServerState, requestor: Requestor, query: ViewJob) -> JobWithTasks:
    job = access.find_visible_job(state, requestor, query.job)
    spec = job.spec
    nodes = {part.node: None for run in state.runs_of(job.number) for part in run.parts}
    return JobWithTasks(
        now=state.now,
        job=job_view(state, job),
        pbs_id=state.id_of(job),
        submit_host=job.submit_host,
        workdir=spec.init_dir if job.composed else spec.init_dir or spec.workdir,
        resources=spec.resources,
        runtime=spec.runtime,
        valid_exit_codes=spec.valid_exit_codes,
        fail_on_task_failure=spec.fail_on_task_failure,
        nodes=tuple(nodes),
        controllable=may_see_details(requestor, job),
        defaulted=job.defaulted,
        exclusive=spec.exclusive,
    )


def may_see_details(requestor: Requestor, job: Job) -> bool:
    """Whether the requestor may see the job's command lines, paths and output."""
    return requestor.owns(job) or requestor.role >= Role.OPERATOR


def choose_tasks(job: Job, query: ListTasks) -> tuple[list[Task], int | None]:
    tasks = [task_control.find_task(job, query.task)] if query.task else job.tasks
    chosen = [
        task
        for task in tasks
        if task.id >= query.cursor and (not query.phases or task_phase(job, task) in query.phases)
    ]
    most = _bounded(query.limit, _TASKS_AT_ONCE)
    return chosen[:most], chosen[most].id if len(chosen) > most else None


def choose_members(
    state: ServerState, job: Job, query: ListSubtasks
) -> tuple[list[int], tuple[int, int] | None]:
    bulky = job.from_clusrun and query.output
    most = _bounded(query.limit, _COMMAND_OUTPUTS_AT_ONCE if bulky else _TASKS_AT_ONCE)
    chosen = list(islice(_members(state, job, query), most + 1))
    return chosen[:most], cursor_at(job, chosen[most]) if len(chosen) > most else None


def cursor_at(job: Job, member: int) -> tuple[int, int]:
    task = job.task_of(member)
    return task.id, task.spec.members.ordinal(member)


def _members(state: ServerState, job: Job, query: ListSubtasks) -> Iterator[int]:
    named = task_control.named_members(job, query.task, query.sub)
    if query.job.member is not None:
        named = (named or job.members) & job.members.only(query.job.member)
        if not named:
            return
    first_task, first_sub = query.cursor
    runs = state.runs_of(job.number) if query.phases or query.statuses else []
    running = sorted((run.id.member, STATUS_OF[run_state(run)]) for run in runs)
    for task in [job.task_of(named.first)] if named else job.tasks:
        window = named or task.spec.members
        if task.id == first_task:
            first = task.spec.members.at(max(1, first_sub))
            window = Ranges() if first is None else window.starting_at(first)
        if task.id < first_task or not window:
            continue
        if not (query.phases or query.statuses):
            yield from window
            continue
        held = shown_as_held(task)
        sets = (
            (waiting_phase(job), waiting_status(job), task.waiting - held),
            (waiting_phase(job), Status.HELD, held),
            (Phase.FINISHED, Status.FINISHED, task.succeeded),
            (Phase.FAILED, Status.FAILED, task.failed),
            (Phase.CANCELED, Status.CANCELED, task.interrupted if query.ran else task.deleted),
        )
        wanted = [iter(members & window) for p, s, members in sets if _admits(query, p, s)]
        if task.running:
            live = (member for member, status in running if _admits(query, Phase.RUNNING, status))
            wanted.append(filter(window.__contains__, live))
        yield from heapq.merge(*wanted)


def _admits(query: ListSubtasks, phase: Phase, status: Status) -> bool:
    return phase in (query.phases or (phase,)) and status in (query.statuses or (status,))


def _bounded(limit: int, most: int) -> int:
    return max(1, min(limit, most))
