"""Handles qrerun, and reopens a job so that members that have ended can run again."""

from msgspec.structs import replace

from torsion.model.errors import Code, Refused
from torsion.model.job.dependency import Dependency
from torsion.model.job.job import Job
from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.run import StopDecision
from torsion.model.job.states import MemberEvent, move_members
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.model.resources.resource_names import Resources
from torsion.protocol.client import requests
from torsion.protocol.client.replies import Done
from torsion.protocol.store.commits import Unarchive
from torsion.server.core.access import Requestor, Role
from torsion.server.core.config.qmgr import DryRun
from torsion.server.core.depend import dependencies, dependency_pages, gates, revival
from torsion.server.core.depend.depend_text import describe
from torsion.server.core.jobs import job_records, rerun_resources, transitions
from torsion.server.core.jobs.control import (
    bad_state,
    check_hold_rights,
    note_of,
    selected_runs,
    selection,
    with_holds,
)
from torsion.server.core.nodes import remade_jobs
from torsion.server.core.run import obits, stop
from torsion.server.core.state import ServerState
from torsion.server.core.submit import admission, quota
from torsion.server.core.tasks import task_dependencies

_MembersByTask = dict[int, Ranges]


def rerun(state: ServerState, requestor: Requestor, job: Job, request: requests.RerunJob) -> Done:
    members, live = selection(job, request), []
    if job.spec.interactive or not (job.spec.rerunnable or request.failed_only):
        raise Refused(Code.NOT_RERUNNABLE, "it is interactive, or was submitted with -r n")
    if request.failed_only:
        again, revived = _to_repair(state, requestor, job, members, request.abandoned_only)
    else:
        live = [r for r in selected_runs(state, job, members) if not r.stop or r.stop.requeue]
        # Finished members run again only if named, or if the whole job has finished.
        ended = {t.id: t.succeeded | t.failed | t.deleted for t in job.tasks}
        again, revived = _among(ended, members) if members or job.ended else {}, {}
        if request.force:
            requestor.require(Role.OPERATOR, "qrerun -f")
        if again:
            _require_right_to_repeat(requestor, job)
        if not live and not again:
            raise bad_state(job.state)
    note, reason = note_of(job, request.message), because(ReasonKind.RERUN, by=str(requestor))
    if note:
        reason = because(ReasonKind.RERUN_WITH_NOTE, by=str(requestor), note=note)
    asked = ",".join(f"{name}={value}" for name, value in request.resources.items())
    if again or revived or asked:
        which = (f" (tasks {members})" if members else "") + (asked and f" with {asked}") + note
        which += ", since its dependencies may hold again" * bool(revived and not again)
        both = {n: again.get(n, EMPTY) | revived.get(n, EMPTY) for n in again | revived}
        job = reopen(state, requestor, job, both, which, request.resources, keep_holds=not again)
    for run in live:
        decision = StopDecision(reason, stop.kill_delay(state, job), requeue=True)
        if request.force:
            obits.end_without_obits(state, state.runs[run.key], decision)
        else:
            stop.stop_run(state, state.runs[run.key], decision)
    done = Done(_outcome(state, job, again, revived, asked) if request.failed_only else ())
    if request.dry_run:
        raise DryRun(done)
    return done


def _require_right_to_repeat(requestor: Requestor, job: Job) -> None:
    if requestor.role < Role.OPERATOR and any(t.failed or t.abandoned for t in job.tasks):
        detail = "add --failed to run again what failed; only an operator may repeat all of a job"
        raise Refused(Code.UNAUTHORIZED, detail)
    requestor.require(Role.OPERATOR, "qrerun of finished work without --failed")


def _among(by_task: _MembersByTask, members: Ranges | None) -> _MembersByTask:
    chosen = {task: each & members if members else each for task, each in by_task.items()}
    return {task: each for task, each in chosen.items() if each}


def _to_repair(
    state: ServerState, requestor: Requestor, job: Job, members: Ranges | None, only_revive: bool
) -> tuple[_MembersByTask, _MembersByTask]:
    """Returns the members that failed, and the abandoned ones whose dependencies may now hold."""
    # A job that stopped at its first failure, or at its run time, deleted the rest for that.
    failed = {t.id: t.failed | t.deleted if job.stop_is_failure else t.failed for t in job.tasks}
    again, revived, obstacle = {} if only_revive else _among(failed, members), {}, None
    if _among({task.id: task.abandoned for task in job.tasks}, members):
        own = list(dependency_pages.of(state, job))
        own = dependencies.renewed(state, requestor, job) if job.ended else own
        revived = _among(revival.revivable(job, own), members)
        obstacle = revival.obstacle(job, own)
    if again or revived:
        return again, revived
    if obstacle:
        raise _still_broken(state, requestor, obstacle)
    cancelled = any(task.deleted for task in job.tasks)
    advice = f", and `job requeue {job.number}` runs again what was deleted" * cancelled
    raise bad_state(job.state, f"; no task has failed{advice}")


def _still_broken(state: ServerState, requestor: Requestor, dependency: Dependency) -> Refused:
    detail = f"its dependency {describe(dependency, state.suffix)} still cannot hold"
    parent = state.jobs.get(dependency.job) or requestor.prefetched.jobs.get(dependency.job)
    if parent and (command := revival.next_command(dependency, parent)):
        allowed = requestor.owns(parent) or requestor.role >= Role.OPERATOR
        detail += f"; run `{command}` first" if allowed else "; its owner must rerun that job first"
    return Refused(Code.BAD_DEPENDENCY, detail)


def _outcome(
    state: ServerState, job: Job, again: _MembersByTask, revived: _MembersByTask, asked: str
) -> tuple[str, ...]:
    def line(verb: str, by_task: _MembersByTask) -> str:
        text = f"{verb} {state.id_of(job)} ({job.spec.name})"
        if job.array:
            text += f", task{'s' * (len(by_task[1]) > 1)} {transitions.abridged(by_task[1])}"
        elif job.composed:
            text += f", {sum(map(len, by_task.values()))} of {len(job.members)} tasks"
        return text + (asked and f", with {asked}")

    waits = " and stays held" if job.holds else ""
    pairs = ("rerunning", again), ("revived", revived)
    return tuple(line(verb, by_task) + waits for verb, by_task in pairs if by_task)


def reopen(
    state: ServerState,
    requestor: Requestor,
    job: Job,
    again: _MembersByTask,
    which: str,
    resources: Resources | None = None,
    keep_holds: bool = False,
) -> Job:
    """Queues the ended members in `again`, and any tasks that were skipped."""
    if job.from_clusrun:
        raise Refused(Code.NOT_RERUNNABLE, "it came from clusrun; run that again")
    if any(remade_jobs.is_remade(job.task(each)) for each in again):
        detail = "what it ran was lost when the store went back in time; submit it anew"
        raise Refused(Code.NOT_RERUNNABLE, detail)
    if job.queue not in state.queues:
        raise Refused(Code.UNKNOWN_QUEUE, f"its queue {job.queue} is gone; submit the job anew")
    queue, archived = state.queues[job.queue], job.number not in state.jobs
    if archived:
        state.write(Unarchive(job.number, job))
    before = sum(task.unfinished for task in job.tasks)
    again = {task.id: task.deleted for task in job.tasks if task.skipped} | again
    tasks = (_reopened(t, again[t.id]) if t.id in again else t for t in job.tasks)
    job = replace(job, tasks=tuple(tasks), stopped=None, stop_is_failure=False)
    job = task_dependencies.settled(job, state.now)
    if not (unfinished := sum(task.unfinished for task in job.tasks)):
        raise Refused(Code.BAD_STATE, "those tasks depend on one that failed; requeue that first")
    if resources:
        job = rerun_resources.with_resources(state, requestor, job, resources)
        job = admission.fitted(state, job, queue)
    else:
        job = admission.with_account(state, job)
        admission.require_fit(state, job, queue, job.tasks)
    admission.require_room(state, job, queue, unfinished - before)
    job_records.trace(state, job, f"Job Rerun at request of {requestor}{which}")
    job_records.account(state, job, "R", "")
    if job.ended:
        renewed = dependencies.renewed(state, requestor, job)
        job = gates.with_gates(_unended(state, requestor, job, keep_holds), renewed)
        job = dependency_pages.save_all(state, job, renewed)
    else:
        overdue = 0 < job.deadline <= state.now
        job = gates.with_gates(job, dependency_pages.of(state, job))
        job = transitions.save(state, replace(job, started_at=state.now) if overdue else job)
    # What a job in the history holds has stopped counting against its owner's quota.
    if (returned := archived and bool(job.quota_bytes)) or resources:
        quota.charge(state, job.number, {}, new_tasks=returned)
    dependencies.on_rerun(state, job)
    return state.jobs[job.number]


def _unended(state: ServerState, requestor: Requestor, job: Job, keep_holds: bool) -> Job:
    job = replace(job, exit_status=None, eligible_at=0.0, started_at=0.0, ended_at=0.0)
    job = replace(job, deferred=job.spec.not_before > state.now)
    if keep_holds and job.holds:  # The job's end has replaced the record of who held it.
        own = job.holds == "u"
        kind = ReasonKind.HELD if own else ReasonKind.HELD_BY_STAFF
        by = job.owner.user if own else "an operator"
        reason = because(kind, by=by, at=job.queued_at, kinds=job.holds, job=job.number)
        return replace(job, server_hold="", reason=reason)
    check_hold_rights(requestor, job.holds.replace("s", "o"))
    return with_holds(state, requestor, replace(job, restored=None), "")


def _reopened(task: Task, members: Ranges) -> Task:
    # A member that was deleted before it ran has used no attempt.
    task = transitions.with_attempt(task, members - task.never_run)
    task = move_members(task, MemberEvent.REOPEN, members)
    task = move_members(task, MemberEvent.HOLD, task.abandoned_held & members)
    return replace(
        task,
        interrupted=task.interrupted - members,
        abandoned=task.abandoned - members,
        abandoned_held=task.abandoned_held - members,
        result=None,
        reason=task.reason if task.deleted else None,
        skipped=task.skipped and bool(task.deleted),
        ended_at=0.0,
    )
