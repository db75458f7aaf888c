"""Handles qrerun, and reopens a job so that members that have ended can run again."""

from msgspec.structs import replace

from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.run import StopDecision
from torsion.model.job.states import MemberEvent, move_members
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.protocol.client import requests
from torsion.protocol.store.commits import Unarchive
from torsion.server.core.access import Requestor, Role
from torsion.server.core.depend import dependencies, dependency_pages
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.jobs.control import (
    bad_state,
    check_hold_rights,
    note_of,
    selected_runs,
    selection,
    with_holds,
)
from torsion.server.core.run import obits, stop
from torsion.server.core.state import ServerState
from torsion.server.core.submit import admission
from torsion.server.core.tasks import task_dependencies


def rerun(state: ServerState, requestor: Requestor, job: Job, request: requests.RerunJob) -> None:
    members, live = selection(job, request), []
    if job.spec.interactive or not (job.spec.rerunnable or request.failed_only):
        raise Refused(Code.NOT_RERUNNABLE, "it is interactive, or was submitted with -r n")
    if not request.failed_only:
        requestor.require(Role.OPERATOR, "qrerun without --failed")
        live = [r for r in selected_runs(state, job, members) if not r.stop or r.stop.requeue]
    again = {}
    for task in job.tasks:
        ended = task.failed
        if not request.failed_only:
            # Finished members run again only if named, or if the whole job has finished.
            ended = task.succeeded | ended | task.deleted if members or job.ended else EMPTY
        if chosen := ended & members if members else ended:
            again[task.id] = chosen
    if not live and not again:
        raise bad_state(job.state, "; no task has failed" if request.failed_only else "")
    note, reason = note_of(job, request.message), because(ReasonKind.RERUN, by=str(requestor))
    if note:
        reason = because(ReasonKind.RERUN_WITH_NOTE, by=str(requestor), note=note)
    if again:
        reopen(state, requestor, job, again, (f" (tasks {members})" if members else "") + note)
    for run in live:
        decision = StopDecision(reason, stop.kill_delay(state, job), requeue=True)
        if request.force:
            obits.end_without_obits(state, run, decision)
        else:
            stop.stop_run(state, run, decision)


def reopen(
    state: ServerState, requestor: Requestor, job: Job, again: dict[int, Ranges], which: str
) -> Job:
    """Queues the ended members in `again`, which is by task id, and any tasks that were skipped."""
    if job.from_clusrun:
        raise Refused(Code.NOT_RERUNNABLE, "it came from clusrun; run that again")
    if job.queue not in state.queues:
        raise Refused(Code.UNKNOWN_QUEUE, f"its queue {job.queue} is gone; submit the job anew")
    if job.number not in state.jobs:
        state.write(Unarchive(job.number, job))
    before = sum(task.unfinished for task in job.tasks)
    again = {task.id: task.deleted for task in job.tasks if task.skipped} | again
    tasks = (_reopened(t, again[t.id]) if t.id in again else t for t in job.tasks)
    job = replace(job, tasks=tuple(tasks), stopped=None, stop_is_failure=False)
    job = task_dependencies.settled(job, state.now)
    if not (unfinished := sum(task.unfinished for task in job.tasks)):
        raise Refused(Code.BAD_STATE, "those tasks depend on one that failed; requeue that first")
    admission.require_room(state, job, state.queues[job.queue], unfinished - before)
    if job.origin.may_grow:
        admission.require_fit(state, job, state.queues[job.queue], job.tasks)
    job_records.trace(state, job, f"Job Rerun at request of {requestor}{which}")
    job_records.account(state, job, "R", "")
    if job.ended:
        renewed = dependencies.renewed(state, requestor, job)
        job = dependency_pages.save_all(state, _unended(state, requestor, job), renewed)
    else:
        overdue = 0 < job.deadline <= state.now
        job = transitions.save(state, replace(job, started_at=state.now) if overdue else job)
    dependencies.on_rerun(state, job)
    return state.jobs[job.number]


def _unended(state: ServerState, requestor: Requestor, job: Job) -> Job:
    check_hold_rights(requestor, job.holds.replace("s", "o"))
    job = replace(job, exit_status=None, eligible_at=0.0, started_at=0.0, ended_at=0.0)
    return with_holds(state, requestor, replace(job, restored=None), "")


def _reopened(task: Task, members: Ranges) -> Task:
    # A member that was deleted before it ran has used no attempt.
    task = transitions.with_attempt(task, members - task.never_run)
    task = move_members(task, MemberEvent.REOPEN, members)
    return replace(
        task,
        interrupted=task.interrupted - members,
        result=None,
        reason=task.reason if task.deleted else None,
        skipped=task.skipped and bool(task.deleted),
        ended_at=0.0,
    )
