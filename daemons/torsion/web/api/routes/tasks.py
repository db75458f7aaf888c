"""The routes for tasks, subtasks and their output."""

import codecs
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from torsion.client import work
from torsion.client.forms import Cancellation, NewTask, NewTasks
from torsion.client.shape import LARGEST_NUMBER
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.protocol.client import task_views
from torsion.protocol.client.node_queries import PEEK_BYTES, Peek, Peeked
from torsion.protocol.client.replies import Description, Done
from torsion.protocol.client.requests import AskRun, Describe
from torsion.protocol.client.task_requests import AddTasks, Cancel, ListSubtasks, ListTasks, Requeue
from torsion.web.api import to_responses
from torsion.web.api.routes.parameters import JobId, Limit, States, SubtaskId, TaskId
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_requests import definition_of, on_the_nodes
from torsion.web.auth import UserClient

_PREVIEWED = 10
_TASK = "/jobs/{job}/tasks/{task}"
_SUBTASK = _TASK + "/subtasks/{sub}"
_Number = Annotated[int, Query(ge=0, le=LARGEST_NUMBER)]
router = APIRouter(tags=["tasks"])


@router.post("/previews")
def preview_task(server: UserClient, form: NewTask) -> work.Preview:
    """Returns the command lines that a sweep would run, with paths as typed. Nothing is created."""
    description = server.ask(Describe(), Description)
    definition = definition_of(form)
    for path in (definition.workdir, definition.stdin, definition.stdout, definition.stderr):
        on_the_nodes(path, description)
    sweep = definition.sweep
    subs = sorted({*range(1, min(sweep.size, _PREVIEWED)), sweep.size}) if sweep else [0]
    expansions = [
        work.Expansion(
            subtask_id=sub,
            value=sweep.value(sub) if sweep else None,
            **to_responses.texts_of(definition.of_subtask(sub)),
        )
        for sub in subs
    ]
    return work.Preview(total=sweep.size if sweep else 1, subtasks=expansions)


@router.post("/jobs/{job}/tasks", status_code=201)
def add_tasks(server: UserClient, job: JobId, form: NewTasks) -> work.Accepted:
    """Adds tasks to a job that has not ended. All of them are added, or none."""
    request = AddTasks(JobRef(job), tuple(map(definition_of, form.tasks)))
    return to_responses.accepted(server.ask(request, task_views.JobAccepted))


@router.get("/jobs/{job}/tasks")
def list_tasks(
    server: UserClient, job: JobId, state: States = (), limit: Limit = 100, cursor: _Number = 0
) -> work.TaskPage:
    page = server.ask(ListTasks(JobRef(job), 0, state, limit, cursor), task_views.TaskList)
    tasks = list(map(to_responses.task, page.tasks))
    return work.TaskPage(now=to_responses.moment(page.now), tasks=tasks, next=page.cursor)


@router.get(_TASK)
def get_task(server: UserClient, job: JobId, task: TaskId) -> work.Task:
    for found in server.ask(ListTasks(JobRef(job), task), task_views.TaskList).tasks:
        return to_responses.task(found)
    raise Refused(Code.UNKNOWN_JOB, f"job {job} has no task {task}")


@router.get("/jobs/{job}/subtasks")
def list_subtasks(
    server: UserClient,
    job: JobId,
    task: Annotated[_Number, Query(description="Of this task only.")] = 0,
    state: States = (),
    output: bool = False,
    limit: Limit = 100,
    cursor: Annotated[
        str, Query(pattern=r"^[0-9]{1,9}\.[0-9]{1,9}$", description="The first `TASK.SUB`.")
    ] = "0.0",
) -> work.SubtaskPage:
    """Lists subtasks in order. A basic task is listed as one subtask."""
    first_task, first_sub = map(int, cursor.split("."))
    query = ListSubtasks(JobRef(job), task, 0, state, output, limit, (first_task, first_sub))
    page = server.ask(query, task_views.SubtaskList)
    return work.SubtaskPage(
        now=to_responses.moment(page.now),
        subtasks=[to_responses.subtask(each, output) for each in page.subtasks],
        next="{}.{}".format(*page.cursor) if page.cursor else None,
    )


@router.get(_SUBTASK)
def get_subtask(server: UserClient, job: JobId, task: TaskId, sub: SubtaskId) -> work.Subtask:
    """Returns one subtask, with the output that was kept."""
    return to_responses.subtask(_find(server, job, task, sub), with_output=True)


@router.get(_SUBTASK + "/output")
def get_output(
    server: UserClient,
    job: JobId,
    task: TaskId,
    sub: SubtaskId,
    stream: Literal["stdout", "stderr"] = "stdout",
    offset: Annotated[
        int, Query(ge=-PEEK_BYTES, le=2**53, description="In bytes; from the end if negative.")
    ] = -PEEK_BYTES,
) -> work.Output:
    """Returns up to 64 KB of one stream of a running subtask, or what was kept of an ended one."""
    found = _find(server, job, task, sub)
    if found.phase is task_views.Phase.RUNNING:
        question = Peek("o" if stream == "stdout" else "e", offset)
        try:
            return _live(server.ask(AskRun(JobRef(job, found.member), question), Peeked))
        except Refused as refusal:
            if refusal.code is not Code.BAD_STATE:
                raise
            found = _find(server, job, task, sub)  # it is just starting, or has just ended
    return work.Output(
        source="kept" if found.output else "none",
        text=to_responses.output_text(found.output),
        next_offset=None,
        note="; ".join(_missing_from(found)),
    )


def _live(peeked: Peeked) -> work.Output:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(peeked.data)
    half_a_character = len(decoder.getstate()[0])
    earlier = peeked.offset - len(peeked.data)
    note = f"{earlier:,} bytes come before this" if earlier > 0 else ""
    offset = peeked.offset - half_a_character
    return work.Output(source="live", text=text, next_offset=offset, note=note)


def _missing_from(found: task_views.SubtaskView) -> list[str]:
    if not (found.phase.ended and found.attempt):
        return ["it has not run" if found.phase.ended else "it has not started"]
    files = {"stdout": found.stdout, "stderr": found.stderr}
    notes = [f"{stream} went to {path}" for stream, path in files.items() if path]
    if found.printed > len(found.output):
        notes.append(f"{len(found.output):,} of the {found.printed:,} bytes printed are kept")
    return notes


def _find(server: ServerClient, job: int, task: int, sub: int) -> task_views.SubtaskView:
    query = ListSubtasks(JobRef(job), task, sub, output=True, limit=1)
    for found in server.ask(query, task_views.SubtaskList).subtasks:
        if found.sub == sub:
            return found
    advice = "those of a sweep count from 1, and a basic task has only 0"
    raise Refused(Code.UNKNOWN_JOB, f"task {job}.{task} has no subtask {sub}; {advice}")


@router.post(_TASK + "/cancel", status_code=204)
def cancel_task(
    server: UserClient, job: JobId, task: TaskId, form: Cancellation | None = None
) -> None:
    server.ask(Cancel(JobRef(job), task, **vars(form or Cancellation())), Done)


@router.post(_TASK + "/requeue", status_code=204)
def requeue_task(server: UserClient, job: JobId, task: TaskId) -> None:
    """Queues again what failed or was cancelled. A basic task that is running starts anew."""
    server.ask(Requeue(JobRef(job), task), Done)


@router.post(_SUBTASK + "/cancel", status_code=204)
def cancel_subtask(
    server: UserClient, job: JobId, task: TaskId, sub: SubtaskId, form: Cancellation | None = None
) -> None:
    _find(server, job, task, sub)  # to the server, 0 would mean a whole sweep
    server.ask(Cancel(JobRef(job), task, sub, **vars(form or Cancellation())), Done)


@router.post(_SUBTASK + "/requeue", status_code=204)
def requeue_subtask(server: UserClient, job: JobId, task: TaskId, sub: SubtaskId) -> None:
    """Queues the subtask again. One that is running starts anew."""
    _find(server, job, task, sub)
    server.ask(Requeue(JobRef(job), task, sub), Done)
