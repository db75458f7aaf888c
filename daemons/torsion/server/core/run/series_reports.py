"""Follows a series through its node's reports, each of which may tell of many members' ends.

The live run is that of the last member that the server has heard of. A report moves it on to the
member that is now current. The rest of the report is about that member, and `obits` handles it.
"""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from torsion.formats.torque.accounting import RunRecords, outcome_of
from torsion.model.cluster.node import Node
from torsion.model.job.exit_codes import is_valid
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind, Obit, PartState, Run, StopDecision
from torsion.model.job.series import Series
from torsion.model.job.states import MemberEvent, PartEvent, advance_part, move_members
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.model.sharing import ledger
from torsion.protocol.envelopes import ToMom
from torsion.protocol.mom import EndedMember, PartReport, RecallSeries, RepeatSeries
from torsion.protocol.store.commits import MemberEnded
from torsion.server.core.jobs import job_records, retention, transitions
from torsion.server.core.run import obits, recall, series, stop, usage, walltime_mail
from torsion.server.core.state import ServerState


def on_report(
    state: ServerState, node: Node, report: PartReport, repeat_orders: bool = False
) -> None:
    """Takes any report of a part, whether or not it has a series."""
    progress = report.series
    run = state.series.get(report.first_run) if progress else None
    if not (progress and run and run.series and run.parts[0].node == node.name):
        if progress and progress.may_follow and not report.obit:
            state.send(ToMom(node.name, RecallSeries(report.first_run)))
        obits.on_part_report(state, node, report, repeat_orders)
        return
    if report.spool != run.parts[0].spool:
        return
    if report.run.member < run.id.member and not report.obit:
        return  # It is late.
    ended = [each for each in progress.ended if each.member >= run.id.member]
    expected = [run.id.member, *islice(run.series.members, len(ended))]
    if [*(each.member for each in ended), report.run.member] != expected:
        if progress.is_repeat or report.run.member < run.id.member:  # The journal is damaged.
            reason = because(ReasonKind.RECORD_VANISHED, node=node.name)
            obits.lose_part(state, run, run.parts[0], reason)
            obits.on_part_report(state, node, report)
        else:
            state.send(ToMom(node.name, RepeatSeries(run.first_id, run.id.member)))
        return
    if ended:
        run = _move_on(state, run, ended, report)
    run = _take_back(state, run, report, progress.may_follow)
    assert run.series
    if run.series.recalled and run.series.members:
        recall.order_recall(state, run)
    elif run.series.began_at < state.soft_state.reconfigured_at:
        recall.recall(state, run)
    may_need_orders = run.series.recalled or run.suspended or run.stop is not None
    obits.on_part_report(state, node, report, repeat_orders or may_need_orders)


def _take_back(state: ServerState, run: Run, report: PartReport, may_follow: int) -> Run:
    shortened = series.take_back(state, run, may_follow)
    if report.obit:
        shortened = series.take_back(state, shortened, 0, in_doubt=True)
    if shortened is not run:
        state.put(shortened)
    return shortened


def _move_on(state: ServerState, run: Run, ended: Sequence[EndedMember], report: PartReport) -> Run:
    """Finishes the members that have ended, and returns the stored run of the one after them."""
    assert run.series
    job = state.jobs[run.id.job]
    task, started = job.task(run.id.task), run.series.members.head(len(ended))
    requeue_code = state.settings.number("automatic_requeue_exit_code")
    is_plain = not (run.stop or run.resources or started & task.held or started & task.deleted)
    is_plain = is_plain and not job.spec.fail_on_task_failure
    if not is_plain or any(each.obit.exit_status == requeue_code for each in ended):
        for each in ended:
            run = _finish_one(state, run, each)
        return run
    following = _following(state, run, started, ended[-1])
    state.drop(run)
    records = RunRecords(job_for_run := job.for_run(run), run)
    _finish_all(state, job, run, ended, started, records)
    if report.up:  # This is what `start.on_part_up` would do, without storing the run twice.
        part, member = advance_part(following.parts[0], PartEvent.COME_UP), report.run.member
        following = replace(following, parts=(part,), began=True, session=report.session)
        job_records.account(state, job, "S", records.started(member, following.started_at), member)
        walltime_mail.schedule(state, job_for_run, following)
    state.put(following)
    return following


def _following(state: ServerState, run: Run, started: Ranges, ended: EndedMember) -> Run:
    """The run of the last member that has started. It has the room of the one before."""
    assert run.series
    return replace(
        series.with_members(run, run.series.members - started),
        id=run.id.of_member(started.last),
        parts=(replace(run.parts[0], state=PartState.SENT),),
        started_at=_time_of(state, run.series, ended),
        began=False,
        session=0,
        stop=None,
    )


def _time_of(state: ServerState, of_series: Series, ended: EndedMember) -> float:
    return min(state.now, of_series.began_at + ended.at)


def _finish_one(state: ServerState, run: Run, ended: EndedMember) -> Run:
    """The slow path, by way of `obits`, for members that a command or a setting affects."""
    assert run.series
    job, started = state.jobs[run.id.job], run.series.members.head(1)
    following, task = _following(state, run, started, ended), job.task(run.id.task)
    was_deleted, why_deleted = started.first in task.deleted, task.reason
    task = move_members(
        task,
        MemberEvent.START_IN_SERIES,
        started,
        lined_up=task.lined_up - started,
        gated=task.gated - started,
        abandoned=task.abandoned - started,
        abandoned_held=task.abandoned_held - started,
    )
    # The next member runs before this one ends, so that the job is never taken to be over.
    state.put(before := transitions.with_task(job, task))
    alone = series.without_series(run)
    is_final = ended.obit.exit_status != state.settings.number("automatic_requeue_exit_code")
    if run.stop and not run.stop.requeue and is_final:  # It had ended before the kill came.
        alone = replace(alone, stop=None)
    state.put(alone)
    obits.end_earlier(state, alone, ended, following.started_at)
    job = state.jobs[job.number]  # That end may have held or stopped it.
    if (was_deleted or job.stopped) and not run.series.cancelled_gracefully:
        reason = job.stopped or why_deleted or because(ReasonKind.TASK_DELETED)
        following = replace(following, stop=StopDecision(reason, stop.kill_delay(state, job)))
    state.put(following)
    recall.after_change(state, before, job)
    return state.runs[str(following.id)]


def _finish_all(
    state: ServerState,
    job: Job,
    run: Run,
    ended: Sequence[EndedMember],
    started: Ranges,
    records: RunRecords,
) -> None:
    """Does for each member what `obits` does, but changes the job and the balances only once.

    `_finish_one` stores the same, with a longer trace, at about seven times the cost.
    """
    assert run.series
    task, alone, part = job.task(run.id.task), series.without_series(run), run.parts[0]
    valid_codes = obits.valid_codes(job, run)
    room: dict[bool, int] = {}
    failed: list[tuple[int, int]] = []
    final: dict[int, Obit] = {}
    began, kept_bytes, charged = run.started_at, 0, 0
    where = f"Job Run on {part.node} in a series:"
    for each in ended:
        member, obit, at = each.member, each.obit, _time_of(state, run.series, each)
        status, used = obit.exit_status, obit.usage
        if status not in final:
            final[status] = Obit(EndKind.EXITED, status, _reason_of(job, run, obit))
        succeeded = is_valid(status, valid_codes)
        if not succeeded:
            failed.append((member, member))
        charge = alone.charge and usage.with_cost(alone, used).charge
        charged += charge.charged if charge else 0
        printed = 0
        if retention.has_output_to_keep(job, run.id.attempt, obit):
            printed, run_id = obit.printed, run.id.of_member(member)
            kept_bytes += retention.keep_output(state, job, run_id, obit, kept_bytes)
        if succeeded not in room:
            room[succeeded] = retention.room_for_runs(state, job, task, succeeded)
        if room[succeeded] > 0:
            room[succeeded] -= 1
            result = Run(
                RunId(job.number, task.id, member, run.id.attempt),
                (replace(part, state=PartState.ENDED, usage=used, steps=each.steps),),
                began,
                exclusive=run.exclusive,
                began=True,
                session=each.session,
                obit=final[status],
                ended_on=part.node,
                ended_at=at,
                printed=printed,
                charge=charge,
            )
            state.write(MemberEnded(result))
        opening, outcome = records.started(member, began), outcome_of(status, used)
        closing = opening + records.ended(each.session, at, outcome, charge)
        opening = "" if run.began and member == run.id.member else opening
        job_records.note_member(state, job, member, opening, closing, f"{where} {outcome}")
        began = at
    seconds = max(0.0, began - run.started_at)
    total = alone.charge and replace(alone.charge, charged=charged)
    whole = replace(alone, ended_at=began, charge=total)
    for row in ledger.closing_rows(state, job, whole, state.now):
        state.put(row)
    task = _with_outcomes(task, run.id.member, started, failed, seconds / len(ended))
    job = replace(transitions.with_task(job, task), kept_bytes=job.kept_bytes + kept_bytes)
    transitions.save(state, job)
    if job.number in state.index.dependants:
        transitions.notify_dependants(state, job, started | started.only(run.id.member))
    members = f"{ended[0].member} to {ended[-1].member}"
    state.log("Job", state.id_of(job), f"{len(ended)} tasks from {members} ended on {part.node}")


def _reason_of(job: Job, run: Run, obit: Obit) -> Reason:
    return obits.final_reason(job, run, obit, obits.exit_reason(obit.exit_status))


def _with_outcomes(
    task: Task, earlier: int, started: Ranges, failures: list[tuple[int, int]], seconds: float
) -> Task:
    """Ends the `earlier` member and all that `started` except the last, which is running."""
    pace, lined_up = series.updated_pace(task, seconds, len(started)), task.lined_up - started
    task = move_members(task, MemberEvent.START, started, lined_up=lined_up, pace=pace)
    ended = (started - started.only(started.last)) | started.only(earlier)
    if failed := Ranges.of(failures, started.step):
        task = move_members(task, MemberEvent.FAIL, failed)
    return move_members(task, MemberEvent.SUCCEED, ended - failed)
