"""The cancel and requeue verbs of job and task."""

from collections.abc import Iterable

from torsion.commands.framework.call import Call, cause
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.hpc.arguments import job_ids, shown, task_ids, warn
from torsion.commands.torque.jobs.per_job import outcomes
from torsion.model.job.ids import TaskRef
from torsion.model.text import one_line
from torsion.protocol.client.replies import Done
from torsion.protocol.client.task_requests import Cancel, Requeue

_CANCEL_OPTIONS = (
    Option("--force", "kill at once, with no SIGTERM first"),
    Option("--graceful", "let what is running finish, and cancel only what waits"),
    Option("--message", "a reason, which is kept with the job", "TEXT"),
)


def _jobs(arguments: Arguments) -> list[TaskRef]:
    return [TaskRef(job) for job in job_ids(arguments.operands)]


def named_tasks(arguments: Arguments) -> list[TaskRef]:
    refs = task_ids(arguments.operands, "task, such as 33.1 or 33.1.4")
    for ref in refs:
        if not ref.task:
            number = ref.job.number
            raise UsageError(
                f"{shown(ref)} is not a task's id; write {number}.1 for the job's first task, or "
                f"see job listtasks {number}"
            )
    return refs


async def _each(call: Call, name: str, requests: Iterable[Cancel | Requeue]) -> int:
    """Sends the requests together and in order. A refusal does not stop the others."""
    status, requests = 0, list(requests)
    for request, outcome in zip(requests, await outcomes(call, requests), strict=True):
        if isinstance(outcome, Done):
            await warn(call, outcome)
        else:
            subject = shown(TaskRef(request.job, request.task, request.sub))
            await call.err(f"{name} {subject}: {one_line(cause(outcome))}\n")
            status = 1
    return status


def _oldest_first(refs: list[TaskRef]) -> list[TaskRef]:
    return sorted(refs, key=lambda ref: (ref.job.number, ref.task, ref.sub))


async def _cancel(call: Call, name: str, arguments: Arguments, refs: list[TaskRef]) -> int:
    force, graceful = bool(arguments.switch("--force")), bool(arguments.switch("--graceful"))
    if force and graceful:
        raise UsageError("/force kills what is running and /graceful spares it; keep one of them")
    message = arguments.value("--message") or ""
    # Later tasks go first, or cancelling one would end another that waits for it.
    order = reversed(_oldest_first(refs))
    requests = (Cancel(ref.job, ref.task, ref.sub, force, graceful, message) for ref in order)
    return await _each(call, name, requests)


async def _requeue(call: Call, name: str, refs: list[TaskRef]) -> int:
    # Parents go first, or a job that waits for one would find it still ended, and start.
    order = _oldest_first(refs)
    return await _each(call, name, (Requeue(ref.job, ref.task, ref.sub) for ref in order))


JOB_CANCEL = Command(
    name="job cancel",
    summary="stop jobs",
    operands="JOB...",
    description="""\
Cancels what waits and stops what runs: SIGTERM, then SIGKILL after the kill delay. What has
Finished is kept, and job requeue takes up the rest.""",
    options=_CANCEL_OPTIONS,
    examples=(("job cancel 33 /graceful /message:'wrong input'", "Start no more subtasks."),),
    run=lambda call, arguments: _cancel(call, "job cancel", arguments, _jobs(arguments)),
)
JOB_REQUEUE = Command(
    name="job requeue",
    summary="run again what failed or was cancelled",
    operands="JOB...",
    description="""\
Queues again the subtasks that Failed or were Canceled, in a job that is running or has ended. Those
that Finished are not run again.""",
    options=(),
    examples=(("job requeue 33 && job wait 33", "Try the failures again."),),
    run=lambda call, arguments: _requeue(call, "job requeue", _jobs(arguments)),
)
TASK_CANCEL = Command(
    name="task cancel",
    summary="stop tasks or subtasks",
    operands="JOB.TASK[.SUB]...",
    description="Cancels a task, a whole sweep or one subtask, and the tasks that depend on it.",
    options=_CANCEL_OPTIONS,
    examples=(("task cancel 33.1.4", "Stop the fourth subtask; the others go on."),),
    run=lambda call, arguments: _cancel(call, "task cancel", arguments, named_tasks(arguments)),
)
TASK_REQUEUE = Command(
    name="task requeue",
    summary="run tasks or subtasks again",
    operands="JOB.TASK[.SUB]...",
    description="""\
Queues again what Failed or was Canceled. A basic task or a single subtask that is running is
stopped and queued again.""",
    options=(),
    examples=(("task requeue 33.1.4", "Run the fourth subtask again."),),
    run=lambda call, arguments: _requeue(call, "task requeue", named_tasks(arguments)),
)
