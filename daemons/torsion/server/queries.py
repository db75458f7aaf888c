"""Answering a query from memory and from the store."""

from msgspec.structs import replace

from torsion.bus.store.history import HistoryStore
from torsion.model.errors import Refused
from torsion.model.job.job import Job
from torsion.model.job.naming import subtask_id_of
from torsion.protocol.client.audit import ListEdits
from torsion.protocol.client.replies import JobListing, Result, Trace, TraceLine
from torsion.protocol.client.requests import ListJobs, ListNodes, ReadTrace, Request
from torsion.protocol.client.task_requests import TaskQuery
from torsion.protocol.client.tokens import ListTokens
from torsion.server.core import access, router
from torsion.server.core.access import PrefetchedHistory, Requestor, Role
from torsion.server.core.config import audit, tokens
from torsion.server.core.queries import cluster_queries, job_queries
from torsion.server.core.state import ServerState
from torsion.server.task_output import answer_task_query


async def answer_query(
    state: ServerState, shelf: HistoryStore, host: str, request: Request
) -> Result:
    query = request.body
    if isinstance(query, ListJobs) and query.history and not query.jobs:
        history = await shelf.jobs_from(query.cursor[0], job_queries.PAGE_ROWS)
    else:
        history = await shelf.jobs(router.jobs_to_recall(state, query))
    try:
        requestor = access.sender_of(
            state, request, host, PrefetchedHistory(router.from_history(history))
        )
        if isinstance(query, TaskQuery):
            return await answer_task_query(state, shelf, requestor, query)
        match query:
            case ListJobs():
                return await _completed(shelf, job_queries.list_jobs(state, requestor, query))
            case ListNodes():
                return cluster_queries.list_nodes(state, query)
            case ReadTrace():
                return await _trace(state, shelf, requestor, query)
            case ListTokens():
                return tokens.list_tokens(state, requestor, query)
            case ListEdits():
                return audit.list_edits(state, requestor, query)
            case _:
                return cluster_queries.describe(state, requestor)
    except Refused as refusal:
        return router.refusal_of(state, query, refusal)


async def _completed(shelf: HistoryStore, page: JobListing) -> JobListing:
    rows = page.rows
    lacking = [position for position, row in enumerate(rows) if job_queries.lacks_last_run(row)]
    members = [
        (row.job.number, row.job.task_of(row.member).id, row.member or 0)
        for row in map(rows.__getitem__, lacking)
    ]
    for position, run in zip(lacking, await shelf.member_runs(members), strict=True):
        rows[position] = job_queries.with_last_run(rows[position], run)
    digests = {row.job.environment for row in rows if row.job.number in page.readable}
    return replace(page, environments=await shelf.environments(digests))


async def _trace(
    state: ServerState, shelf: HistoryStore, requestor: Requestor, query: ReadTrace
) -> Trace:
    job, member = access.find_job(state, requestor, query.job), query.job.member
    if not requestor.owns(job):
        requestor.require(Role.OPERATOR, "tracing another user's job")
    lines = await shelf.trace(job.number)
    wanted = [line for line in lines if member is None or line.member in (None, member)]
    if job.composed:
        wanted = [_naming_its_task(job, line) for line in wanted]
    return Trace(state.id_of(job, member), wanted)


def _naming_its_task(job: Job, line: TraceLine) -> TraceLine:
    if line.member is None or line.member not in job.members:  # as after a restore
        return line
    return replace(line, text=f"{subtask_id_of(job, line.member)}: {line.text}")
