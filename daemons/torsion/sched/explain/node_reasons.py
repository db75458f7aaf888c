"""What keeps a job off each node."""

from torsion.model.cluster.hostnames import natural_order
from torsion.model.job.job import Job
from torsion.model.reason_kinds import ReasonKind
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
    ReasonKind.NODE_EXCLUDED,
    ReasonKind.NODE_NOT_LISTED,
    ReasonKind.NODE_IS_NOT,
    ReasonKind.NODE_LACKS,
    ReasonKind.NODE_OUTSIDE_RESERVATION,
    ReasonKind.NODE_TOO_FEW_SLOTS,
    ReasonKind.NODE_TOO_FEW_GPUS,
    ReasonKind.NODE_TOO_LITTLE_MEMORY,
    ReasonKind.NODE_AVOIDED,
    ReasonKind.NODE_IS_OFFLINE,
    ReasonKind.NODE_IS_DOWN,
    ReasonKind.NODE_IS_SICK,
    ReasonKind.NODE_IS_RESERVED,
    ReasonKind.NODE_NOT_EMPTY,
    ReasonKind.NODE_SLOTS_TAKEN,
    ReasonKind.NODE_GPUS_TAKEN,
    ReasonKind.NODE_MEMORY_TAKEN,
    ReasonKind.NODE_KEPT,
    ReasonKind.NODE_HAS_ROOM,
)


def verdicts(
    plan: Cycle, waits: PendingExplainer, job: Job, demand: Demand
) -> tuple[NodeVerdict, ...]:
    """For a job of unlike chunks, each node is judged by the chunk that suits it best."""
    kept: dict[SchedNode, str] = {}
    for booking, host in waits.bookings_in_the_way(demand):
        if booking.turn.job == job.number:
            break
        kept.setdefault(host, waits.job_id(booking))
    bound = plan.view.cluster.reservations.get(demand.request.reservation)
    inside = set(bound.nodes) if bound else None

    def judge(host: SchedNode, chunk: Chunk, piece: Piece) -> Reason:
        if inside is not None and host.node.name not in inside:
            return because(
                ReasonKind.NODE_OUTSIDE_RESERVATION, reservation=demand.request.reservation
            )
        if reason := _unsuited(plan, host, chunk) or _out(host, job):
            return reason
        if closure := waits.closure(demand, host):
            return because(ReasonKind.NODE_IS_RESERVED, reservation=closure.reservation)
        if not piece.fits(host, host.free):
            return _taken(host, chunk)
        return (
            because(ReasonKind.NODE_KEPT, job=kept[host])
            if host in kept
            else because(ReasonKind.NODE_HAS_ROOM)
        )

    found: dict[object, tuple[Reason, list[str]]] = {}
    parts = list(zip(demand.request.chunks, demand.pieces, strict=True))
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
                return because(ReasonKind.NODE_EXCLUDED)
            if not PLAIN.fullmatch(label):
                return because(ReasonKind.NODE_NOT_LISTED, label=label)
            named = label in plan.view.hosts.by_name
            return (
                because(ReasonKind.NODE_IS_NOT, node=label)
                if named
                else because(ReasonKind.NODE_LACKS, label=label)
            )
    if host.whole[0] < chunk.slots:
        return because(ReasonKind.NODE_TOO_FEW_SLOTS, has=host.whole[0], wanted=chunk.slots)
    if host.whole[1] < chunk.gpus:
        return because(ReasonKind.NODE_TOO_FEW_GPUS, has=host.whole[1], wanted=chunk.gpus)
    if host.whole[2] < chunk.memory:
        return because(ReasonKind.NODE_TOO_LITTLE_MEMORY, wanted_bytes=chunk.memory)
    return None


def _out(host: SchedNode, job: Job) -> Reason | None:
    if host.node.name in job.avoid:
        return because(ReasonKind.NODE_AVOIDED)
    if host.node.offline:
        return because(ReasonKind.NODE_IS_OFFLINE)
    if host.node.down:
        return because(ReasonKind.NODE_IS_DOWN)
    return because(ReasonKind.NODE_IS_SICK) if host.node.fault else None


def _taken(host: SchedNode, chunk: Chunk) -> Reason:
    if host.free[0] < chunk.slots:
        return because(ReasonKind.NODE_SLOTS_TAKEN, wanted=chunk.slots)
    if chunk.gpus and host.free[1] < chunk.gpus:
        return because(ReasonKind.NODE_GPUS_TAKEN, wanted=chunk.gpus)
    if chunk.memory and host.free[2] < chunk.memory:
        return because(ReasonKind.NODE_MEMORY_TAKEN, wanted_bytes=chunk.memory)
    return because(ReasonKind.NODE_NOT_EMPTY)
