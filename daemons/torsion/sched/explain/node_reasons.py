"""What keeps a job off each node."""

from torsion.model.cluster.hostnames import natural_order
from torsion.model.job.job import Job
from torsion.model.reasons import Reason, because
from torsion.model.resources.labels import PLAIN, suits
from torsion.model.resources.request import Chunk
from torsion.protocol.client.sched_queries import NodeVerdict
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.policy.cycle import Cycle
from torsion.sched.policy.demands import Demand, Piece
from torsion.sched.state.nodes import SchedNode

_NAMED_NODES = 50
# From the furthest from taking the job to the nearest.
_KINDS = (
    "node_excluded", "node_not_listed",
    "node_is_not", "node_lacks", "node_outside_reservation", "node_too_few_slots",
    "node_too_few_gpus", "node_too_little_memory", "node_avoided", "node_is_offline",
    "node_is_down", "node_is_sick", "node_is_reserved", "node_not_empty", "node_slots_taken",
    "node_gpus_taken", "node_memory_taken", "node_kept", "node_has_room",
)  # fmt: skip


def verdicts(
    plan: Cycle, waits: PendingExplainer, job: Job, demand: Demand
) -> tuple[NodeVerdict, ...]:
    """For a job of unlike chunks, each node is judged by the chunk that suits it best."""
    kept: dict[SchedNode, str] = {}
    for booking, host in waits.bookings_in_the_way(demand):
        if booking.turn.job == job.number:
            break
        kept.setdefault(host, waits.job_id(booking))
    bound = plan.view.cluster.reservations.get(demand.need.reservation)
    inside = set(bound.nodes) if bound else None

    def judge(host: SchedNode, chunk: Chunk, piece: Piece) -> Reason:
        if inside is not None and host.node.name not in inside:
            return because("node_outside_reservation", reservation=demand.need.reservation)
        if reason := _unsuited(plan, host, chunk) or _out(host, job):
            return reason
        if closure := waits.closure(demand, host):
            return because("node_is_reserved", reservation=closure.reservation)
        if not piece.fits(host, host.free):
            return _taken(host, chunk)
        return because("node_kept", job=kept[host]) if host in kept else because("node_has_room")

    found: dict[object, tuple[Reason, list[str]]] = {}
    parts = list(zip(demand.need.chunks, demand.pieces, strict=True))
    for host in plan.view.hosts.by_name.values():
        reason = max((judge(host, *part) for part in parts), key=_nearness)
        key = reason.kind, *reason.figures.values()
        found.setdefault(key, (reason, []))[1].append(host.node.name)
    return tuple(
        NodeVerdict(reason, len(names), tuple(sorted(names, key=natural_order)[:_NAMED_NODES]))
        for reason, names in sorted(found.values(), key=lambda each: -_nearness(each[0]))
    )


def _nearness(reason: Reason) -> int:
    return _KINDS.index(reason.kind)


def _unsuited(plan: Cycle, host: SchedNode, chunk: Chunk) -> Reason | None:
    for label in chunk.labels:
        if not suits(host.node, label):
            if label.startswith("!"):
                return because("node_excluded")
            if not PLAIN.fullmatch(label):
                return because("node_not_listed", label=label)
            named = label in plan.view.hosts.by_name
            return (
                because("node_is_not", node=label) if named else because("node_lacks", label=label)
            )
    if host.whole[0] < chunk.slots:
        return because("node_too_few_slots", has=host.whole[0], wanted=chunk.slots)
    if host.whole[1] < chunk.gpus:
        return because("node_too_few_gpus", has=host.whole[1], wanted=chunk.gpus)
    if host.whole[2] < chunk.memory:
        return because("node_too_little_memory", wanted_bytes=chunk.memory)
    return None


def _out(host: SchedNode, job: Job) -> Reason | None:
    if host.node.name in job.avoid:
        return because("node_avoided")
    if host.node.offline:
        return because("node_is_offline")
    if host.node.down:
        return because("node_is_down")
    return because("node_is_sick") if host.node.fault else None


def _taken(host: SchedNode, chunk: Chunk) -> Reason:
    if host.free[0] < chunk.slots:
        return because("node_slots_taken", wanted=chunk.slots)
    if chunk.gpus and host.free[1] < chunk.gpus:
        return because("node_gpus_taken", wanted=chunk.gpus)
    if chunk.memory and host.free[2] < chunk.memory:
        return because("node_memory_taken", wanted_bytes=chunk.memory)
    return because("node_not_empty")
