"""Selects jobs, tasks and subtasks for the `job` and `task` commands and for the REST API.

Whatever must be read from Redis is fetched by `torsion.server.history_queries`.
"""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from msgspec.structs import replace

from torsion.model.cluster.account_names import name_key, possible_names
from torsion.model.job.job import Job
from torsion.model.job.ranges import Ranges
from torsion.model.job.task import Task
from torsion.protocol.client.job_summary import job_phase, job_view_of, task_phase, waiting_phase
from torsion.protocol.client.task_requests import (
    MAX_LISTED,
    BrowseJobs,
    ListSubtasks,
    ListTasks,
    ViewJob,
)
from torsion.protocol.client.task_views import JobList, JobView, JobWithTasks, Phase
from torsion.server.core import access
from torsion.server.core.access import Requestor, Role
from torsion.server.core.queries import comments, job_queries
from torsion.server.core.state import ServerState
from torsion.server.core.tasks import task_control

VISITS = 2000  # jobs looked at for one answer; a job of many tasks counts for more
_TASKS_AT_ONCE = 200
_COMMAND_OUTPUTS_AT_ONCE = 16
_CLOCK_STEP_SECONDS = 3600  # by which a job may seem older than one with a lower number


def history_wanted(state: ServerState, requestor: Requestor, query: BrowseJobs) -> int:
    """Returns how many of the history's jobs, from the cursor down, `browse` needs."""
    if query.phases and not any(phase.ended for phase in query.phases):
        return 0
    unfiltered = replace(query, limit=0, cursor=0) == BrowseJobs(limit=0)
    if unfiltered and access.sees_all(state, requestor):
        return min(VISITS, _bounded(query.limit, MAX_LISTED) + 1)
    return VISITS


def browse(
    state: ServerState, requestor: Requestor, query: BrowseJobs, history: Sequence[JobView]
) -> JobList:
    job_queries.checked_terms(query.users, query.phases)
    live = map(state.jobs.get, state.index.numbers_below(query.cursor or state.next_job_number))
    every: Iterator[Job | JobView] = heapq.merge(
        filter(None, live), history, key=lambda each: -each.number
    )
    sees_all, caller = (
        access.sees_all(state, requestor),
        (requestor.identity.user, requestor.identity.uid),
    )
    most, name = _bounded(query.limit, MAX_LISTED), query.name.casefold()
    is_host = partial(access.is_known_host, state)
    users = {name_key(name) for typed in query.users for name in possible_names(typed, is_host)}
    found: list[JobView] = []
    work = last = 0
    for each in every:
        if len(found) >= most or work >= VISITS:
            return JobList(state.now, found, last)
        if each.created_at < query.since - _CLOCK_STEP_SECONDS:
            return JobList(state.now, found)
        work, last = work + 1, each.number
        if isinstance(each, Job):
            owner, spec = (each.owner.user, each.owner.uid), each.spec
            texts = spec.name, spec.project
        else:
            owner, texts = (each.owner, each.owner_uid), (each.name, each.project)
        if (
            not (sees_all or owner == caller)
            or (users and name_key(owner[0]) not in users)
            or (query.queue and each.queue != query.queue)
            or (query.project and texts[1] != query.project)
            or name not in texts[0].casefold()
            or each.created_at < query.since
        ):
            continue
        work += len(each.tasks) if isinstance(each, Job) else 0
        phase = job_phase(each) if isinstance(each, Job) else each.phase
        if not query.phases or phase in query.phases:
            found.append(job_view(state, each) if isinstance(each, Job) else each)
    return JobList(state.now, found, last if len(history) == VISITS else None)


def job_view(state: ServerState, job: Job) -> JobView:
    view = job_view_of(job)
    if job.ended:
        return view
    if job.has_members:
        reason = comments.progress_of(state, job)
    elif live := state.runs_of(job.number):
        reason = comments.why_running(state, live[0])
    else:
        reason = comments.why_waiting(state, job)
    return replace(view, cores=state.index.slots[job.number], reason=reason)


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
    first_task, first_sub = query.cursor
    running = sorted(run.id.member for run in state.runs_of(job.number) if query.phases)
    for task in [job.task(query.task)] if named else job.tasks:
        window = named or task.spec.members
        if task.id == first_task:
            first = task.spec.members.at(max(1, first_sub))
            window = Ranges() if first is None else window.starting_at(first)
        if task.id < first_task or not window:
            continue
        sets = {
            waiting_phase(job): task.idle,
            Phase.FINISHED: task.succeeded,
            Phase.FAILED: task.failed,
            Phase.CANCELED: task.interrupted if query.ran else task.deleted,
        }
        wanted = [iter(members & window) for p, members in sets.items() if p in query.phases]
        if Phase.RUNNING in query.phases and task.running:
            wanted.append(filter(window.__contains__, running))
        yield from heapq.merge(*wanted) if query.phases else window


def _bounded(limit: int, most: int) -> int:
    return max(1, min(limit, most))
