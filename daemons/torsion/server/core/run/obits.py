"""What the end of a run means for its job: finished, back in the queue, or held."""

import signal

from msgspec.structs import replace

from torsion.formats.reasons import sentence, words
from torsion.formats.torque import accounting
from torsion.model.cluster.sharing import FairShareUsage
from torsion.model.job.exit_codes import is_valid
from torsion.model.job.job import Job
from torsion.model.job.run import EndKind, ExitStatus, Obit, PartState, Run
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.model.resources.placement import FreeResources, place
from torsion.protocol.store.commits import MemberEnded
from torsion.server.core.jobs import job_records, retention, transitions
from torsion.server.core.state import ServerState
from torsion.server.core.tasks import task_dependencies

MAX_UNFIT_NODES = 3
ATTEMPTS_BEFORE_HOLD = 20
_SIGNAL_OF_STATUS = {256 + each.value: each.name for each in signal.Signals}


def on_run_over(state: ServerState, run: Run, obit: Obit) -> None:
    job, stop = state.jobs[run.id.job], run.stop
    state.drop(run)
    run = replace(run, ended_at=state.now)
    if run.began and run.slots:
        _charge(state, job, run)
    cause = obit.reason or exit_reason(obit.exit_status)
    # A first part that was sent and then lost may have started, whether or not it said so.
    sent = run.parts[0].state is not PartState.UNSENT
    may_have_run = run.began or (sent and obit.kind is EndKind.LOST)
    # Such a fault differs from one subtask to the next, so it fails that one and holds no job.
    unstartable = obit.kind is EndKind.UNFIT and job.composed and obit.task_at_fault
    if stop and stop.requeue:
        _requeue(state, job, run, stop.reason)
    elif stop:
        own = obit.exit_status if run.began and obit.kind is EndKind.EXITED else ExitStatus.DELETED
        _finish(state, job, run, obit, transitions.deleted_status(state, own), stop.reason)
    elif obit.kind is EndKind.EXITED:
        again = obit.exit_status == state.settings.number("automatic_requeue_exit_code")
        if again and job.spec.rerunnable:
            _requeue(state, job, run, cause)
        else:
            _finish(state, job, run, obit, obit.exit_status, _verdict(job, run, obit, cause))
    elif unstartable or (job.immediate and not may_have_run):
        why = because(ReasonKind.TASK_UNSTARTABLE, node=run.parts[0].node, cause=words(cause).cause)
        _finish(state, job, run, obit, ExitStatus.START_FAILED, why)
    elif may_have_run and not job.spec.rerunnable:
        lost = because(ReasonKind.LOST, node=run.ended_on, cause=words(cause).cause)
        _finish(state, job, run, obit, ExitStatus.LOST, lost)
    elif obit.kind is EndKind.UNFIT:
        _try_elsewhere(state, job, run, obit, cause)
    else:
        _requeue(
            state,
            job,
            run,
            because(ReasonKind.REQUEUED, node=run.ended_on, cause=words(cause).cause),
        )


def exit_reason(status: int) -> Reason:
    if name := _SIGNAL_OF_STATUS.get(status):
        return because(ReasonKind.SIGNALLED, signal=name, status=status)
    return because(ReasonKind.EXITED, status=status)


def _valid_codes(job: Job, run: Run) -> str:
    return job.task(run.id.task).spec.valid_exit_codes or job.spec.valid_exit_codes


def _verdict(job: Job, run: Run, obit: Obit, cause: Reason) -> Reason:
    status, valid = obit.exit_status, _valid_codes(job, run)
    if not job.composed or obit.reason or status in _SIGNAL_OF_STATUS:
        return cause
    if valid and not is_valid(status, valid):
        return because(ReasonKind.TASK_EXIT_INVALID, status=status, valid=valid)
    return because(ReasonKind.TASK_EXITED, status=status)


def _try_elsewhere(state: ServerState, job: Job, run: Run, obit: Obit, cause: Reason) -> None:
    avoid = tuple(dict.fromkeys((*job.avoid, run.ended_on)))
    others = (FreeResources.whole(node) for node in state.nodes.values() if node.name not in avoid)
    hopeless = len(avoid) >= MAX_UNFIT_NODES or place(job.for_run(run).request, others) is None
    if hopeless and job.spec.interactive:
        _finish(state, job, run, obit, ExitStatus.START_FAILED, cause)
        return
    job = transitions.with_shape(replace(job, avoid=avoid))
    job = _requeue(
        state, job, run, because(ReasonKind.REQUEUED, node=run.ended_on, cause=words(cause).cause)
    )
    if hopeless and not (job.stopped or job.ended):
        nodes, why = ", ".join(avoid), sentence(cause)
        transitions.hold(
            state, job, because(ReasonKind.UNFIT, nodes=nodes, cause=why, job=state.id_of(job))
        )


def _requeue(state: ServerState, job: Job, run: Run, reason: Reason) -> Job:
    """The job keeps its rank and its age, and so its place in the queue."""
    task, member = job.task(run.id.task), run.id.member
    task = transitions.retried(
        replace(task, running=task.running - 1), task.spec.members.only(member)
    )
    job = transitions.with_task(job, task)
    job = transitions.save(state, job if job.holds else replace(job, reason=reason))
    job_records.trace(state, job, sentence(reason), member)
    if run.began:
        job_records.account(state, job, "R", "", member)
    if job.stopped:
        transitions.cancel_waiting(state, job, None, job.stopped, aborted=False)
    elif task.blocked:  # what it depends on was run again meanwhile, and may have failed
        job = task_dependencies.settled(job, state.now)
        transitions.conclude(state, job, transitions.deleted_status(state), reason, False, None)
    elif run.id.attempt % ATTEMPTS_BEFORE_HOLD == 0 and not run.stop:
        last, job_id = sentence(reason), state.id_of(job)
        transitions.hold(
            state,
            job,
            because(ReasonKind.RESTLESS, attempts=run.id.attempt, cause=last, job=job_id),
        )
    return state.jobs[job.number]


def _finish(
    state: ServerState, job: Job, run: Run, obit: Obit, status: int, reason: Reason
) -> None:
    task, member, status = job.task(run.id.task), run.id.member, int(status)
    if obit.undelivered:
        reason = because(
            ReasonKind.UNDELIVERED, cause=sentence(reason), note=sentence(obit.undelivered)
        )
    run = replace(run, obit=Obit(obit.kind, status, reason))
    valid = is_valid(status, _valid_codes(job, run))
    outcome = "deleted" if run.stop else "succeeded" if valid else "failed"
    own = task.spec.members.only(member)
    task = replace(task, running=task.running - 1, **{outcome: getattr(task, outcome) | own})
    if run.stop:
        task = replace(task, interrupted=task.interrupted | own)
    if not task.spec.array:
        task = replace(task, result=run)
    elif run.stop or retention.has_room_for_run(state, job, task, valid):
        state.write(MemberEnded(run))
    job_records.trace(state, job, sentence(reason), member, source="M" if obit.reason else "S")
    usage = accounting.fields(accounting.used(run.usage))
    job_records.trace(state, job, f"Exit_status={status} {usage}", member)
    if run.began:
        job_records.account(
            state, job, "E", accounting.ended(job.for_task(task), run, status), member
        )
    elif not run.stop:
        job_records.account(state, job, "A", "", member)
    by_another = run.stop is not None and run.stop.by_another
    aborted = status < 0 or by_another or obit.undelivered is not None
    transitions.conclude(state, transitions.with_task(job, task), status, reason, aborted, run)


def _charge(state: ServerState, job: Job, run: Run) -> None:
    half_life = state.settings.seconds("fairshare_half_life")
    slots = run.slots
    if run.exclusive:
        slots = sum(state.nodes[part.node].np for part in run.parts)
    used = slots * max(0.0, run.ended_at - run.started_at)
    for kind, name in (
        ("user", job.owner.user),
        ("group", job.group),
        ("account", job.spec.account),
    ):
        if name:
            fresh = FairShareUsage(kind, name)
            before = state.consumption.get(fresh.key, fresh).decayed(state.now, half_life)
            state.put(FairShareUsage(kind, name, before + used, state.now))
