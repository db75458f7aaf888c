"""Answering a query about tasks, with what the store holds of them."""

from collections.abc import Sequence

from msgspec.structs import replace

from torsion.bus.store.history import HistoryStore
from torsion.model.job.job import Job
from torsion.protocol.client.task_requests import BrowseJobs, ListTasks, TaskQuery, ViewJob
from torsion.protocol.client.task_views import SubtaskList, SubtaskView, TaskList, TaskResult
from torsion.server.core import access
from torsion.server.core.access import Requestor
from torsion.server.core.queries import task_queries
from torsion.server.core.queries.task_rows import Viewer
from torsion.server.core.state import ServerState

_PAGE_CHARACTERS = 100_000  # of command lines


async def answer_task_query(
    state: ServerState, shelf: HistoryStore, requestor: Requestor, query: TaskQuery
) -> TaskResult:
    if isinstance(query, BrowseJobs):
        most = task_queries.history_wanted(state, requestor, query)
        history = await shelf.views_below(query.cursor or state.next_job_number, most)
        return task_queries.browse(state, requestor, query, history)
    job = access.find_job(state, requestor, query.job)
    access.require_sight(state, requestor, job)
    if isinstance(query, ViewJob):
        return task_queries.detail(state, requestor, job)
    if isinstance(query, ListTasks):
        tasks, next_task = task_queries.choose_tasks(job, query)
        viewer = await _viewer(state, shelf, requestor, job, [t.spec.members.first for t in tasks])
        return TaskList(state.now, list(map(viewer.task, tasks)), next_task)
    members, cursor = task_queries.choose_members(state, job, query)
    viewer, rows, size = await _viewer(state, shelf, requestor, job, members), [], 0
    for position, member in enumerate(members):
        if size > _PAGE_CHARACTERS:
            members, cursor = members[:position], task_queries.cursor_at(job, member)
            break
        rows.append(viewer.subtask(member))
        size += len(rows[-1].command)
    if query.output and task_queries.is_privy(requestor, job):
        outputs = zip(rows, await shelf.outputs(job.number, members), strict=True)
        rows = [_with_output(row, data) for row, data in outputs]
    return SubtaskList(state.now, rows, cursor)


def _with_output(row: SubtaskView, data: bytes) -> SubtaskView:
    printed = len(data) if row.folded else row.printed
    return replace(row, printed=printed, output=data) if printed else row


async def _viewer(
    state: ServerState, shelf: HistoryStore, requestor: Requestor, job: Job, members: Sequence[int]
) -> Viewer:
    tasks = list(map(job.task_of, members))
    definitions = await shelf.definitions(
        {task.spec.definition for task in tasks if task.spec.definition}
    )
    keys = [(job.number, task.id, member) for task, member in zip(tasks, members, strict=True)]
    last_runs = dict(zip(members, await shelf.member_runs(keys), strict=True))
    return Viewer(state, requestor, job, definitions, last_runs)
