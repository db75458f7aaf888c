"""Steps that many handlers share: saving, holding and aborting a job, and completing it.

The states themselves, and the changes that are allowed, are in `torsion.model.job.states`.
"""

from hashlib import blake2b
from itertools import islice

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.job.job import Job
from torsion.model.job.naming import subtask_id_of
from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.run import ExitStatus, Run
from torsion.model.job.states import MemberEvent, move_members
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.protocol.client.job_summary import counts_of
from torsion.server.core.jobs import job_records
from torsion.server.core.run import recall
from torsion.server.core.state import ServerState
from torsion.server.core.tasks import task_dependencies


def save(state: ServerState, job: Job) -> Job:
    eligible_at = job.eligible_at or (state.now if job.eligible else 0.0)
    job = replace(job, modified_at=state.now, eligible_at=eligible_at)
    if state.series.by_task and job.has_members and job.number in state.jobs:
        recall.after_change(state, state.jobs[job.number], job)
    state.put(job)
    return job


def with_task(job: Job, task: Task) -> Job:
    return replace(job, tasks=(*job.tasks[: task.id - 1], task, *job.tasks[task.id :]))


def with_shape(job: Job) -> Job:
    """Returns the job with a fresh hash of all that the scheduler groups jobs by."""
    spec = job.spec
    who = job.queue, job.owner.user, job.group, spec.account, spec.priority
    what = sorted(spec.resources.items()), spec.exclusive, spec.strict, job.avoid
    runtime = spec.runtime and (spec.runtime, "walltime" in job.defaulted)
    cap = spec.max_cores and (spec.max_cores, job.number)
    text = repr((who, what, runtime, cap)) + spec.project + "\0" * spec.direct
    return replace(job, shape=blake2b(text.encode(), digest_size=8).hexdigest())


def notify_dependants(state: ServerState, job: Job, members: Ranges | None = None) -> None:
    """Notes that these members, or any if None, have started or ended. `settle` acts on that."""
    if named := state.index.dependants.by_parent.get(job.number):
        changed = state.index.unsettled.setdefault(job.number, set())
        changed.add(None)
        if members is None:
            changed.update(named)
        elif len(members) < len(named):
            changed.update(member for member in members if member in named)
        else:
            changed.update(member for member in named if member is not None and member in members)


def with_attempt(task: Task, members: Ranges) -> Task:
    """Returns the task with one more attempt counted for each of the members."""
    layers, carried = [], members
    for layer in task.retried:
        layers.append(layer | carried)
        carried &= layer
    if carried:
        layers.append(carried)
    return replace(task, retried=tuple(layers))


def deleted_status(state: ServerState, otherwise: int = ExitStatus.DELETED) -> int:
    chosen = state.settings.number("exit_code_canceled_job")
    return int(otherwise) if chosen is None else chosen


def cancel_waiting(
    state: ServerState, job: Job, members: Ranges | None, reason: Reason, aborted: bool
) -> Job:
    """Deletes those of `members` that have not started. None stands for all members."""
    tasks = list(job.tasks)
    for task in job.tasks:
        if gone := task.idle if members is None else task.idle & members:
            tasks[task.id - 1] = move_members(
                task,
                MemberEvent.CANCEL,
                gone,
                result=None,
                reason=reason,
                skipped=False,
                gated=task.gated - gone,
            )
    job = replace(job, tasks=tuple(tasks))
    return conclude(state, job, deleted_status(state), reason, aborted, None)


def abort(state: ServerState, job: Job, reason: Reason) -> None:
    job_records.trace(state, job, sentence(reason))
    job_records.account(state, job, "A", "")
    job = replace(job, stopped=reason, stop_is_failure=False)
    cancel_waiting(state, job, None, reason, aborted=True)


def hold(state: ServerState, job: Job, reason: Reason) -> None:
    """Places a user hold, so that the owner can fix the cause and release the job."""
    if "u" not in job.holds:
        job_records.trace(state, job, sentence(reason))
        job_records.mail_owner(state, job, "a", job_records.HELD, reason, None)
        job = replace(job, holds=job.holds + "u", server_hold="u", reason=reason)
    save(state, job)


def conclude(
    state: ServerState, job: Job, exit_status: int, reason: Reason, aborted: bool, run: Run | None
) -> Job:
    """Saves a job whose members just ended with this status, and completes it if none is left."""
    job = _with_ended_tasks(state, job)
    if job.number in state.index.dependants:
        notify_dependants(state, job, _just_ended(state.jobs.get(job.number), job, run))
    if not all(task.over for task in job.tasks) or (job.configuring and not job.stopped):
        return save(state, job)
    if job.has_members:
        counts = counts_of(job.tasks)
        whole = job.tasks and not counts.canceled
        exit_status = 1 if counts.failed else 0 if whole else deleted_status(state)
        aborted |= bool(counts.failed)
        if job.composed and job.stopped and not whole:
            reason = job.stopped
        elif counts.finished or counts.failed:
            reason = summary(job)
        run = None
    job = replace(job, exit_status=exit_status, reason=reason, ended_at=state.now)
    job = save(state, replace(job, deferred=False, configuring=False))
    points = "a" * aborted + "e" * bool(run or job.has_members) + "f" * bool(exit_status)
    headline = job_records.ABORTED if aborted and not job.has_members else job_records.TERMINATED
    job_records.mail_owner(state, job, points, headline, reason, run)
    return job


def _just_ended(before: Job | None, job: Job, run: Run | None) -> Ranges | None:
    """Returns the run's member and those just deleted or skipped, or None if that is unknown."""
    if before is None:
        return None
    ended = job.members.only(run.id.member) if run else EMPTY
    for old, new in zip(before.tasks, job.tasks, strict=True):
        if new.deleted is not old.deleted:
            ended |= new.deleted - old.deleted
    return ended


def _with_ended_tasks(state: ServerState, job: Job) -> Job:
    just_ended = [task for task in job.tasks if not task.ended_at and task.over]
    if not just_ended:
        return job
    tasks = list(job.tasks)
    for task in just_ended:
        tasks[task.id - 1] = replace(task, ended_at=state.now, blocked=False)
    return task_dependencies.settled(replace(job, tasks=tuple(tasks)), state.now)


def summary(job: Job) -> Reason:
    """Says how many of the members of an array or a composed job are in each state."""
    return _tasks_summary(job) if job.composed else _array_summary(job)


def _array_summary(job: Job) -> Reason:
    task = job.tasks[0]
    sets = ("succeeded", task.succeeded), ("failed", task.failed), ("deleted", task.deleted)
    counts = {name: len(members) for name, members in sets}
    counts |= {"running": task.running, "waiting": len(task.waiting), "held": len(task.held)}
    tally, total = _tally(counts), len(task.spec.members)
    if not task.failed:
        return because(ReasonKind.ARRAY, total=total, tally=tally)
    failed = abridged(task.failed)
    return because(
        ReasonKind.ARRAY_WITH_FAILURES, total=total, tally=tally, failed=failed, job=job.number
    )


def abridged(members: Ranges) -> str:
    shown = Ranges(tuple(islice(members.stretches(), 20)), members.step)
    return f"{shown}{',...' if shown.last < members.last else ''}"


def _tasks_summary(job: Job) -> Reason:
    counts = counts_of(job.tasks)
    order = "finished", "failed", "canceled", "running", "queued"
    tally = _tally({name: getattr(counts, name) for name in order}) or "none"
    if not counts.failed:
        return because(ReasonKind.TASKS, tally=tally)
    members = islice((member for task in job.tasks for member in task.failed), 5)
    ids = [subtask_id_of(job, member) for member in members]
    failed = ", ".join(ids) + (", ..." if counts.failed > len(ids) else "")
    return because(
        ReasonKind.TASKS_WITH_FAILURES, tally=tally, failed=failed, first=ids[0], job=job.number
    )


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)
