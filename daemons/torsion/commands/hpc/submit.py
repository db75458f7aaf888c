"""The verbs that create and change a job: job new, add, submit and modify."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from torsion.commands.framework.call import Call, ServerRefused
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.hpc import options
from torsion.commands.hpc.arguments import given, job_ids, no_operands, read, warn
from torsion.commands.hpc.options import JOB_OPTIONS, TASK_ONLY_OPTIONS, TASK_OPTIONS
from torsion.formats.torque.submission.values import name_from
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import JobSpec
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.replies import Done, JobListing
from torsion.protocol.client.requests import AlterJob, ListJobs, MoveJob
from torsion.protocol.client.task_requests import AddTasks, CreateJob, SubmitJob
from torsion.protocol.client.task_views import JobAccepted

_TASK_CORES = Option("--taskcores", "cores on one node for each subtask of a sweep (1)", "COUNT")
_ONE_TASK = (*TASK_ONLY_OPTIONS, _TASK_CORES)
_COMMAND_LINES = """\
The first word that is not an option begins the command line, and the rest is the command's own.
Several words stay one argument each, with $NAME expanded on the node. A single word is a whole line
for bash, with its pipes and redirections."""


async def _create(call: Call, arguments: Arguments, name: str, *tasks: TaskDefinition) -> int:
    here = call.directory
    # After sudo or su the caller may be in a directory that is closed to them.
    start = here if await call.resolve_directory(f"{here}/.") else ""
    fields: dict[str, Any] = {"name": name, "workdir": here, "init_dir": start}
    request = CreateJob(
        spec=JobSpec(**fields | options.job_fields(call, arguments)),
        tasks=tasks,
        submit=bool(tasks),
        environment={k: v for k, v in options.job_environment(arguments).items() if v},
        queue=read(arguments, options.QUEUE.flag, str) or "",
        depend=options.parents(arguments) or "",
    )
    accepted = await call.ask(request, JobAccepted)
    await warn(call, accepted)
    return accepted.job


async def _change(call: Call, arguments: Arguments, job: JobRef) -> None:
    mail_points = ""
    if any(flag in arguments for flag in options.MAIL_SWITCHES):
        page = await call.ask(ListJobs((job,)), JobListing)
        if page.refusals:
            raise ServerRefused(page.refusals[0])
        mail_points = page.rows[0].job.spec.mail_points
    fields = options.job_fields(call, arguments, mail_points)
    environment, depend = options.job_environment(arguments), options.parents(arguments)
    if fields or environment or depend:
        await warn(
            call, await call.ask(AlterJob(job, None, fields, environment, depend=depend), Done)
        )
    if (queue := read(arguments, options.QUEUE.flag, str)) is not None:
        await call.ask(MoveJob(job, queue=queue), Done)


def _without(arguments: Arguments, flags: Collection[str]) -> Arguments:
    kept = tuple(option for option in arguments.options if option[0] not in flags)
    return replace(arguments, options=kept)


async def _submit_command(call: Call, arguments: Arguments) -> int:
    """An option that both a job and a task have is the job's; /numcores may size the task too."""
    for_task = _without(arguments, {each.flag for each in JOB_OPTIONS} - {options.NODES.flag})
    if "--parametric" in arguments and options.NODES.flag in arguments:
        raise UsageError(
            "/numnodes cannot cap a sweep; use /numcores, or for whole nodes in each subtask, "
            "job new and job add /numnodes"
        )
    sizing = "--numcores" if "--parametric" not in arguments else ""
    cores = read(arguments, _TASK_CORES.flag, options.positive)
    if cores := cores or read(arguments, sizing, options.least):
        for_task = replace(for_task, options=(*for_task.options, ("--numcores", str(cores))))
    task = await options.definition(call, for_task, arguments.operands)
    program = arguments.operands[0].split() or [""]
    return await _create(call, arguments, name_from(program[0].replace("\\", "/")), task)


async def new(call: Call, arguments: Arguments) -> int:
    no_operands(arguments, "give the job its commands afterwards, with job add")
    await call.out(f"Created job, ID: {await _create(call, arguments, 'Job')}\n")
    return 0


async def add(call: Call, arguments: Arguments) -> int:
    (job,) = job_ids(arguments.operands[:1])
    task = await options.definition(call, arguments, arguments.operands[1:])
    accepted = await call.ask(AddTasks(job, (task,)), JobAccepted)
    await warn(call, accepted)
    await call.out(f"Task {accepted.job}.{accepted.tasks[0]} added.\n")
    return 0


async def submit(call: Call, arguments: Arguments) -> int:
    if "--id" in arguments:
        (job,) = job_ids(arguments.values("--id"), one=True)
        if extra := [*given(arguments, _ONE_TASK), *arguments.operands]:
            raise UsageError(f"/id takes no task, so no {extra[0][:60]}; use job add {job.number}")
        await _change(call, arguments, job)
        await warn(call, await call.ask(SubmitJob(job), Done))
        number = job.number
    elif len(arguments.operands) == 1 and (word := arguments.operands[0]).isdecimal():
        raise UsageError(f"{word[:20]} is no command; to submit that job, write /id:{word[:20]}")
    else:
        number = await _submit_command(call, arguments)
    await call.out(f"Job has been submitted. ID: {number}.\n")
    return 0


async def modify(call: Call, arguments: Arguments) -> int:
    (job,) = job_ids(arguments.operands, one=True)
    if not given(arguments, JOB_OPTIONS):
        raise UsageError(f"say what to change, as in job modify {job.number} /numcores:8")
    await _change(call, arguments, job)
    return 0


NEW = Command(
    name="job new",
    summary="create a job with no tasks yet",
    operands="",
    description="""\
Creates a job and prints its id. It stays Configuring, and runs nothing, until job submit /id. Its
tasks start in your current directory unless they have a /workdir.""",
    options=JOB_OPTIONS,
    examples=(("job new /jobname:prices /numcores:16", "A job that uses at most 16 cores."),),
    run=new,
)
ADD = Command(
    name="job add",
    summary="add a task to a job, also while it runs",
    operands="JOB COMMAND...",
    description=f"Adds one task, and prints its id.\n\n{_COMMAND_LINES}",
    options=TASK_OPTIONS,
    examples=(
        (
            "job add 33 /name:price /parametric:0-9 /stdout:'price**.txt' asian_options '1.0*'",
            "Ten subtasks, which write price00.txt to price09.txt.",
        ),
        ("job add 33 /depend:price 'cat price*.txt'", "A task that runs after all ten."),
    ),
    run=add,
    options_first=True,
    own_operands=1,
)
SUBMIT = Command(
    name="job submit",
    summary="submit a command line or a sweep, or a job made with job new",
    operands="COMMAND... | /id:JOB",
    description=f"""\
Submits a job of one task, which starts in your current directory, and prints the job's id. With
/id, submits a job that is Configuring.

In a sweep, each * in the command line, the task's name and its paths becomes the value: *** fills
it with zeros to three digits, and ^* is a star. Quote the *, or your shell may expand it.

/numcores caps a sweep, and gives a basic task that many cores.

{_COMMAND_LINES}""",
    options=(
        Option("--id", "the job to submit", "JOB"),
        *_ONE_TASK,
        *(each for each in JOB_OPTIONS if each.flag != options.NODES.flag),
    ),
    examples=(
        (
            "job submit /parametric:0-9 /workdir:/shared/apps asian_options '1.0*'",
            "Ten runs, from 1.00 to 1.09.",
        ),
        ("job submit --numcores 4 --runtime 2:00 /usr/bin/make -j4", "Four cores for two hours."),
        ("job submit /id:33", "Submit a job made with job new and job add."),
    ),
    run=submit,
    options_first=True,
)
MODIFY = Command(
    name="job modify",
    summary="change a job",
    operands="JOB",
    description="""\
Changes the options of a job that has not ended. While its tasks run, only such things as its name,
priority, mail and cap on cores may change.""",
    options=(*JOB_OPTIONS, *options.EXCLUSIONS),
    examples=(("job modify 33 /numcores:64", "Let a sweep use up to 64 cores from now on."),),
    run=modify,
)
