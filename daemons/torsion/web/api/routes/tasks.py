"""The routes for tasks and subtasks."""

from typing import Annotated

from fastapi import APIRouter, Query

from torsion.client import work
from torsion.client.bodies import LARGEST_NUMBER
from torsion.client.forms import Cancellation, NewTask, NewTasks
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.protocol.client import task_views
from torsion.protocol.client.replies import Description, Done
from torsion.protocol.client.requests import Describe, HoldJob, ReleaseJob
from torsion.protocol.client.task_requests import AddTasks, Cancel, ListSubtasks, ListTasks, Requeue
from torsion.web.api import to_responses
from torsion.web.api.routes.parameters import (
    SUBTASK,
    TASK,
    JobId,
    Limit,
    States,
    Statuses,
    SubtaskId,
    TaskId,
)
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_requests import definition_of, definitions_of, on_the_nodes
from torsion.web.auth import UserClient

_PREVIEWED = 10
_Number = Annotated[int, Query(ge=0, le=LARGEST_NUMBER)]
router = APIRouter(tags=["tasks"])


@router.post("/previews")
def preview_task(server: UserClient, form: NewTask) -> work.Preview:
    """Returns the command lines that a sweep would run, with paths as typed. Nothing is created."""
    description = server.ask(Describe(), Description)
    definition = definition_of(form)
    for name in ("workdir", "stdin", "stdout", "stderr"):
        on_the_nodes(getattr(definition, name), description, name)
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
    request = AddTasks(JobRef(job), definitions_of(form.tasks))
    return to_responses.accepted(server.ask(request, task_views.JobAccepted))


@router.get("/jobs/{job}/tasks")
def list_tasks(
    server: UserClient, job: JobId, state: States = (), limit: Limit = 100, cursor: _Number = 0
) -> work.TaskPage:
    page = server.ask(ListTasks(JobRef(job), 0, state, limit, cursor), task_views.TaskList)
    tasks = list(map(to_responses.task, page.tasks))
    return work.TaskPage(now=to_responses.moment(page.now), tasks=tasks, next=page.cursor)


@router.get(TASK)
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
    status: Statuses = (),
    member: Annotated[
        int,
        Query(ge=-1, le=LARGEST_NUMBER, description="Only the one with this `member`; -1 for any."),
    ] = -1,
    output: bool = False,
    limit: Limit = 100,
    cursor: Annotated[
        str, Query(pattern=r"^[0-9]{1,9}\.[0-9]{1,9}$", description="The first `TASK.SUB`.")
    ] = "0.0",
) -> work.SubtaskPage:
    """Lists subtasks in order. A basic task is listed as one subtask."""
    first_task, first_sub = map(int, cursor.split("."))
    query = ListSubtasks(
        JobRef(job, None if member < 0 else member),
        task,
        0,
        state,
        output,
        limit,
        (first_task, first_sub),
        statuses=status,
    )
    page = server.ask(query, task_views.SubtaskList)
    return work.SubtaskPage(
        now=to_responses.moment(page.now),
        subtasks=[to_responses.subtask(each, output) for each in page.subtasks],
        next="{}.{}".format(*page.cursor) if page.cursor else None,
    )


@router.get(SUBTASK)
def get_subtask(server: UserClient, job: JobId, task: TaskId, sub: SubtaskId) -> work.Subtask:
    """Returns one subtask, with the output that was kept."""
    return to_responses.subtask(find_subtask(server, job, task, sub), with_output=True)


def find_subtask(server: ServerClient, job: int, task: int, sub: int) -> task_views.SubtaskView:
    query = ListSubtasks(JobRef(job), task, sub, output=True, limit=1)
    for found in server.ask(query, task_views.SubtaskList).subtasks:
        if found.sub == sub:
            return found
    advice = "those of a sweep count from 1, and a basic task has only 0"
    raise Refused(Code.UNKNOWN_JOB, f"task {job}.{task} has no subtask {sub}; {advice}")


@router.post(TASK + "/cancel", status_code=204)
def cancel_task(
    server: UserClient, job: JobId, task: TaskId, form: Cancellation | None = None
) -> None:
    server.ask(Cancel(JobRef(job), task, **vars(form or Cancellation())), Done)


@router.post(TASK + "/requeue", status_code=204)
def requeue_task(server: UserClient, job: JobId, task: TaskId) -> None:
    """Queues again what failed or was cancelled. A basic task that is running starts anew."""
    server.ask(Requeue(JobRef(job), task), Done)


@router.post(SUBTASK + "/cancel", status_code=204)
def cancel_subtask(
    server: UserClient, job: JobId, task: TaskId, sub: SubtaskId, form: Cancellation | None = None
) -> None:
    find_subtask(server, job, task, sub)  # to the server, 0 would mean a whole sweep
    server.ask(Cancel(JobRef(job), task, sub, **vars(form or Cancellation())), Done)


@router.post(SUBTASK + "/requeue", status_code=204)
def requeue_subtask(server: UserClient, job: JobId, task: TaskId, sub: SubtaskId) -> None:
    """Queues the subtask again. One that is running starts anew."""
    find_subtask(server, job, task, sub)
    server.ask(Requeue(JobRef(job), task, sub), Done)


@router.post(SUBTASK + "/hold", status_code=204)
def hold_subtask(server: UserClient, job: JobId, task: TaskId, sub: SubtaskId) -> None:
    server.ask(HoldJob(JobRef(job, find_subtask(server, job, task, sub).member)), Done)


@router.post(SUBTASK + "/release", status_code=204)
def release_subtask(server: UserClient, job: JobId, task: TaskId, sub: SubtaskId) -> None:
    """Releases the user's hold on this subtask. If the whole job has one, the others keep it."""
    server.ask(ReleaseJob(JobRef(job, find_subtask(server, job, task, sub).member)), Done)
