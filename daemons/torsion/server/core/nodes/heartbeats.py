"""What nodes report, and what follows when they fall silent."""

from functools import partial

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Node
from torsion.model.job.ids import RunId
from torsion.model.job.run import EndKind, Obit, Part, PartState, Run
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.protocol.mom import SILENCE_SECONDS, AckObit, Heartbeat, KillRun, PartReport
from torsion.server.core import guard
from torsion.server.core.jobs import job_records
from torsion.server.core.nodes import restore
from torsion.server.core.run import runs
from torsion.server.core.soft_state import LastHeartbeat
from torsion.server.core.state import ServerState

# One heartbeat without a part may merely be an old one that arrived late.
_MISSES_BEFORE_LOST = 3


def on_heartbeat(state: ServerState, node: Node, beat: Heartbeat) -> None:
    soft_state = state.soft_state
    earlier = soft_state.pulses.get(node.name)
    usage = {report.run: report.usage for report in beat.parts}
    pulse = soft_state.pulses[node.name] = LastHeartbeat(
        state.now, beat.at - state.now, beat.status, usage, {}
    )
    soft_state.heard_steady.pop(node.name, None)
    soft_state.heard_steady[node.name] = state.steady
    soft_state.down_steady.pop(node.name, None)
    _update_node(state, node, beat)
    for report in beat.parts:
        on_part_report(state, state.nodes[node.name], report, repeat_orders=True)
    restore.set_aside_slots(state, state.nodes[node.name], beat.parts)
    for run_id in list(state.load(node.name).parts) if beat.spool else ():
        found = _live(state, run_id, node.name)
        if found is None:
            continue
        run, part = found
        if part.spool != beat.spool:
            _lose(state, run, part, because(ReasonKind.SPOOL_WIPED, node=node.name))
        elif run_id in usage:
            runs.check_total_cput(state, run, part)
        elif part.state is PartState.UP:
            pulse.missed[run_id] = 1 + (earlier.missed.get(run_id, 0) if earlier else 0)
            if pulse.missed[run_id] >= _MISSES_BEFORE_LOST:
                _lose(state, run, part, because(ReasonKind.RECORD_VANISHED, node=node.name))
        elif run.stop or run.obit:
            runs.order_halt(state, run, part)
        else:
            runs.order_start(state, run, [part])
    if beat.leaving:
        _mark_down(state, state.nodes[node.name], because(ReasonKind.MOM_STOPPED, at=state.now))


def _update_node(state: ServerState, node: Node, beat: Heartbeat) -> None:
    automatic = state.settings.flag("auto_node_np") and beat.hardware.cores
    fresh = replace(
        node,
        np=beat.hardware.cores if automatic else node.np,
        hardware=beat.hardware,
        spool=beat.spool or node.spool,
        down=False,
        down_reason=None,
    )
    if fresh != node:
        state.put(fresh)
    if node.down:
        state.log("node", node.name, "is up")
    if fresh.hardware != node.hardware and (difference := hardware_difference(fresh)):
        state.log("node", node.name, sentence(difference))
    _set_fault(state, fresh, beat.fault)


def _set_fault(state: ServerState, node: Node, fault: Reason | None) -> None:
    if fault == node.fault:
        return
    state.put(replace(node, fault=fault))
    if fault is None:
        job_records.mail_operator(state, node.name, "is well again")
    elif node.fault is None or node.fault.kind != fault.kind:
        job_records.mail_operator(state, node.name, f"took itself out: {sentence(fault)}")


def hardware_difference(node: Node) -> Reason | None:
    found = node.hardware
    if found.cores and found.gpus != node.gpus and not found.gpus_assumed:
        return because(ReasonKind.GPUS_DIFFER, listed=node.gpus, found=found.gpus)
    if found.cores and found.cores != node.np:
        return because(ReasonKind.CORES_DIFFER, listed=node.np, found=found.cores)
    return None


def on_part_report(
    state: ServerState, node: Node, report: PartReport, repeat_orders: bool = False
) -> None:
    found = _live(state, report.run, node.name)
    if found is None:
        if report.run not in state.load(node.name).parts and restore.started_since_backup(
            state, report.run
        ):
            restore.leave_alone(state, node, report)
        elif not report.obit:
            state.order(node.name, KillRun(report.run, grace=0, stale=True))
        if report.obit:
            state.order(node.name, AckObit(report.run))
        return
    run, part = found
    if report.spool and report.spool != part.spool:
        return
    ran = report.obit is not None and report.obit.kind is EndKind.EXITED
    if part.state is PartState.SENT and (report.up or ran):
        run = runs.on_part_up(state, run, part, report.session)
        part = run.part_on(node.name) or part
    if report.obit:
        if report.obit.kind is EndKind.NODE_FAULT and node.fault is None:
            # Its heartbeat was lost; without this the next job would go straight there.
            _set_fault(state, node, report.obit.reason)
        runs.on_part_ended(state, run, part, report.obit)
        state.order(node.name, AckObit(run.id))
        if run.key in state.runs:
            _abandon_unreachable_parts(state, state.runs[run.key])
    elif repeat_orders and (run.stop or run.obit):
        runs.order_halt(state, run, part)
    elif repeat_orders and report.up:
        wanted = run.suspended, runs.job_of(state, run).spec.resources
        if (report.suspended, report.resources) != wanted:
            runs.order_adjust(state, run, part)


def check_silence(state: ServerState) -> None:
    soft_state = state.soft_state
    while soft_state.heard_steady:
        name, heard = next(iter(soft_state.heard_steady.items()))
        if state.steady - heard < SILENCE_SECONDS:
            break
        del soft_state.heard_steady[name]
        guard.attempt(
            state, "marking a silent node down", name, partial(_on_silence, state, name, heard)
        )
    grace = state.settings.number("node_grace_period") or 0
    for name, since in list(soft_state.down_steady.items()):
        if state.steady - since >= grace:
            del soft_state.down_steady[name]
            for run_id in list(state.load(name).parts):
                give_up = partial(_give_up, state, name, run_id, grace)
                guard.attempt(
                    state, "ending a run on a node that is down", f"{run_id} on {name}", give_up
                )


def _on_silence(state: ServerState, name: str, heard: float) -> None:
    if name in state.nodes and name not in state.soft_state.heard_steady:
        reason = because(ReasonKind.SILENT, at=state.now - (state.steady - heard))
        _mark_down(state, state.nodes[name], reason)
        job_records.mail_operator(state, name, f"is down: {sentence(reason)}")


def _give_up(state: ServerState, name: str, run_id: RunId, grace: int) -> None:
    if name not in state.nodes or not state.nodes[name].down:
        return
    if found := _live(state, run_id, name):
        _lose(state, *found, because(ReasonKind.GAVE_UP, node=name, grace_seconds=grace))
    if run := state.runs.get(str(run_id)):
        _abandon_unreachable_parts(state, run)


def _mark_down(state: ServerState, node: Node, reason: Reason) -> None:
    state.put(replace(node, down=True, down_since=state.now, down_reason=reason))
    state.soft_state.heard_steady.pop(node.name, None)
    state.soft_state.down_steady[node.name] = state.steady
    state.log("node", node.name, sentence(reason))
    for run_id in list(state.load(node.name).parts):
        _abandon_unreachable_parts(state, state.runs[str(run_id)])


def _abandon_unreachable_parts(state: ServerState, run: Run) -> None:
    """A node that is down gets its grace period only if the outcome hangs on it.

    That is so while the script runs, and after it has failed, perhaps for want of that node.
    """
    if runs.failed_by_itself(run.obit):
        return
    for other in run.parts[1:]:
        found = _live(state, run.id, other.node) if state.nodes[other.node].down else None
        if found and found[0].parts[0].state in (PartState.UNSENT, PartState.ENDED):
            _lose(state, *found, because(ReasonKind.WENT_DOWN, node=other.node))


def _lose(state: ServerState, run: Run, part: Part, reason: Reason) -> None:
    usage = runs.with_last_usage(state, run, part).usage
    runs.on_part_ended(state, run, part, Obit(EndKind.LOST, reason=reason, usage=usage))


def _live(state: ServerState, run_id: RunId, node: str) -> tuple[Run, Part] | None:
    part = state.load(node).parts.get(run_id)
    if part is None or part.state not in (PartState.SENT, PartState.UP):
        return None
    return state.runs[str(run_id)], part
