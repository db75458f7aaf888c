"""Handling nodes' heartbeats, and marking nodes down when their heartbeats stop."""

from functools import partial

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Node
from torsion.model.job.ids import RunId
from torsion.model.job.run import PartState, Usage
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.protocol.mom import SILENCE_SECONDS, Heartbeat, RequestHeartbeat
from torsion.server.core import guard
from torsion.server.core.jobs import job_records
from torsion.server.core.nodes import adoption, faults, restore
from torsion.server.core.run import obits, series_reports, start, stop
from torsion.server.core.run.parts import find_live_part
from torsion.server.core.soft_state import LastHeartbeat
from torsion.server.core.state import ServerState

# One heartbeat without a part may merely be an old one that arrived late.
_MISSES_BEFORE_LOST = 3


def note_if_idle(state: ServerState, name: str, beat: Heartbeat) -> bool:
    """Handles the commonest heartbeat, which has no parts and no news. Returns whether it did."""
    node = state.nodes.get(name)
    if node is None or beat.parts or beat.launches or beat.leaving or state.load(name).parts:
        return False
    if node.unknown_slots or node.unknown_gpus or not _is_as_reported(state, node, beat):
        return False
    _note_heard(state, name, beat, {})
    return True


def _is_as_reported(state: ServerState, node: Node, beat: Heartbeat) -> bool:
    return (
        not node.down
        and node.spool == beat.spool
        and node.fault == beat.fault
        and node.hardware == beat.hardware
        and node.capabilities == beat.capabilities
        and (node.np == beat.hardware.cores or not state.settings.flag("auto_node_np"))
    )


def _note_heard(
    state: ServerState, name: str, beat: Heartbeat, usage: dict[RunId, Usage]
) -> LastHeartbeat:
    soft_state = state.soft_state
    latest = soft_state.heartbeats[name] = LastHeartbeat(
        state.now, beat.at - state.now, beat.status, usage, {}, beat.capabilities
    )
    soft_state.heard_steady.pop(name, None)
    soft_state.heard_steady[name] = state.seconds_since_load
    soft_state.down_steady.pop(name, None)
    return latest


def on_heartbeat(state: ServerState, node: Node, beat: Heartbeat) -> None:
    """Compares the parts that the node reports with those it should have, and repairs the gaps."""
    earlier = state.soft_state.heartbeats.get(node.name)
    usage = {report.run: report.usage for report in beat.parts}
    latest = _note_heard(state, node.name, beat, usage)
    if not _is_as_reported(state, node, beat):
        _update_node(state, node, beat)
    if node.down and beat.parts and restore.ADOPTING in state.counters:
        state.order(node.name, RequestHeartbeat())  # From any order it learns of the restore.
    for launch in beat.launches:
        adoption.adopt(state, node, launch)
    for report in beat.parts:
        series_reports.on_report(state, state.nodes[node.name], report, repeat_orders=True)
    restore.set_aside_slots(state, state.nodes[node.name], beat.parts)
    for run_id in list(state.load(node.name).parts) if beat.spool else ():
        found = find_live_part(state, run_id, node.name)
        if found is None:
            continue
        run, part = found
        if part.spool != beat.spool:
            obits.lose_part(state, run, part, because(ReasonKind.SPOOL_WIPED, node=node.name))
        elif run_id in usage:
            obits.check_total_cput(state, run, part)
        elif run.series and any(report.first_run == run.first_id for report in beat.parts):
            continue  # The node is at another of its members.
        elif part.state is PartState.UP or run.id != run.first_id:
            latest.missed[run_id] = 1 + (earlier.missed.get(run_id, 0) if earlier else 0)
            if latest.missed[run_id] >= _MISSES_BEFORE_LOST:
                obits.lose_part(
                    state, run, part, because(ReasonKind.RECORD_VANISHED, node=node.name)
                )
        elif run.stop or run.obit:
            stop.order_kill(state, run, part)
        else:
            start.repeat_start(state, run, part)
    if beat.leaving:
        _mark_down(state, state.nodes[node.name], because(ReasonKind.MOM_STOPPED, at=state.now))


def _update_node(state: ServerState, node: Node, beat: Heartbeat) -> None:
    automatic = state.settings.flag("auto_node_np") and beat.hardware.cores
    fresh = replace(
        node,
        np=beat.hardware.cores if automatic else node.np,
        hardware=beat.hardware,
        capabilities=beat.capabilities,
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
        faults.report_failed_gpus(state, node, fresh)
    faults.set_fault(state, fresh, beat.fault)


def hardware_difference(node: Node) -> Reason | None:
    found = node.hardware
    if failed := faults.failed_gpus(node):
        return failed[0]
    if found.cores and found.gpus != node.gpus and not found.gpus_assumed:
        return because(ReasonKind.GPUS_DIFFER, listed=node.gpus, found=found.gpus)
    if found.cores and node.np not in (found.cores, found.physical_cores or found.cores):
        return because(ReasonKind.CORES_DIFFER, listed=node.np, found=found.cores)
    return None


def check_silence(state: ServerState) -> None:
    """Marks silent nodes down, and gives up their parts once node_grace_period has passed."""
    soft_state = state.soft_state
    while soft_state.heard_steady:
        name, heard = next(iter(soft_state.heard_steady.items()))
        if state.seconds_since_load - heard < SILENCE_SECONDS:
            break
        del soft_state.heard_steady[name]
        guard.attempt(
            state, "marking a silent node down", name, partial(_on_silence, state, name, heard)
        )
    grace = state.settings.number("node_grace_period") or 0
    for name, since in list(soft_state.down_steady.items()):
        if state.seconds_since_load - since >= grace:
            del soft_state.down_steady[name]
            for run_id in list(state.load(name).parts):
                give_up = partial(_give_up, state, name, run_id, grace)
                guard.attempt(
                    state, "ending a run on a node that is down", f"{run_id} on {name}", give_up
                )


def _on_silence(state: ServerState, name: str, heard: float) -> None:
    if name in state.nodes and name not in state.soft_state.heard_steady:
        reason = because(ReasonKind.SILENT, at=state.now - (state.seconds_since_load - heard))
        _mark_down(state, state.nodes[name], reason)
        job_records.mail_operator(state, name, f"is down: {sentence(reason)}")


def _give_up(state: ServerState, name: str, run_id: RunId, grace: int) -> None:
    if name not in state.nodes or not state.nodes[name].down:
        return
    if found := find_live_part(state, run_id, name):
        obits.lose_part(state, *found, because(ReasonKind.GAVE_UP, node=name, grace_seconds=grace))
    if run := state.runs.get(str(run_id)):
        obits.abandon_unreachable_sisters(state, run)


def _mark_down(state: ServerState, node: Node, reason: Reason) -> None:
    state.put(replace(node, down=True, down_since=state.now, down_reason=reason))
    state.soft_state.heard_steady.pop(node.name, None)
    state.soft_state.down_steady[node.name] = state.seconds_since_load
    state.log("node", node.name, sentence(reason))
    for run_id in list(state.load(node.name).parts):
        obits.abandon_unreachable_sisters(state, state.runs[str(run_id)])
