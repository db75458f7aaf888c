"""The life of a run.

Its other parts are sent first, and the first part, which runs the script, once they are all up.
When any part ends the rest are halted. When all have ended the run is over, and `outcomes`
decides what that means for the job.
"""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.formats.torque import accounting
from torsion.model.errors import listed
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.naming import job_name_of, stream_path_of, subtask_id_of
from torsion.model.job.run import (
    EndKind,
    ExitStatus,
    Obit,
    Part,
    PartState,
    Run,
    StopDecision,
    Usage,
)
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.model.resources.placement import NodeAllocation
from torsion.protocol.mom import KillRun, Launch, ModifyRun, StartRun
from torsion.server.core.earlier_rows import upgraded_obit
from torsion.server.core.jobs import job_records, retention, transitions
from torsion.server.core.run import obits
from torsion.server.core.state import ServerState


def job_of(state: ServerState, run: Run) -> Job:
    """With the resources of that run."""
    return state.jobs[run.id.job].for_run(run)


def within_cap(state: ServerState, job: Job) -> bool:
    cap = job.spec.max_cores
    return not cap or state.index.slots[job.number] + job.request.slots <= cap


def fits(state: ServerState, job: Job, shares: Sequence[NodeAllocation]) -> bool:
    """Whether the shares are what one run asks for, and are free now. Give it `Job.for_task`."""
    need = job.request
    if not within_cap(state, job):
        return False
    if len({share.node for share in shares}) != len(shares):
        return False
    if sum(each.slots for each in shares) != need.slots or sum(s.gpus for s in shares) != need.gpus:
        return False
    for share in shares:
        node = state.nodes.get(share.node)
        if node is None or not node.in_service:
            return False
        room = state.room(node)
        if need.exclusive and room.slots < node.np:
            return False
        if share.slots > room.slots or share.gpus > room.gpus or share.memory > room.memory:
            return False
    return True


def start(
    state: ServerState, job: Job, task: Task, member: int, shares: Sequence[NodeAllocation]
) -> Run:
    parts = tuple(_allocate(state, share) for share in shares)
    return send(state, begin(state, job, task, member, parts), parts[1:] or parts)


def begin(state: ServerState, job: Job, task: Task, member: int, parts: tuple[Part, ...]) -> Run:
    task = replace(
        task,
        waiting=task.waiting - task.waiting.only(member),
        running=task.running + 1,
        started_at=task.started_at or state.now,
    )
    job = replace(transitions.with_task(job, task), started_at=job.started_at or state.now)
    transitions.save(state, job)
    run_id = RunId(job.number, task.id, member, task.next_attempt(member))
    return Run(run_id, parts, state.now, exclusive=job.for_task(task).request.exclusive)


def _allocate(state: ServerState, share: NodeAllocation) -> Part:
    node, load = state.nodes[share.node], state.load(share.node)
    used_slots, used_gpus = load.slots.union(node.unknown_slots), load.gpus.union(node.unknown_gpus)
    slots = islice((slot for slot in range(node.np) if slot not in used_slots), share.slots)
    gpus = islice((gpu for gpu in range(node.gpus) if gpu not in used_gpus), share.gpus)
    return Part(share.node, tuple(slots), tuple(gpus), share.memory, share.ranks)


def send(state: ServerState, run: Run, parts: Sequence[Part]) -> Run:
    sent = [
        replace(part, state=PartState.SENT, spool=state.nodes[part.node].spool) for part in parts
    ]
    run = _with_parts(run, *sent)
    state.put(run)
    order_start(state, run, sent)
    return run


def order_start(state: ServerState, run: Run, parts: Sequence[Part]) -> None:
    """The shell adds the script and the environment, which are not kept in memory."""
    job, member = job_of(state, run), run.id.member
    launch = Launch(
        run=run,
        job_id=state.id_of(job, member),
        job_name=job_name_of(job, member),
        parent_id=state.id_of(job),
        owner=job.owner,
        spec=job.spec,
        task=job.task(run.id.task).spec,
        output_path=stream_path_of(job, "o", member),
        error_path=stream_path_of(job, "e", member),
        queue=job.queue,
        first_queue=job.first_queue or job.queue,
        submit_host=job.submit_host,
        server=state.site.name,
        kill_delay=kill_delay(state, job),
        environment=job.environment,
    )
    awaited = len(run.parts) > 1 or job.spec.interactive or job.number in state.index.dependants
    for part in parts:
        state.order(part.node, StartRun(launch, part.spool, unawaited=not awaited))


def ask_for_starts(state: ServerState, job: Job) -> None:
    """Once they are awaited. A node that gets an order again holds back no news of it."""
    for run in state.runs_of(job.number):
        if run.parts[0].state is PartState.SENT and not (run.stop or run.obit):
            order_start(state, run, run.parts[:1])


def kill_delay(state: ServerState, job: Job, asked: int | None = None) -> int:
    """An owner can only shorten the site's delay, since the scheduler counts on that."""
    most = state.queue_number(job.queue, "kill_delay")
    own = job.spec.kill_delay if asked is None else asked
    return most if own is None else max(0, min(own, most))


def order_halt(state: ServerState, run: Run, part: Part) -> None:
    grace = kill_delay(state, state.jobs[run.id.job], run.stop.grace if run.stop else None)
    if run.stop and run.stop.by_another:  # an operator may allow more
        grace = run.stop.grace
    cause = run.obit.reason if run.obit and part.node == run.parts[0].node else None
    state.order(part.node, KillRun(run.id, grace, part.spool, cause=cause))


def order_adjust(state: ServerState, run: Run, part: Part) -> None:
    resources = job_of(state, run).spec.resources
    state.order(part.node, ModifyRun(run.id, run.suspended, resources))


def live_parts(run: Run) -> list[Part]:
    return [part for part in run.parts if part.state in (PartState.SENT, PartState.UP)]


def on_part_up(state: ServerState, run: Run, part: Part, session: int) -> Run:
    first = run.parts[0]
    run = _with_parts(run, replace(part, state=PartState.UP))
    if part.node == first.node:
        run = replace(run, session=session, began=True)
    state.put(run)
    if part.node == first.node:
        _on_begun(state, run)
    ready = first.state is PartState.UNSENT and not (run.stop or run.obit)
    if ready and all(other.state is PartState.UP for other in run.parts[1:]):
        return send(state, run, [first])
    return run


def _on_begun(state: ServerState, run: Run) -> None:
    job = job_of(state, run)
    job_records.account(state, job, "S", accounting.started(job, run), run.id.member)
    transitions.announce(state, job, job.members.only(run.id.member))
    if "b" in job.spec.mail_points:
        earlier = any(task.succeeded or task.failed for task in job.tasks)
        if not earlier and sum(each.began for each in state.runs_of(job.number)) == 1:
            job_records.mail_owner(state, job, "b", job_records.BEGUN, None, run)


def on_part_ended(state: ServerState, run: Run, part: Part, obit: Obit) -> None:
    first = part.node == run.parts[0].node
    # A silent rerun still replaces what its last attempt printed.
    if first and (obit.printed or run.id.attempt > 1) and state.jobs[run.id.job].composed:
        retention.keep_output(state, run, obit)
        run = replace(run, printed=obit.printed)
    obit = replace(upgraded_obit(obit), printed=0, output=b"")
    run = _with_parts(run, replace(part, state=PartState.ENDED, usage=obit.usage))
    tolerated = obit.kind is EndKind.LOST and state.jobs[run.id.job].spec.fault_tolerant
    if tolerated and not first and run.began and not run.obit:
        state.put(run)
    elif run.obit is None:
        _wind_up(state, replace(run, obit=obit, ended_on=part.node))
    else:
        kept = run.obit.undelivered
        if first and obit.undelivered:
            run = replace(run, obit=replace(run.obit, undelivered=obit.undelivered))
        elif obit.kind is EndKind.LOST and not tolerated and failed_by_itself(run.obit):
            # mpirun notices a dead node long before the server does, and exits with an error.
            run = replace(run, obit=obit, ended_on=part.node)
        elif obit.exit_status == ExitStatus.MEMORY and failed_by_itself(run.obit):
            # So it does a rank that the kernel has killed.
            run = replace(run, obit=replace(obit, undelivered=kept), ended_on=part.node)
        _finish_if_over(state, run)


def failed_by_itself(obit: Obit | None) -> bool:
    return (
        obit is not None
        and obit.kind is EndKind.EXITED
        and obit.exit_status != 0
        and obit.reason is None
    )


def stop(state: ServerState, run: Run, decision: StopDecision, at_once: bool = False) -> None:
    """With `at_once` the run is over now, and its nodes kill what is left when they can."""
    run = replace(run, stop=decision, suspended=False)
    if not at_once:
        _wind_up(state, run)
        return
    for part in live_parts(run):
        state.order(part.node, KillRun(run.id, decision.grace, part.spool, stale=decision.requeue))
    run = _with_parts(run, *(with_last_usage(state, run, part) for part in live_parts(run)))
    obits.on_run_over(state, run, run.obit or Obit(EndKind.LOST))


def stop_job(state: ServerState, job: Job, reason: Reason) -> None:
    """By the server's own decision, which counts as a failure of the job."""
    job_records.trace(state, job, sentence(reason))
    job = replace(job, stopped=reason, stop_is_failure=True)
    transitions.cancel_waiting(state, job, None, reason, aborted=True)
    for run in state.runs_of(job.number):
        if not has_own_outcome(run):
            stop(state, run, StopDecision(reason, kill_delay(state, job)))


def has_own_outcome(run: Run) -> bool:
    """Its script has ended, and only its other parts are left to clear."""
    return run.obit is not None and run.obit.kind is EndKind.EXITED and not run.stop


def with_last_usage(state: ServerState, run: Run, part: Part) -> Part:
    pulse = state.soft_state.pulses.get(part.node)
    known = pulse.usage.get(run.id) if pulse and part.state is not PartState.ENDED else None
    return replace(part, usage=known) if known else part


def usage_so_far(state: ServerState, run: Run) -> Usage:
    return sum((with_last_usage(state, run, part).usage for part in run.parts), Usage())


def live_usage(state: ServerState, run: Run) -> Usage:
    usage = usage_so_far(state, run)
    ticking = not (run.suspended or run.obit)
    return replace(usage, walltime=max(0.0, state.now - run.started_at)) if ticking else usage


def check_total_cput(state: ServerState, run: Run, reporting: Part) -> None:
    """Each node enforces the limit on its own part; only the server sees their sum."""
    first = run.parts[0]
    if len(run.parts) == 1 or reporting.node != first.node or run.stop or run.obit:
        return
    allowed = job_of(state, run).request.limits.cpu_time
    if allowed and (used := round(usage_so_far(state, run).cput)) > allowed:
        reason = because(ReasonKind.TOTAL_CPUT_EXCEEDED, used=used, limit=allowed)
        _wind_up(state, replace(run, obit=Obit(EndKind.EXITED, ExitStatus.CPUT, reason)))


def _wind_up(state: ServerState, run: Run) -> None:
    for part in live_parts(run):
        order_halt(state, run, part)
    _finish_if_over(state, run)


def _finish_if_over(state: ServerState, run: Run) -> None:
    if live_parts(run):
        state.put(run)
    else:
        obits.on_run_over(state, run, run.obit or Obit(EndKind.WITHDRAWN))
        job, member = state.jobs[run.id.job], run.id.member
        fragile = job.spec.fail_on_task_failure and not (job.ended or job.stopped)
        if fragile and member in job.task(run.id.task).failed:
            reason = because(
                ReasonKind.FIRST_FAILURE, task=subtask_id_of(job, member), job=job.number
            )
            stop_job(state, job, reason)


def _with_parts(run: Run, *changed: Part) -> Run:
    if len(run.parts) == len(changed) == 1:
        return replace(run, parts=changed)
    by_node = {part.node: part for part in changed}
    return replace(run, parts=tuple(by_node.get(part.node, part) for part in run.parts))


def nodes_of(run: Run) -> str:
    return listed(part.node for part in run.parts)
