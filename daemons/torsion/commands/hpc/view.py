"""The verbs that show jobs and tasks: job view, list and listtasks, and task view."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress

from msgspec.structs import replace

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.hpc.arguments import job_ids, no_operands, read, shown
from torsion.commands.hpc.cancel import named_tasks
from torsion.commands.hpc.options import positive
from torsion.commands.torque.cluster.paging import stream
from torsion.formats.hpc.layouts import JOB_HEADING, TASK_HEADING, LabelLayout, labelled
from torsion.formats.hpc.values import parse_names, parse_states
from torsion.formats.torque.submission.values import parse_choice
from torsion.model.errors import Failure, Refused
from torsion.model.job.ids import JobRef, TaskRef
from torsion.model.job.task_definition import KEPT_OUTPUT_BYTES
from torsion.protocol.client.node_queries import Peek, Peeked
from torsion.protocol.client.replies import Trace
from torsion.protocol.client.requests import AskRun, ReadTrace
from torsion.protocol.client.task_requests import (
    MAX_LISTED,
    BrowseJobs,
    ListSubtasks,
    ListTasks,
    ViewJob,
)
from torsion.protocol.client.task_views import (
    JobList,
    JobWithTasks,
    Phase,
    SubtaskList,
    SubtaskView,
    TaskList,
    TaskView,
)

_STATE = Option("--state", "only those in these states", "STATE,...", (*Phase, "All"))
_FORMATS = ("list", "table")
_DETAILED = Option("--detailed", "also show its directory, limits and other settings")
_DAY_SECONDS = 86400


def _as_table(arguments: Arguments, usual: str) -> bool:
    chosen = read(arguments, "--format", lambda text: parse_choice(text.strip(), *_FORMATS))
    return (chosen or usual) == "table"


async def _tasks(call: Call, query: ListTasks) -> list[TaskView]:
    tasks: list[TaskView] = []
    while True:
        page = await call.ask(query, TaskList)
        tasks += page.tasks
        if page.cursor is None:
            return tasks
        query = replace(query, cursor=page.cursor)


async def subtask_pages(call: Call, query: ListSubtasks) -> AsyncIterator[SubtaskList]:
    while True:
        page = await call.ask(query, SubtaskList)
        yield page
        if page.cursor is None:
            return
        query = replace(query, cursor=page.cursor)


async def view_job(call: Call, arguments: Arguments) -> int:
    for position, job in enumerate(job_ids(arguments.operands)):
        detail = await call.ask(ViewJob(job), JobWithTasks)
        layout = LabelLayout(detail.now, call.zone)
        await call.out("\n" * bool(position) + labelled(layout.job(detail.job)))
        if arguments.switch(_DETAILED.flag):
            await call.out(labelled(layout.job_details(detail)))
        if arguments.switch("--history"):
            trace = await call.ask(ReadTrace(job), Trace)
            await call.out("\n")
            events = (line for line in trace.lines if line.source != "A")  # "A" is accounting
            await stream(call, (layout.history(detail.job, line) for line in events))
    return 0


async def list_jobs(call: Call, arguments: Arguments) -> int:
    no_operands(arguments, "to see one job, use job view")
    table, everything = _as_table(arguments, "table"), arguments.switch("--all")
    users = read(arguments, "--user", parse_names) or (() if everything else (call.caller.user,))
    phases = read(arguments, _STATE.flag, parse_states)
    if usual := phases is None and not everything:
        phases = Phase.QUEUED, Phase.RUNNING
    days = read(arguments, "--submittime", positive)
    query = BrowseJobs(
        users=() if "*" in users else users,
        phases=phases or (),
        name=arguments.value("--jobname") or "",
        queue=arguments.value("--queue") or "",
        project=arguments.value("--project") or "",
        since=time.time() - days * _DAY_SECONDS if days else 0.0,
        limit=MAX_LISTED,
    )
    found = False
    while True:
        page = await call.ask(query, JobList)
        layout = LabelLayout(page.now, call.zone)
        if table:
            await call.out(JOB_HEADING if page.jobs and not found else "")
            await stream(call, map(layout.job_row, page.jobs))
        else:
            await stream(call, (labelled(layout.job(job)) + "\n" for job in page.jobs))
        found = found or bool(page.jobs)
        if page.cursor is None:
            break
        query = replace(query, cursor=page.cursor)
    if not found and call.is_terminal(2):
        advice = " is Queued or Running; /state:all shows the rest" if usual else " matches"
        await call.err(f"No job{advice}.\n")
    return 0


async def list_tasks(call: Call, arguments: Arguments) -> int:
    (job,) = job_ids(arguments.operands, one=True)
    table, phases = _as_table(arguments, "list"), read(arguments, _STATE.flag, parse_states) or ()
    expand = arguments.switch("--expand")
    detail = await call.ask(ViewJob(job), JobWithTasks)
    layout = LabelLayout(detail.now, call.zone)
    listed = await _tasks(call, ListTasks(job, phases=() if expand else phases))
    tasks = {task.task: task for task in listed}

    def entry(view: TaskView | SubtaskView) -> str:
        if table:
            return layout.task_row(view)
        run = view if isinstance(view, SubtaskView) else None
        return labelled(layout.task(detail.job, tasks[view.task], run)) + "\n"

    await call.out(TASK_HEADING if table else "")
    if expand:
        query = ListSubtasks(job, phases=phases, output=not table)
        async for page in subtask_pages(call, query):
            await stream(call, (entry(each) for each in page.subtasks if each.task in tasks))
        return 0
    for task in listed:
        with_output = task.only and task.only.printed and not table
        run = await _subtask(call, TaskRef(job, task.task)) if with_output else task.only
        await call.out(entry(run or task))
    return 0


async def _subtask(call: Call, ref: TaskRef) -> SubtaskView:
    query = ListSubtasks(ref.job, ref.task, ref.sub, output=True, limit=1)
    page = await call.ask(query, SubtaskList)
    if not page.subtasks:
        raise Failure(f"there is no {shown(ref)}; see job listtasks {ref.job.number} /expand")
    return page.subtasks[0]


async def _with_output_so_far(call: Call, run: SubtaskView) -> SubtaskView:
    if run.phase is Phase.RUNNING and not run.stdout:
        # It may have just ended, or be another user's.
        with suppress(Refused):
            job = JobRef(run.job, run.member, brackets=run.member is not None)
            peeked = await call.ask(AskRun(job, Peek("o", -KEPT_OUTPUT_BYTES)), Peeked)
            return replace(run, output=peeked.data, printed=peeked.offset)
    return run


async def view_task(call: Call, arguments: Arguments) -> int:
    detailed = bool(arguments.switch(_DETAILED.flag))
    for position, ref in enumerate(named_tasks(arguments)):
        detail = await call.ask(ViewJob(ref.job), JobWithTasks)
        tasks = await _tasks(call, ListTasks(ref.job, ref.task))
        if not tasks:
            raise Failure(f"there is no {shown(ref)}; see job listtasks {ref.job.number}")
        run = None
        if ref.sub or tasks[0].only:
            run = await _with_output_so_far(call, await _subtask(call, ref))
        fields = LabelLayout(detail.now, call.zone).task(detail.job, tasks[0], run, detailed)
        await call.out("\n" * bool(position) + labelled(fields))
    return 0


JOB_VIEW = Command(
    name="job view",
    summary="show a job's state, its counts and why it waits or failed",
    operands="JOB...",
    description="Shows any job, also one from qsub or one that has ended.",
    options=(_DETAILED, Option("--history", "also show what happened to it, in order")),
    examples=(("job view 33", "How far job 33 has got."),),
    run=view_job,
)
JOB_LIST = Command(
    name="job list",
    summary="list jobs",
    operands="",
    description="Lists your Queued and Running jobs, the newest first.",
    options=(
        Option("--all", "everyone's, in every state"),
        Option("--user", "of these users; * for everyone", "NAME,..."),
        _STATE,
        Option("--jobname", "with this in their names", "TEXT"),
        Option("--project", "of this project", "NAME"),
        Option("--queue", "in this queue", "QUEUE"),
        Option("--submittime", "from the last so many days", "DAYS"),
        Option("--format", "list or table (table)", "FORMAT", _FORMATS),
    ),
    examples=(("job list /state:failed /submittime:7", "Your failures of the past week."),),
    run=list_jobs,
)
JOB_LISTTASKS = Command(
    name="job listtasks",
    summary="list a job's tasks",
    operands="JOB",
    description="Shows each task as task view does. A sweep is one entry, unless you expand it.",
    options=(
        Option("--expand", "each subtask in place of its sweep"),
        _STATE,
        Option("--format", "list or table (list)", "FORMAT", _FORMATS),
    ),
    examples=(("job listtasks 33 /expand /state:failed /format:table", "Which subtasks failed."),),
    run=list_tasks,
)
TASK_VIEW = Command(
    name="task view",
    summary="show a task or a subtask, with its output",
    operands="JOB.TASK[.SUB]...",
    description="""\
Shows a task's state, command line, node, exit code and the last 4 KB that it has printed, also
while it runs. SUB counts from 1, whatever the sweep's values are.""",
    options=(_DETAILED,),
    examples=(("task view 33.1.4", "The fourth subtask: in a sweep from 0 to 9, the run for 3."),),
    run=view_task,
)
