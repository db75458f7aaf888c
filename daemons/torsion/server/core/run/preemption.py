"""Preempting runs, holding their room for the job that waits, and resuming suspended victims.

The scheduler proposes a placement with victims. `preempt` stops them and stores a `Preemption`,
which keeps every other job out of that room. Once the room is clear, the scheduler proposes the
same placement without victims, and the job starts like any other.
"""

from signal import Signals

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.cluster.preemption_rules import VictimRules, preemptors_of
from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.model.job.preemption import STUCK_SECONDS, Preempted, Preemption, PreemptMode
from torsion.model.job.run import Run, StopDecision
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.model.resources.placement import NodeAllocation
from torsion.model.units import format_duration, parse_duration
from torsion.protocol.mom import SignalRun
from torsion.protocol.scheduler import Placement
from torsion.protocol.store.lending import can_resume
from torsion.server.core.jobs import job_records
from torsion.server.core.run import recall
from torsion.server.core.run.parts import live_parts, nodes_of, order_modify
from torsion.server.core.run.stop import stop_run
from torsion.server.core.state import ServerState

_HEADLINE = "Preempted by PBS Server"


def preempt(state: ServerState, job: Job, placement: Placement) -> Preemption | None:
    """Does nothing unless every victim may still be preempted, and the job would then fit."""
    victims = [run for each in placement.victims if (run := state.runs.get(str(each)))]
    exclusive = job.request.exclusive
    if len(victims) < len(placement.victims) or not all(
        _may_preempt(state, job, run) for run in victims
    ):
        return None
    if not all(_would_fit(state, share, exclusive, victims) for share in placement.shares):
        return None
    if unsettled := [run for run in victims if run.series and run.series.members]:
        # Only its node knows which member runs, so the scheduler must ask again once it has said.
        for run in unsettled:
            recall.recall(state, run)
        return None
    by = state.id_of(job, placement.member)
    # One mail is enough for an array whose tasks are preempted together.
    mailed = {run.id.job for run in state.preempted.values()}
    for run in victims:
        if not (run.preempted or run.stop or run.obit):
            _give_notice(state, run, by, job.queue, mail=run.id.job not in mailed)
            mailed.add(run.id.job)
    runs = [state.runs[run.key] for run in victims]
    claim = placement.claim(max(state.now, *(_due_at(state, run) for run in runs)), exclusive)
    state.put(claim)
    names = ", ".join(state.id_of(state.jobs[run.id.job], run.id.member) for run in runs[:20])
    more = f" and {len(runs) - 20} more" if len(runs) > 20 else ""
    job_records.trace(state, job, f"Job preempts {names}{more}", placement.member, "L")
    return claim


def _rules(state: ServerState, queue: str) -> VictimRules:
    return VictimRules.of(state.queues[queue], state.queue_number(queue, "kill_delay"))


def _may_preempt(state: ServerState, job: Job, run: Run) -> bool:
    queue = state.jobs[run.id.job].queue
    if queue not in state.queues[job.queue].items("preempts"):
        return False
    least = _rules(state, queue).min_run_seconds
    leaving = run.preempted or run.stop or run.obit
    return bool(leaving) or not least or run.started_at + run.paused_seconds + least <= state.now


def _would_fit(
    state: ServerState, share: NodeAllocation, exclusive: bool, victims: list[Run]
) -> bool:
    node = state.nodes[share.node]
    room, lent = state.unused(node), state.load(node.name).lent_slots(node)
    room.slots -= sum(map(len, lent.values()))
    for claim, held in state.held_on(node.name):
        room.slots -= node.np if claim.exclusive else held.slots
        room.gpus, room.memory = room.gpus - held.gpus, room.memory - held.memory
    for run in victims:
        if part := run.part_on(node.name):
            own = node.np if run.exclusive else len(part.slots)
            room.slots += len(lent[run.id]) if run.lent_at else own
            rules = run.preempted or _rules(state, state.jobs[run.id.job].queue)
            if rules.mode is not PreemptMode.SUSPEND:
                room.gpus += node.working_among(part.gpus)
                room.memory += part.memory
    enough_slots = room.slots >= (node.np if exclusive else share.slots)
    return enough_slots and max(0, room.gpus) >= share.gpus and max(0, room.memory) >= share.memory


def _due_at(state: ServerState, run: Run) -> float:
    if run.preempted:
        return run.preempted.due_at
    return state.now + (run.stop.grace if run.stop else 0)


def _give_notice(state: ServerState, run: Run, by: str, queue: str, mail: bool) -> None:
    job = state.jobs[run.id.job]
    rules = _rules(state, job.queue)
    mode = rules.mode
    if mode is PreemptMode.SUSPEND:
        reason = because(ReasonKind.PREEMPTED_AND_SUSPENDED, job=by, queue=queue)
    elif mode is PreemptMode.CANCEL:
        reason = because(ReasonKind.PREEMPTED_AND_CANCELLED, job=by, queue=queue)
    elif job.spec.rerunnable:
        reason = because(ReasonKind.PREEMPTED, job=by, queue=queue)
    else:
        mode = PreemptMode.CANCEL
        reason = because(ReasonKind.PREEMPTED_NOT_RERUNNABLE, job=by, queue=queue)
    mark = Preempted(by, queue, mode, state.now + rules.grace, rules.signal)
    run = replace(run, preempted=mark)
    if rules.grace:
        job_records.trace(state, job, sentence(why_preempted(mark)), run.id.member)
    # A plain job that is cancelled gets this mail when it ends.
    if mail and (mode is not PreemptMode.CANCEL or job.has_members):
        job_records.mail_owner(state, job, "a", _HEADLINE, reason, None)
    if mode is not PreemptMode.SUSPEND:
        requeue = mode is PreemptMode.REQUEUE
        decision = StopDecision(reason, rules.grace, requeue, by_another=True, preempts=True)
        stop_run(state, run, decision)
        return
    if rules.signal:
        state.order(run.parts[0].node, SignalRun(run.id, rules.signal))
    if rules.grace:
        state.put(run)
    else:
        _suspend(state, run, mark)


def _suspend(state: ServerState, run: Run, mark: Preempted) -> None:
    mark = replace(mark, suspended_at=state.now, by_operator=run.suspended)
    _save_and_order(state, replace(run, suspended=True, preempted=mark))
    text = sentence(why_preempted(mark))
    job_records.trace(state, state.jobs[run.id.job], text, run.id.member)


def _save_and_order(state: ServerState, run: Run) -> None:
    state.put(run)
    for part in live_parts(run):
        order_modify(state, run, part)


def check_preemptions(state: ServerState) -> None:
    """Gives up room that is no longer of use, and suspends and resumes victims when it is time."""
    for claim in list(state.preemptions.values()):
        stuck = state.now > claim.due_at + STUCK_SECONDS and not state.is_clear(claim)
        if stuck or not _still_wanted(state, claim):
            give_up(state, claim)
    wanted = {victim for claim in state.preemptions.values() for victim in claim.victims}
    for run in sorted(state.preempted.values(), key=lambda run: (-run.lent_at, run.id)):
        if not (mark := run.preempted) or run.stop or run.obit:
            continue
        if run.lent_at:
            if can_resume(state, run):
                _resume(state, run, mark)
        elif run.id not in wanted:
            state.put(replace(run, preempted=None))
            text = f"Job goes on, since job {mark.by} no longer needs its slots"
            job_records.trace(state, state.jobs[run.id.job], text, run.id.member)
        elif mark.due_at <= state.now:
            _suspend(state, run, mark)


def give_up(state: ServerState, claim: Preemption) -> None:
    state.drop(claim)
    if job := state.jobs.get(claim.job):
        job_records.trace(state, job, "the room that was held for it is given up", claim.member)


def give_up_if_clear(state: ServerState, claim: Preemption) -> None:
    """The job was refused its start. Once nothing else is in its way, its room goes to others."""
    if state.is_clear(claim):
        give_up(state, claim)


def _still_wanted(state: ServerState, claim: Preemption) -> bool:
    job = state.jobs.get(claim.job)
    if not (job and job.eligible and state.queues[job.queue].flag("started")):
        return False
    task, nodes = job.task(claim.task), (state.nodes.get(share.node) for share in claim.shares)
    waits = claim.member in task.waiting and task.startable and state.settings.flag("scheduling")
    unchanged = job.for_task(task).shape == claim.shape
    return bool(waits) and unchanged and all(node and node.in_service for node in nodes)


def _resume(state: ServerState, run: Run, mark: Preempted) -> None:
    paused = run.paused_seconds + max(0.0, state.now - mark.suspended_at)
    run = replace(run, suspended=mark.by_operator, preempted=None, paused_seconds=paused)
    _save_and_order(state, run)
    text = "has its slots back, and stays suspended" if mark.by_operator else "resumed"
    job_records.trace(
        state, state.jobs[run.id.job], f"Job {text} on {nodes_of(run)}", run.id.member
    )


def _is_within(duration: str, seconds: int) -> bool:
    try:
        return parse_duration(duration) <= seconds
    except ValueError:
        return False


def with_final_stop(job: Job, run: Run) -> Run:
    """A victim that `qalter -r n` has changed during its grace time is cancelled after all."""
    mark, stop = run.preempted, run.stop
    if job.spec.rerunnable or not (mark and stop and stop.preempts and stop.requeue):
        return run
    reason = because(ReasonKind.PREEMPTED_NOT_RERUNNABLE, job=mark.by, queue=mark.queue)
    return replace(run, stop=replace(stop, reason=reason, requeue=False))


def comment_of(run: Run) -> Reason | None:
    """What is happening to a victim, unless it has since been stopped for another reason."""
    overtaken = run.stop and not run.stop.preempts
    return why_preempted(run.preempted) if run.preempted and not overtaken else None


def why_preempted(mark: Preempted) -> Reason:
    job, queue = mark.by, mark.queue
    if mark.suspended_at:
        return because(ReasonKind.PREEMPTED_AND_SUSPENDED, job=job, queue=queue)
    if mark.mode is PreemptMode.SUSPEND:
        return because(ReasonKind.SUSPENSION_GRACE, job=job, queue=queue, at=mark.due_at)
    signal = Signals(mark.signal).name
    fate = "requeued" if mark.mode is PreemptMode.REQUEUE else "cancelled"
    return because(
        ReasonKind.PREEMPTION_GRACE, job=job, queue=queue, signal=signal, fate=fate, at=mark.due_at
    )


def require_protection(state: ServerState, job: Job) -> None:
    """Refuses a job that asks for a longer least running time than its queue promises."""
    protection = job.spec.resources.get("minpreempttime")
    if not (protection and preemptors_of(state.queues, job.queue)):
        return
    if not _is_within(protection, least := _rules(state, job.queue).min_run_seconds):
        detail = f"minpreempttime={protection[:40]}: queue {job.queue} promises a job only "
        advice = "ask for no more, or use another queue"
        raise Refused(Code.BAD_VALUE, f"{detail}{format_duration(least)}; {advice}")


def submit_warnings(state: ServerState, job: Job) -> list[str]:
    """Says what preemption would do to a job that is not rerunnable."""
    if job.spec.rerunnable or not (preemptors := preemptors_of(state.queues, job.queue)):
        return []
    if _rules(state, job.queue).mode is not PreemptMode.REQUEUE:
        return []
    return [
        f"jobs of queue {job.queue} may be preempted by those of {', '.join(preemptors)}. This "
        "job is not rerunnable (-r n), so it would then be cancelled, and not requeued"
    ]


def warn_of_change(state: ServerState, before: Job) -> tuple[str, ...]:
    """Traces and returns the warnings of `submit_warnings` that a move or a change has earned."""
    job, known = state.jobs[before.number], submit_warnings(state, before)
    warnings = tuple(each for each in submit_warnings(state, job) if each not in known)
    for warning in warnings:
        job_records.trace(state, job, f"warning: {warning}")
    return warnings
