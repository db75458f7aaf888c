"""Keeps the server safe after a restore from a backup, which lacks whatever happened since.

Any other store that has gone back in time is treated as a backup too.
The backup's jobs may have run meanwhile, and other jobs may have been given numbers and started.
So its jobs are held until someone releases them, and runs that it does not know are left alone.
"""

from itertools import islice

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Node
from torsion.model.job.holds import Restored
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.states import PartEvent, advance_part
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.protocol.mom import KillRun, PartReport
from torsion.protocol.store.tables import Counter
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.nodes import remade_jobs
from torsion.server.core.state import NEXT_JOB, ServerState

ADOPTING = "adopting"  # a counter that is there if the last restore was not from a backup
_HOLDING = "holding"  # a counter with the next job's number, while some have yet to be held
_HELD_AT_ONCE = 2000
# Job numbers jump ahead, and by more for an older backup, so that a second restore of the same
# backup passes the numbers that were given out after the first.
_LEAST_SKIP = 1_000_000
_SKIP_PER_SECOND = 10
_ROUND_NUMBER = 10_000


def restore(state: ServerState, marker: str, adopt: bool = False, next_job: int = 0) -> str:
    """Skips job numbers, revokes tokens and begins to hold the jobs. Returns a line for the log.

    With `adopt`, the runs that nodes still have are taken into the store. `next_job` is where
    the job numbers are known to have stood. `hold_more_jobs` must finish before the server serves.
    """
    (state.put if adopt else state.drop)(Counter(ADOPTING, 1))
    first = state.next_job_number
    times = [max(job.modified_at, job.created_at) for job in state.jobs.outlines()]
    times += [edit.at for edits in state.edits.values() for edit in edits.last.values()]
    age = max(0.0, state.now - max(times, default=state.now))
    past = max(first, next_job) + _LEAST_SKIP + int(age * _SKIP_PER_SECOND)
    following = past - past % _ROUND_NUMBER + _ROUND_NUMBER
    state.put(Counter(NEXT_JOB, following))
    skipped = (*state.settings.skipped, (first, following))
    state.put(replace(state.settings, restored=marker, skipped=skipped))
    for token in list(state.tokens.values()):
        state.drop(token)  # it may have been revoked since
    for node in [node for node in state.nodes.values() if not node.down]:
        unheard = because(ReasonKind.UNHEARD_SINCE_RESTORE)
        state.put(replace(node, down=True, down_since=state.now, down_reason=unheard))
    _presume_started(state)
    state.put(Counter(_HOLDING, 0))
    hold_more_jobs(state)
    return f"{state.index.open_jobs.total()} jobs held, the next number is {following}"


def hold_more_jobs(state: ServerState) -> bool:
    """Holds as many as one commit should take. Returns False if none was left to hold."""
    if not (holding := state.counters.get(_HOLDING)):
        return False
    numbers = list(islice(state.index.numbers_from(holding.value), _HELD_AT_ONCE))
    for job in filter(None, map(state.jobs.get, numbers)):
        if not job.ended:
            reason = because(ReasonKind.RESTORED, job=state.id_of(job))
            job_records.trace(state, job, sentence(reason))
            transitions.save(state, _held(job, "o", Restored.UNSEEN, reason))
    if len(numbers) < _HELD_AT_ONCE:
        state.drop(holding)
    else:
        state.put(Counter(_HOLDING, numbers[-1] + 1))
    return True


def _presume_started(state: ServerState) -> None:
    """A node may have run and forgotten a part that was on its way, so none is sent again."""
    for run in list(state.runs.values()):
        parts = tuple(
            advance_part(part, PartEvent.RESTORE, spool=part.spool or state.nodes[part.node].spool)
            for part in run.parts
        )
        state.put(replace(run, parts=parts, began=True))


def started_since_backup(state: ServerState, run: RunId) -> bool:
    """Whether a run that is not live here is newer than the backup. If not, it is stale."""
    if job := state.jobs.get(run.job):
        if remade_jobs.awaits(job, run):
            return True
        if not job.restored or not 1 <= run.task <= len(job.tasks):
            return bool(job.restored and job.holds) and job.origin.may_grow  # a newer task
        task = job.task(run.task)
        first_unknown = task.next_attempt(run.member) + (run.member not in task.idle)
        return run.member not in task.deleted and run.attempt >= first_unknown
    skipped = any(first <= run.job < following for first, following in state.settings.skipped)
    return skipped or run.job >= state.next_job_number


def leave_alone(state: ServerState, node: Node, report: PartReport) -> None:
    run, ended = report.run, state.soft_state.ended_unknown_runs
    if job := state.jobs.get(run.job):
        _hold_for_owner(state, job, node, report)
    # The other parts of a run wait to be told that its script has ended.
    if report.obit:
        ended.add(run)
    elif run in ended:
        state.order(node.name, KillRun(run, grace=0))


def _hold_for_owner(state: ServerState, job: Job, node: Node, report: PartReport) -> None:
    """Adds a user hold, so that releasing all restored jobs does not run this one twice."""
    seen = Restored.RAN if report.obit else Restored.RUNNING
    if job.restored in (seen, Restored.RAN) or job.ended:
        return
    kind = ReasonKind.RESTORED_BUT_RAN if report.obit else ReasonKind.RESTORED_BUT_RUNNING
    status = {"status": report.obit.exit_status} if report.obit else {}
    reason = because(kind, node=node.name, job=state.id_of(job), **status)
    job_records.trace(state, job, sentence(reason), report.run.member)
    transitions.save(state, _held(job, "u", seen, reason))


def set_aside_slots(state: ServerState, node: Node, reports: list[PartReport]) -> None:
    """Marks the slots and GPUs of runs that are left alone, so that no other run gets them."""
    known = state.load(node.name).parts
    unknown = [
        report
        for report in reports
        if report.run not in known and not report.obit and started_since_backup(state, report.run)
    ]
    slots = tuple(sorted({slot for report in unknown for slot in report.slots}))
    gpus = tuple(sorted({gpu for report in unknown for gpu in report.gpus}))
    if (slots, gpus) != (node.unknown_slots, node.unknown_gpus):
        state.put(replace(node, unknown_slots=slots, unknown_gpus=gpus))


def _held(job: Job, kind: str, restored: Restored, reason: Reason) -> Job:
    holds = "".join(each for each in "uos" if each in job.holds + kind)
    return replace(job, holds=holds, server_hold=kind, restored=restored, reason=reason)
