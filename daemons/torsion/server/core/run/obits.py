"""A job's exit, from the node's report to the job's new state, as in Torque's req_jobobit.c.

`on_part_report` receives the obit of one part, and `_on_part_ended` applies it to the run. Once no
part is live, `on_run_over` finishes or requeues the member. What each obit means is in the tables
of `torsion.model.job.states`.
"""

import signal
from typing import assert_never

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.formats.torque import accounting
from torsion.model.cluster.node import Node
from torsion.model.job import states
from torsion.model.job.exit_codes import is_valid
from torsion.model.job.job import Job
from torsion.model.job.naming import subtask_id_of
from torsion.model.job.run import EndKind, ExitStatus, Obit, Part, PartState, Run, StopDecision
from torsion.model.job.states import Condition, MemberEvent, PartEvent, PartOutcome, RunOutcome
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.model.resources.placement import FreeResources, place
from torsion.protocol.mom import AckObit, EndedMember, KillRun, PartReport
from torsion.protocol.store.commits import MemberEnded
from torsion.server.core.earlier_rows import upgraded_obit
from torsion.server.core.jobs import job_records, retention, transitions
from torsion.server.core.nodes import faults, restore
from torsion.server.core.run import preemption, series, start, steps, stop, usage
from torsion.server.core.run.parts import (
    find_live_part,
    job_of,
    live_parts,
    order_modify,
    with_parts,
)
from torsion.server.core.state import ServerState
from torsion.server.core.tasks import task_dependencies

MAX_UNFIT_NODES = 3
ATTEMPTS_BEFORE_HOLD = 20
_SIGNAL_OF_STATUS = {256 + each.value: each.name for each in signal.Signals}


def on_part_report(
    state: ServerState, node: Node, report: PartReport, repeat_orders: bool = False
) -> None:
    """A node says that a part is up or has ended. A heartbeat's reports also repeat lost orders."""
    found = find_live_part(state, report.run, node.name)
    if found is None:
        _on_unexpected_report(state, node, report)
        return
    run, part = found
    if report.spool and report.spool != part.spool:
        return
    steps.note_report(state, node.name, report)
    ran = report.obit is not None and report.obit.kind is EndKind.EXITED
    if part.state is PartState.SENT and (report.up or ran):
        run = start.on_part_up(state, run, part, report.session)
        part = run.part_on(node.name) or part
    if report.obit:
        if report.obit.kind is EndKind.NODE_FAULT and node.fault is None:
            # The node's heartbeat was lost. Without this, the next job would go straight there.
            faults.set_fault(state, node, report.obit.reason)
        part = replace(part, steps=report.steps) if report.steps else part
        _on_part_ended(state, run, part, report.obit)
        state.order(node.name, AckObit(run.id))
        if run.key in state.runs:
            abandon_unreachable_sisters(state, state.runs[run.key])
    elif repeat_orders and (run.stop or run.obit):
        stop.order_kill(state, run, part)
    elif repeat_orders and report.up:
        wanted = run.suspended, job_of(state, run).spec.resources
        if (report.suspended, report.resources) != wanted:
            order_modify(state, run, part)


def _on_unexpected_report(state: ServerState, node: Node, report: PartReport) -> None:
    """The part is stale and is killed, unless it started after the backup that was restored."""
    known = report.run in state.load(node.name).parts
    if not known and restore.started_since_backup(state, report.run):
        restore.leave_alone(state, node, report)
    elif not report.obit:
        state.order(node.name, KillRun(report.run, grace=0, stale=True))
    if report.obit:
        state.order(node.name, AckObit(report.run))


def lose_part(state: ServerState, run: Run, part: Part, reason: Reason) -> None:
    """Ends a part whose obit will never come."""
    last = usage.with_last_usage(state, run, part).usage
    part = replace(part, steps=steps.last_steps(state, run, part))
    _on_part_ended(state, run, part, Obit(EndKind.LOST, reason=reason, usage=last))


def end_earlier(state: ServerState, run: Run, ended: EndedMember, at: float) -> None:
    """Ends the run of a member whose series has since moved on."""
    if run.parts[0].state is PartState.SENT:
        run = start.on_part_up(state, run, run.parts[0], ended.session)
    part = replace(run.parts[0], steps=ended.steps)
    _on_part_ended(state, replace(run, ended_at=at), part, ended.obit)


def abandon_unreachable_sisters(state: ServerState, run: Run) -> None:
    """A sister's node that is down gets its grace period only if the outcome depends on it.

    That is so while the script runs, and after it has failed, perhaps for want of that node.
    """
    if _failed_by_itself(run.obit):
        return
    for sister in run.parts[1:]:
        down = state.nodes[sister.node].down
        found = find_live_part(state, run.id, sister.node) if down else None
        if found and found[0].parts[0].state not in states.LIVE_PART_STATES:
            lose_part(state, *found, because(ReasonKind.WENT_DOWN, node=sister.node))


def check_total_cput(state: ServerState, run: Run, reporting: Part) -> None:
    """Each node enforces the limit on its own part, and only the server sees their sum."""
    if len(run.parts) == 1 or reporting.node != run.parts[0].node or run.stop or run.obit:
        return
    allowed = job_of(state, run).request.limits.cpu_time
    if allowed and (used := round(usage.usage_so_far(state, run).cput)) > allowed:
        reason = because(ReasonKind.TOTAL_CPUT_EXCEEDED, used=used, limit=allowed)
        run = replace(run, obit=Obit(EndKind.EXITED, ExitStatus.CPUT, reason))
        state.put(run)
        stop.kill_live_parts(state, run)


def end_without_obits(state: ServerState, run: Run, decision: StopDecision) -> None:
    """For qdel -p and qrerun -f: the run is over now, and its nodes kill it when they can."""
    run = replace(steps.with_live_steps(state, run), stop=decision, suspended=False)
    for part in live_parts(run):
        state.order(part.node, KillRun(run.id, decision.grace, part.spool, stale=decision.requeue))
    run = with_parts(run, *(usage.with_last_usage(state, run, part) for part in live_parts(run)))
    on_run_over(state, run, run.obit or Obit(EndKind.LOST))


def _on_part_ended(state: ServerState, run: Run, part: Part, obit: Obit) -> None:
    job, first = state.jobs[run.id.job], part.node == run.parts[0].node
    if first and retention.has_output_to_keep(job, run.id.attempt, obit):
        if kept := retention.keep_output(state, job, run.id, obit):
            state.put(replace(job, kept_bytes=job.kept_bytes + kept))
        run = replace(run, printed=obit.printed)
    obit = replace(upgraded_obit(obit), printed=0, output=b"")
    run = with_parts(run, states.advance_part(part, PartEvent.END, usage=obit.usage))
    tolerant, script_failed = job.spec.fault_tolerant, _failed_by_itself(run.obit)
    out_of_memory = obit.exit_status == ExitStatus.MEMORY
    conditions = {
        Condition.SISTER_MAY_BE_LOST: tolerant and not first and run.began and not run.obit,
        Condition.SISTER_WAS_STOPPED: run.stop and not first and not obit.reason,
        Condition.FIRST_OBIT: not run.obit,
        Condition.OUTPUT_UNDELIVERED: first and obit.undelivered,
        Condition.SCRIPT_FAILED_WITHOUT_NODE: script_failed and not tolerant,
        Condition.SCRIPT_FAILED_WITHOUT_RANK: script_failed and out_of_memory,
    }
    earlier = run.obit or obit
    match states.outcome_of(states.PART_OBIT_RULES, obit.kind, conditions):
        case PartOutcome.END_RUN:
            run = replace(run, obit=obit, ended_on=part.node)
            stop.kill_live_parts(state, run)
        case PartOutcome.NOTE_UNDELIVERED:
            run = replace(run, obit=replace(earlier, undelivered=obit.undelivered))
        case PartOutcome.BLAME_LOST_NODE:
            run = replace(run, obit=obit, ended_on=part.node)
        case PartOutcome.BLAME_MEMORY:
            obit = replace(obit, undelivered=earlier.undelivered)
            run = replace(run, obit=obit, ended_on=part.node)
    if live_parts(run):
        state.put(run)
    else:
        on_run_over(state, run, run.obit or obit)
        _stop_job_at_first_failure(state, run)


def _failed_by_itself(obit: Obit | None) -> bool:
    """Whether the script exited with an error, and no limit or fault is known to be the cause."""
    return bool(obit and obit.kind is EndKind.EXITED and obit.exit_status and not obit.reason)


def _stop_job_at_first_failure(state: ServerState, run: Run) -> None:
    job, member = state.jobs[run.id.job], run.id.member
    applies = job.spec.fail_on_task_failure and not (job.ended or job.stopped)
    if applies and member in job.task(run.id.task).failed:
        reason = because(ReasonKind.FIRST_FAILURE, task=subtask_id_of(job, member), job=job.number)
        stop.stop_job(state, job, reason)


def on_run_over(state: ServerState, run: Run, obit: Obit) -> None:
    """Frees the run's slots, and finishes or requeues its member."""
    state.drop(run)
    if run.series:
        run = series.without_series(series.take_back(state, run, 0, obit.kind is EndKind.LOST))
    job = state.jobs[run.id.job]
    run = preemption.with_final_stop(job, replace(run, ended_at=run.ended_at or state.now))
    run = usage.settle(state, job, run, obit)
    cause = obit.reason or exit_reason(obit.exit_status)
    stop_reason = run.stop.reason if run.stop else cause
    match states.outcome_of(states.RUN_OBIT_RULES, obit.kind, _conditions(state, job, run, obit)):
        case RunOutcome.FINISH:
            _finish(state, job, run, obit, obit.exit_status, final_reason(job, run, obit, cause))
        case RunOutcome.DELETE:
            exited = run.began and obit.kind is EndKind.EXITED
            status = obit.exit_status if exited else ExitStatus.DELETED
            _finish(state, job, run, obit, transitions.deleted_status(state, status), stop_reason)
        case RunOutcome.FAIL_TO_START:
            reason = because(ReasonKind.TASK_UNSTARTABLE, node=run.parts[0].node, cause=cause)
            _finish(state, job, run, obit, ExitStatus.START_FAILED, reason)
        case RunOutcome.FAIL_AS_LOST:
            reason = because(ReasonKind.LOST, node=run.ended_on, cause=cause)
            _finish(state, job, run, obit, ExitStatus.LOST, reason)
        case RunOutcome.RERUN:
            _requeue(state, job, run, stop_reason)
        case RunOutcome.REQUEUE_BY_EXIT_CODE:
            _requeue(state, job, run, cause)
        case RunOutcome.REQUEUE_ELSEWHERE:
            _requeue_elsewhere(state, job, run, obit, cause)
        case RunOutcome.REQUEUE:
            _requeue(state, job, run, because(ReasonKind.REQUEUED, node=run.ended_on, cause=cause))
        case unknown:
            assert_never(unknown)


def _conditions(state: ServerState, job: Job, run: Run, obit: Obit) -> dict[Condition, object]:
    # A first part that was sent and then lost may have started, whether or not it said so.
    sent = run.parts[0].state is not PartState.UNSENT
    may_have_run = run.began or (sent and obit.kind is EndKind.LOST)
    requeue_code = state.settings.number("automatic_requeue_exit_code")
    return {
        Condition.STOPPED_FOR_RERUN: run.stop and run.stop.requeue,
        Condition.STOPPED: run.stop,
        Condition.REQUEUE_EXIT_CODE: obit.exit_status == requeue_code and job.spec.rerunnable,
        Condition.SUBTASK_AT_FAULT: obit.task_at_fault and not job.origin.has_script,
        Condition.CLUSRUN_NEVER_RAN: not may_have_run and job.from_clusrun,
        Condition.MUST_NOT_RUN_TWICE: may_have_run and not job.spec.rerunnable,
    }


def exit_reason(status: int) -> Reason:
    if name := _SIGNAL_OF_STATUS.get(status):
        return because(ReasonKind.SIGNALLED, signal=name, status=status)
    return because(ReasonKind.EXITED, status=status)


def valid_codes(job: Job, run: Run) -> str:
    return job.task(run.id.task).spec.valid_exit_codes or job.spec.valid_exit_codes


def final_reason(job: Job, run: Run, obit: Obit, cause: Reason) -> Reason:
    """A task of a composed job that exited by itself is described by its exit code."""
    status, valid = obit.exit_status, valid_codes(job, run)
    if job.origin.has_script or obit.reason or status in _SIGNAL_OF_STATUS:
        return cause
    if valid and not is_valid(status, valid):
        return because(ReasonKind.TASK_EXIT_INVALID, status=status, valid=valid)
    return because(ReasonKind.TASK_EXITED, status=status)


def _finish(
    state: ServerState, job: Job, run: Run, obit: Obit, status: int, reason: Reason
) -> None:
    task, member, status = job.task(run.id.task), run.id.member, int(status)
    if obit.undelivered:
        reason = because(ReasonKind.UNDELIVERED, cause=reason, note=obit.undelivered)
    run = replace(run, obit=Obit(obit.kind, status, reason))
    valid, own = is_valid(status, valid_codes(job, run)), task.spec.members.only(member)
    if run.stop:
        task = states.move_members(
            task, MemberEvent.INTERRUPT, own, interrupted=task.interrupted | own
        )
    else:
        task = states.move_members(task, MemberEvent.SUCCEED if valid else MemberEvent.FAIL, own)
    if not task.spec.array:
        task = replace(task, result=run)
    else:
        seconds = 0.0 if run.stop else obit.usage.walltime
        task = replace(task, pace=series.updated_pace(task, seconds))
        if run.stop or retention.room_for_runs(state, job, task, valid):
            state.write(MemberEnded(run))
    job_records.trace(state, job, sentence(reason), member, source="M" if obit.reason else "S")
    job_records.trace(state, job, accounting.outcome_of(status, run.usage), member)
    if run.began:
        record = accounting.ended(job.for_run(run), run, status)
        job_records.account(state, job, "E", record, member)
    elif not run.stop:
        job_records.account(state, job, "A", "", member)
    by_another = run.stop is not None and run.stop.by_another
    aborted = status < 0 or by_another or obit.undelivered is not None
    transitions.conclude(state, transitions.with_task(job, task), status, reason, aborted, run)


def _requeue(state: ServerState, job: Job, run: Run, reason: Reason) -> Job:
    """The job keeps its rank and its age, and so its place in the queue."""
    task, member = job.task(run.id.task), run.id.member
    own = task.spec.members.only(member)
    task = states.move_members(transitions.with_attempt(task, own), MemberEvent.REQUEUE, own)
    job = transitions.with_task(job, task)
    job = transitions.save(state, job if job.holds else replace(job, reason=reason))
    job_records.trace(state, job, sentence(reason), member)
    if run.began:
        job_records.account(state, job, "R", accounting.requeued(job.for_run(run), run), member)
    if job.stopped:
        transitions.cancel_waiting(state, job, None, job.stopped, aborted=False)
    elif task.blocked:  # a task that it depends on was run again meanwhile, and may have failed
        job = task_dependencies.settled(job, state.now)
        transitions.conclude(state, job, transitions.deleted_status(state), reason, False, None)
    elif run.id.attempt % ATTEMPTS_BEFORE_HOLD == 0 and not run.stop:
        attempts, job_id = run.id.attempt, state.id_of(job)
        held = because(ReasonKind.TOO_MANY_ATTEMPTS, attempts=attempts, cause=reason, job=job_id)
        transitions.hold(state, job, held)
    return state.jobs[job.number]


def _requeue_elsewhere(state: ServerState, job: Job, run: Run, obit: Obit, cause: Reason) -> None:
    """The job avoids this node from now on, and is held if it is unlikely to start anywhere."""
    avoid = tuple(dict.fromkeys((*job.avoid, run.ended_on)))
    others = (FreeResources.whole(node) for node in state.nodes.values() if node.name not in avoid)
    request = state.settings.resources.bind(job.for_run(run).request)
    hopeless = len(avoid) >= MAX_UNFIT_NODES or place(request, others) is None
    if hopeless and job.spec.interactive:
        _finish(state, job, run, obit, ExitStatus.START_FAILED, cause)
        return
    job = transitions.with_shape(replace(job, avoid=avoid))
    job = _requeue(state, job, run, because(ReasonKind.REQUEUED, node=run.ended_on, cause=cause))
    if hopeless and not (job.stopped or job.ended):
        held = because(
            ReasonKind.CANNOT_START, nodes=", ".join(avoid), cause=cause, job=state.id_of(job)
        )
        transitions.hold(state, job, held)
