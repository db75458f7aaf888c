"""Cancels or requeues a job, a task or a subtask, whether it came from qsub or from `job`."""

from msgspec.structs import replace

from torsion.formats.reasons import words
from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.model.job.naming import job_id_of
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import StopDecision
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.protocol.client.job_summary import job_phase
from torsion.protocol.client.task_requests import Cancel, Requeue
from torsion.server.core.access import Requestor
from torsion.server.core.jobs import control, reruns
from torsion.server.core.run import recall, stop
from torsion.server.core.state import ServerState


def find_task(job: Job, task: int) -> Task:
    if not 1 <= task <= len(job.tasks):
        has = {0: "no task yet", 1: "only task 1"}.get(len(job.tasks), f"1 to {len(job.tasks)}")
        raise Refused(Code.UNKNOWN_JOB, f"there is no task {job.number}.{task}; the job has {has}")
    return job.task(task)


def is_sweep(job: Job, task: Task) -> bool:
    return task.spec.swept or job.array is not None


def named_members(job: Job, task_id: int, sub: int) -> Ranges | None:
    """Returns the members of that task or subtask, or None if the whole job is meant."""
    if not task_id and not sub:
        return None
    task = find_task(job, task_id)
    members = task.spec.members
    if not sub:
        return members
    if not is_sweep(job, task) or (member := members.at(sub)) is None:
        has = f"has 1 to {len(members)}" if is_sweep(job, task) else "is not a sweep"
        detail = f"there is no subtask {job.number}.{task_id}.{sub}; the task {has}"
        raise Refused(Code.UNKNOWN_JOB, detail)
    return members.only(member)


def _selection(job: Job, request: Cancel | Requeue) -> tuple[Ranges | None, str]:
    if request.job.member is not None:
        if request.task or request.sub:
            raise Refused(Code.INVALID_REQUEST, "name a member in brackets or a task, not both")
        return job.members.only(
            request.job.member
        ), f"task {job_id_of(job, '', request.job.member)}"
    parts = [job.number, *filter(None, (request.task, request.sub))]
    name = f"{'task' if request.task else 'job'} {'.'.join(map(str, parts))}"
    return named_members(job, request.task, request.sub), name


def cancel(state: ServerState, requestor: Requestor, job: Job, request: Cancel) -> None:
    members, name = _selection(job, request)
    if job.ended:
        raise Refused(Code.BAD_STATE, f"job {job.number} has already ended as {job_phase(job)}")
    if request.force and request.graceful:
        raise Refused(Code.INVALID_REQUEST, "force kills what graceful lets finish; choose one")
    if members and not control.has_unfinished(state, job, members):
        raise Refused(Code.BAD_STATE, f"{name} has already ended")
    live = [] if request.graceful else control.selected_runs(state, job, members)
    which = f" ({name})" if members else ""
    control.delete_members(
        state, requestor, job, members, live, request.message, which, 0 if request.force else None
    )
    if request.graceful:
        recall.note_graceful_cancel(state, state.runs_of(job.number))


def requeue(state: ServerState, requestor: Requestor, job: Job, request: Requeue) -> None:
    members, name = _selection(job, request)
    if job.spec.interactive:
        raise Refused(Code.NOT_RERUNNABLE, "it is interactive; start another with qsub -I")
    again = {
        task.id: chosen
        for task in job.tasks
        if (ended := task.failed | task.deleted)
        and (chosen := ended & members if members else ended)
    }
    # A run that is still being killed after a cancel counts as cancelled.
    live = control.selected_runs(state, job, members)
    alone = members is not None and len(members) == 1
    live = [run for run in live if alone or (run.stop and not run.stop.requeue)]
    if not (again or live):
        raise Refused(Code.BAD_STATE, f"nothing in {name} has failed or been canceled")
    if any(not run.stop for run in live) and not job.spec.rerunnable:
        raise Refused(Code.NOT_RERUNNABLE, f"{name} is running; cancel it first, then requeue it")
    job = reruns.reopen(state, requestor, job, again, f" ({name})" if members else "")
    if members and (task := job.task_of(members.first)).skipped and task.reason:
        raise Refused(Code.BAD_STATE, f"{words(task.reason).cause}; requeue that first, or the job")
    for run in live:
        decision = StopDecision(
            because(ReasonKind.RERUN, by=str(requestor)), stop.kill_delay(state, job), requeue=True
        )
        stop.stop_run(state, run, replace(decision, grace=run.stop.grace) if run.stop else decision)
