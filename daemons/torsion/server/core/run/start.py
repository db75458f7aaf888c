"""Starting runs: checking the scheduler's proposal, giving out slots, and sending the orders."""

from collections.abc import Callable, Sequence
from itertools import islice

from msgspec.structs import replace

from torsion.formats.torque import accounting
from torsion.model.cluster.node import Node
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.naming import filled_path, job_name_of, stream_path_of
from torsion.model.job.preemption import preemption_key
from torsion.model.job.run import Part, PartState, Run
from torsion.model.job.series import Series
from torsion.model.job.states import MemberEvent, PartEvent, advance_part, move_members
from torsion.model.job.task import Task
from torsion.model.resources.placement import FreeResources, NodeAllocation
from torsion.model.sharing import ledger
from torsion.model.sharing.running_totals import RunningTotals
from torsion.protocol.capabilities import Capability, needed_to_run
from torsion.protocol.mom import Launch, StartRun
from torsion.protocol.scheduler import MAX_PLACEMENTS, Placement, Proposal
from torsion.protocol.store.lending import in_order_of_use
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.queries import workload
from torsion.server.core.run import budgets, preemption, recall, series, walltime_mail
from torsion.server.core.run.parts import job_of, nodes_of, with_parts
from torsion.server.core.run.stop import kill_delay
from torsion.server.core.state import ServerState

# One proposal may take only so much of the server's time, which is counted in starts. Each of
# these amounts, in a job's row or in its start order, costs as much as one more start.
_TASKS_PER_START = 150
_ROW_BYTES_PER_START = 30_000
_ORDER_BYTES_PER_START = 64 * 1024


def on_proposal(state: ServerState, proposal: Proposal) -> None:
    """The scheduler's view may be out of date, so each placement is checked before it starts."""
    state.answer_proposal(proposal.id)
    _renew_running_totals(state)
    recall.recall_named(state, proposal.recalls)
    planner, effort = series.SeriesPlanner(state, proposal.placements), 0
    for placement in proposal.placements:
        if effort >= MAX_PLACEMENTS:
            break  # the scheduler proposes the rest again
        effort += 1 + len(placement.victims)
        job = state.jobs.get(placement.job)
        if job is None or not job.eligible or not 0 < placement.task <= len(job.tasks):
            continue
        task, queue = job.task(placement.task), state.queues[job.queue]
        effort += _extra_effort(job, task)
        allowed = state.settings.flag("scheduling") and queue.flag("started") and not queue.routes
        waits = placement.member in task.waiting and task.startable
        waits = waits and placement.member not in task.lined_up
        job_for_task = job.for_task(task)
        unchanged = job_for_task.shape == placement.shape
        ready = allowed and waits and unchanged
        ready = ready and budgets.may_start(state, job, task, placement.shares)
        if ready and _may_start(state, job_for_task, placement.shares):
            _place(state, job, task, placement, planner)
        elif claim := state.preemptions.get(_claim_key(placement)):
            preemption.give_up_if_clear(state, claim)


def _renew_running_totals(state: ServerState) -> None:
    """They are also counted anew after a refusal, since qalter may have shortened a run."""
    policy, totals = state.sharing, state.running_totals
    if not policy.run_rules:
        state.running_totals = None
    elif totals is None or totals.refused or totals.policy is not policy:
        runs = ((state.jobs[run.id.job], run) for run in state.runs.values())
        state.running_totals = RunningTotals(policy, runs)


def _claim_key(placement: Placement) -> str:
    return preemption_key(placement.job, placement.task, placement.member)


def _place(
    state: ServerState, job: Job, task: Task, placement: Placement, planner: series.SeriesPlanner
) -> None:
    """Starts the member if its room is clear, or else preempts the placement's victims."""
    job_for_task = job.for_task(task)
    claim = state.preemptions.get(_claim_key(placement)) if state.preemptions else None
    if placement.victims and not claim:
        claim = preemption.preempt(state, job_for_task, placement)
    held = claim and claim.shares == placement.shares and state.is_clear(claim)
    free = _is_free(state, job_for_task, placement.shares, state.unused if held else state.room)
    totals = state.running_totals
    if free and (totals is None or totals.has_room(job, task, placement.shares)):
        lenders = claim.victims if claim and held else ()
        following = planner.plan(job, task, placement) if placement.series and not claim else None
        run = start_run(state, job, task, placement.member, placement.shares, lenders, following)
        how = "backfilled" if placement.backfilled else "Run"
        job_records.trace(state, job, f"Job {how} on {nodes_of(run)}", placement.member, "L")
    elif claim and held:
        preemption.give_up(state, claim)


def _extra_effort(job: Job, task: Task) -> int:
    order_bytes = job.quota_bytes.get(task.spec.script, 0) + job.quota_bytes.get(job.environment, 0)
    return (
        len(job.tasks) // _TASKS_PER_START
        + len(task.waiting.bits) // _ROW_BYTES_PER_START
        + order_bytes // _ORDER_BYTES_PER_START
    )


def within_cap(state: ServerState, job: Job) -> bool:
    """Whether one more run keeps the job within its max_cores. `job` is from `Job.for_task`."""
    cap = job.spec.max_cores
    return not cap or state.index.slots[job.number] + job.request.slots <= cap


def _may_start(state: ServerState, job: Job, allocations: Sequence[NodeAllocation]) -> bool:
    """Whether the allocations are what one run asks for, and only room could be lacking."""
    slots, gpus = sum(each.slots for each in allocations), sum(each.gpus for each in allocations)
    request = job.request.on_hosts(len(allocations), slots, gpus)
    if not within_cap(state, job) or len({each.node for each in allocations}) != len(allocations):
        return False
    if slots != request.slots or gpus != request.gpus:
        return False
    nodes, needed = (state.nodes.get(each.node) for each in allocations), needed_to_run(job.spec)
    return all(node and node.in_service and node.is_capable(needed) for node in nodes)


def _is_free(
    state: ServerState,
    job: Job,
    allocations: Sequence[NodeAllocation],
    room_on: Callable[[Node], FreeResources],
) -> bool:
    for wanted in allocations:
        node = state.nodes[wanted.node]
        free = room_on(node)
        if job.request.exclusive and free.slots < node.np:
            return False
        if wanted.slots > free.slots or wanted.gpus > free.gpus or wanted.memory > free.memory:
            return False
        if (node.stock or wanted.counted) and not free.has_stock_for(wanted.counted):
            return False
    return True


def start_run(
    state: ServerState,
    job: Job,
    task: Task,
    member: int,
    allocations: Sequence[NodeAllocation],
    lenders: Sequence[RunId] = (),
    following: Series | None = None,
) -> Run:
    """Sends the sisters, if there are any. `on_part_up` then sends the first part."""
    if state.preemptions and (
        claim := state.preemptions.get(preemption_key(job.number, task.id, member))
    ):
        state.drop(claim)
    if not job.started_at:
        workload.note_first_start(state, job)
    parts = tuple(_allocate(state, each, lenders) for each in allocations)
    if following:
        task = replace(task, lined_up=task.lined_up | following.members)
    run = new_run(state, job, task, member, parts)
    run = series.with_series(run, following) if following else run
    return send_parts(state, run, parts[1:] or parts)


def new_run(state: ServerState, job: Job, task: Task, member: int, parts: tuple[Part, ...]) -> Run:
    """Saves the job with that member running, and returns a run that has yet to be stored."""
    task = move_members(
        task, MemberEvent.START, task.waiting.only(member), started_at=task.started_at or state.now
    )
    job = replace(transitions.with_task(job, task), started_at=job.started_at or state.now)
    transitions.save(state, job)
    run_id = RunId(job.number, task.id, member, task.next_attempt(member))
    job = job.for_task(task)
    run = Run(run_id, parts, state.now, exclusive=job.request.exclusive)
    charge = ledger.opening_charge(state, job, run)
    return replace(run, charge=charge) if charge else run


def _allocate(state: ServerState, wanted: NodeAllocation, lenders: Sequence[RunId]) -> Part:
    node, load = state.nodes[wanted.node], state.load(wanted.node)
    used_slots, used_gpus = load.slots.union(node.unknown_slots), load.gpus.union(node.unknown_gpus)
    free = (slot for slot in range(node.np) if slot not in used_slots)
    slots = sorted(islice(in_order_of_use(free, node, load, lenders), wanted.slots))
    gpus = islice((gpu for gpu in node.gpu_numbers if gpu not in used_gpus), wanted.gpus)
    return Part(
        wanted.node, tuple(slots), tuple(gpus), wanted.memory, wanted.ranks, counted=wanted.counted
    )


def send_parts(state: ServerState, run: Run, parts: Sequence[Part]) -> Run:
    sent = [advance_part(p, PartEvent.SEND, spool=state.nodes[p.node].spool) for p in parts]
    run = with_parts(run, *sent)
    state.put(run)
    order_start(state, run, sent)
    return run


def launch_of(state: ServerState, job: Job, run: Run) -> Launch:
    """`job` has the resources of the run's own task."""
    member, spec, node = run.id.member, job.spec, run.parts[0].node
    if spec.input_path:
        spec = replace(spec, input_path=filled_path(job, spec.input_path, member, node))
    return Launch(
        run=run,
        job_id=state.id_of(job, member),
        job_name=job_name_of(job, member),
        parent_id=state.id_of(job),
        owner=job.owner,
        spec=spec,
        task=job.task(run.id.task).spec,
        output_path=stream_path_of(job, "o", member, node),
        error_path=stream_path_of(job, "e", member, node),
        queue=job.queue,
        first_queue=job.first_queue or job.queue,
        submit_host=job.submit_host,
        server=state.site.name,
        kill_delay=kill_delay(state, job),
        environment=job.environment,
        sisters_take_tasks=len(run.parts) > 1 and all(_takes_tasks(state, p) for p in run.parts),
    )


def _takes_tasks(state: ServerState, part: Part) -> bool:
    beat = state.soft_state.heartbeats.get(part.node)
    return beat is not None and Capability.TASK_MANAGER in beat.capabilities


def repeat_start(state: ServerState, run: Run, part: Part) -> None:
    """A late report may yet give back the members of a series, so only the first order opens it."""
    if run.id == run.first_id:
        order_start(
            state, replace(run, series=run.series and replace(run.series, recalled=True)), [part]
        )


def order_start(state: ServerState, run: Run, parts: Sequence[Part]) -> None:
    """The committer adds the script and the environment, which are not kept in memory."""
    job = job_of(state, run)
    launch = launch_of(state, job, run)
    expected_dependencies = (
        len(run.parts) > 1 or job.spec.interactive or job.number in state.index.dependants
    )
    for part in parts:
        node = state.nodes.get(part.node)
        order = StartRun(
            launch,
            part.spool,
            start_report_may_wait=not expected_dependencies,
            node_slots=node.np if node else 0,
            input_path=job.spec.input_path if run.series else "",
        )
        state.order(part.node, order)


def request_start_reports(state: ServerState, job: Job) -> None:
    """Makes the nodes report the starts of a job's runs, now that another job waits for them.

    A node may delay the report of a start that nobody awaits, but not once the order is repeated.
    """
    for run in state.runs_of(job.number):
        if run.parts[0].state is PartState.SENT and not (run.stop or run.obit):
            repeat_start(state, run, run.parts[0])


def on_part_up(state: ServerState, run: Run, part: Part, session: int) -> Run:
    first = run.parts[0]
    run = with_parts(run, advance_part(part, PartEvent.COME_UP))
    if part.node == first.node:
        run = replace(run, session=session, began=True)
    state.put(run)
    if part.node == first.node:
        _on_script_begun(state, run)
    ready = first.state is PartState.UNSENT and not (run.stop or run.obit)
    if ready and all(sister.state is PartState.UP for sister in run.parts[1:]):
        return send_parts(state, run, [first])
    return run


def _on_script_begun(state: ServerState, run: Run) -> None:
    job = job_of(state, run)
    job_records.account(state, job, "S", accounting.started(job, run), run.id.member)
    transitions.notify_dependants(state, job, job.members.only(run.id.member))
    walltime_mail.schedule(state, job, run)
    if "b" in job.spec.mail_points:
        earlier = any(task.succeeded or task.failed for task in job.tasks)
        if not earlier and sum(each.began for each in state.runs_of(job.number)) == 1:
            job_records.mail_owner(state, job, "b", job_records.BEGUN, None, run)
