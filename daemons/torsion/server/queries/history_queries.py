"""The queries that read Redis too: for ended jobs, traces, task definitions and kept output.

What needs only memory is left to `torsion.server.core.queries`.
"""

import dataclasses
from collections.abc import Mapping, Sequence, Set

from msgspec.structs import replace

from torsion.bus.store.history import HistoryStore, decode_definition, decode_environment
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.naming import subtask_id_of
from torsion.protocol.client.replies import JobListing, Trace, TraceLine
from torsion.protocol.client.requests import ListJobs, ReadTrace
from torsion.protocol.client.task_requests import (
    BrowseJobs,
    ListSubtasks,
    ListTasks,
)
from torsion.protocol.client.task_views import (
    JobList,
    SubtaskList,
    SubtaskView,
    TaskList,
)
from torsion.server.core import access
from torsion.server.core.access import PrefetchedHistory, Requestor, Role
from torsion.server.core.earlier_rows import upgraded_jobs
from torsion.server.core.queries import job_queries, task_queries
from torsion.server.core.queries.task_rows import TaskRowBuilder
from torsion.server.core.state import ServerState

_PAGE_CHARACTERS = 100_000  # of command lines


async def list_jobs(
    state: ServerState, history: HistoryStore, requestor: Requestor, query: ListJobs
) -> JobListing:
    if query.history and not query.jobs:
        jobs = upgraded_jobs(await history.jobs_from(query.cursor[0], job_queries.PAGE_ROWS))
        requestor = dataclasses.replace(requestor, prefetched=PrefetchedHistory(jobs))
    page = job_queries.list_jobs(state, requestor, query)
    # Any job that has these variables will do: either its pack holds them, or the store does.
    owners = {r.job.environment: r.job.number for r in page.rows if r.job.number in page.readable}
    packed = state.jobs.packed_blobs(owners.values())
    return await _with_stored_details(history, page, owners.keys(), packed)


async def _with_stored_details(
    history: HistoryStore, page: JobListing, digests: Set[str], packed: Mapping[str, bytes]
) -> JobListing:
    """Adds the last runs of ended members, and the environment variables."""
    rows = page.rows
    lacking = [position for position, row in enumerate(rows) if job_queries.lacks_last_run(row)]
    members = [
        (row.job.number, row.job.task_of(row.member).id, row.member or 0)
        for row in map(rows.__getitem__, lacking)
    ]
    for position, run in zip(lacking, await history.member_runs(members), strict=True):
        rows[position] = job_queries.with_last_run(rows[position], run)
    environments = {each: decode_environment(packed[each]) for each in digests if each in packed}
    environments |= await history.environments(digests - environments.keys())
    return replace(page, environments=environments)


async def read_trace(
    state: ServerState, history: HistoryStore, requestor: Requestor, query: ReadTrace
) -> Trace:
    job, member = access.find_job(state, requestor, query.job), query.job.member
    if not requestor.owns(job):
        requestor.require(Role.OPERATOR, "tracing another user's job")
    first = packed.trace if (packed := state.jobs.contents(job.number)) else ()
    # The job may leave its pack while Redis is read, which then has those lines too.
    lines = [*first, *(line for line in await history.trace(job.number) if line not in first)]
    wanted = [line for line in lines if member is None or line.member in (None, member)]
    if job.composed:
        wanted = [_naming_its_task(job, line) for line in wanted]
    return Trace(state.id_of(job, member), wanted)


def _naming_its_task(job: Job, line: TraceLine) -> TraceLine:
    if line.member is None or line.member not in job.members:  # as after a restore
        return line
    return replace(line, text=f"{subtask_id_of(job, line.member)}: {line.text}")


async def browse_jobs(
    state: ServerState, history: HistoryStore, requestor: Requestor, query: BrowseJobs
) -> JobList:
    most = task_queries.history_wanted(state, requestor, query)
    views = await history.views_below(query.cursor or state.next_job_number, most)
    if any(view.number in state.jobs for view in views):  # It was rerun while they were read.
        views = await history.views_below(query.cursor or state.next_job_number, most)
    return task_queries.browse(state, requestor, query, views)


async def list_tasks(
    state: ServerState, history: HistoryStore, requestor: Requestor, query: ListTasks
) -> TaskList:
    job = access.find_visible_job(state, requestor, query.job)
    tasks, next_task = task_queries.choose_tasks(job, query)
    builder = await _row_builder(
        state, history, requestor, job, [t.spec.members.first for t in tasks]
    )
    return TaskList(state.now, list(map(builder.task, tasks)), next_task)


async def list_subtasks(
    state: ServerState, history: HistoryStore, requestor: Requestor, query: ListSubtasks
) -> SubtaskList:
    job = access.find_visible_job(state, requestor, query.job)
    members, cursor = task_queries.choose_members(state, job, query)
    builder, rows, size = await _row_builder(state, history, requestor, job, members), [], 0
    for position, member in enumerate(members):
        if size > _PAGE_CHARACTERS:
            members, cursor = members[:position], task_queries.cursor_at(job, member)
            break
        rows.append(builder.subtask(member))
        size += len(rows[-1].command)
    if query.output and task_queries.may_see_details(requestor, job):
        outputs = zip(rows, await history.outputs(job.number, members), strict=True)
        rows = [_with_output(row, data) for row, data in outputs]
    return SubtaskList(state.now, rows, cursor)


def _with_output(row: SubtaskView, data: bytes) -> SubtaskView:
    printed = len(data) if row.folded else row.printed
    return replace(row, printed=printed, output=data) if printed else row


async def _row_builder(
    state: ServerState,
    history: HistoryStore,
    requestor: Requestor,
    job: Job,
    members: Sequence[int],
) -> TaskRowBuilder:
    tasks = list(map(job.task_of, members))
    # These are taken together with the job, since a run may end while Redis is read.
    live_runs = {
        member: state.runs.get(str(RunId(job.number, task.id, member, task.next_attempt(member))))
        for task, member in zip(tasks, members, strict=True)
    }
    digests = {task.spec.definition for task in tasks if task.spec.definition}
    packed = state.jobs.packed_blobs([job.number])
    definitions = {each: decode_definition(packed[each]) for each in digests if each in packed}
    definitions |= await history.definitions(digests - definitions.keys())
    keys = [(job.number, task.id, member) for task, member in zip(tasks, members, strict=True)]
    last_runs = dict(zip(members, await history.member_runs(keys), strict=True))
    return TaskRowBuilder(state, requestor, job, definitions, live_runs, last_runs)
