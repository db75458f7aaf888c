"""Says for each node why it cannot take a job now, for `torsion why` and `checkjob -v`."""

from msgspec.structs import replace

from torsion.model.cluster.hostnames import natural_order
from torsion.model.cluster.node import RUNS
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.model.resources.labels import PLAIN, resource_of, suits
from torsion.model.resources.request import ALL_MEMORY, Chunk, ResourceRequest
from torsion.model.resources.site import SiteResources
from torsion.protocol.client.sched_queries import NodeReason
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.explain.preemption_reasons import why_idle
from torsion.sched.policy.cycle import Cycle
from torsion.sched.policy.demands import Piece
from torsion.sched.state.job_queue import ShapeGroup
from torsion.sched.state.nodes import SchedNode
from torsion.sched.state.sched_job import Shape

_NAMED_NODES = 50
# The later a reason stands here, the closer the node is to being able to take the job.
_KINDS = (
    ReasonKind.NODE_EXCLUDED,
    ReasonKind.NODE_NOT_LISTED,
    ReasonKind.NODE_IS_NOT,
    ReasonKind.NODE_LACKS,
    ReasonKind.NODE_LACKS_VALUE,
    ReasonKind.NODE_OUTSIDE_RESERVATION,
    ReasonKind.NODE_TOO_FEW_SLOTS,
    ReasonKind.NODE_TOO_FEW_GPUS,
    ReasonKind.NODE_TOO_LITTLE_MEMORY,
    ReasonKind.NODE_TOO_LITTLE_STOCK,
    ReasonKind.NODE_AVOIDED,
    ReasonKind.NODE_IS_OFFLINE,
    ReasonKind.NODE_IS_DOWN,
    ReasonKind.NODE_IS_SICK,
    ReasonKind.NODE_NOT_UPGRADED,
    ReasonKind.NODE_IS_RESERVED,
    ReasonKind.NODE_NOT_EMPTY,
    ReasonKind.NODE_SLOTS_TAKEN,
    ReasonKind.NODE_GPUS_TAKEN,
    ReasonKind.NODE_MEMORY_TAKEN,
    ReasonKind.NODE_STOCK_TAKEN,
    ReasonKind.NODE_RUNS_ENOUGH,
    ReasonKind.NODE_LENT,
    ReasonKind.NODE_HELD,
    ReasonKind.NODE_KEPT,
    ReasonKind.NODE_HAS_ROOM,
)


def node_verdicts(
    cycle: Cycle, explainer: PendingExplainer, job: int, group: ShapeGroup
) -> tuple[NodeReason, ...]:
    """Groups the nodes by reason. If the job's chunks differ, a node's best chunk counts."""
    demand, shape = cycle.view.demand(group), group.shape
    site = cycle.view.cluster.settings.resources
    kept: dict[SchedNode, str] = {}
    for reserved, node in explainer.reserved_in_the_way(demand):
        if reserved.candidate.job == job:
            break
        kept.setdefault(node, explainer.job_id(reserved))
    bound = cycle.view.cluster.reservations.get(demand.request.reservation)
    inside = set(bound.nodes) if bound else None

    def reason_for(node: SchedNode, chunk: Chunk, piece: Piece) -> Reason:
        chunk = _with_host_share(demand.request, node, chunk)
        if inside is not None and node.row.name not in inside:
            return because(
                ReasonKind.NODE_OUTSIDE_RESERVATION, reservation=demand.request.reservation
            )
        unfit = _unsuitable(cycle, node, chunk) or _ungrouped(demand.request, node)
        if reason := unfit or _unavailable(node, shape):
            return reason
        if period := explainer.closed_period(demand, node):
            return because(ReasonKind.NODE_IS_RESERVED, reservation=period.reservation)
        if (
            not piece.fits(node, node.free)
            or chunk.gpus > max(0, node.free[1])
            or chunk.memory > max(0, node.free[2])
        ):
            unused = cycle.view.cluster.unused(node.row)
            idle = piece.fits(node, (unused.slots, unused.gpus, unused.memory))
            return (why_idle(cycle.view, node) if idle else None) or _in_use(node, chunk)
        if reason := _out_of_stock(site, node, chunk):
            return reason
        return (
            because(ReasonKind.NODE_KEPT, job=kept[node])
            if node in kept
            else because(ReasonKind.NODE_HAS_ROOM)
        )

    found: dict[object, tuple[Reason, list[str]]] = {}
    chunks = list(zip(demand.request.chunks, demand.pieces, strict=True))
    for node in cycle.view.nodes.by_name.values():
        reason = max((reason_for(node, *each) for each in chunks), key=_nearness)
        key = reason.kind, *reason.figures.values()
        found.setdefault(key, (reason, []))[1].append(node.row.name)
    return tuple(
        NodeReason(reason, len(names), tuple(sorted(names, key=natural_order)[:_NAMED_NODES]))
        for reason, names in sorted(found.values(), key=lambda each: -_nearness(each[0]))
    )


def _nearness(reason: Reason) -> int:
    return _KINDS.index(reason.kind)


def _unsuitable(cycle: Cycle, node: SchedNode, chunk: Chunk) -> Reason | None:
    for label in chunk.labels:
        if not suits(node.row, label):
            if name := resource_of(label):
                return _lacks_value(node, label, name)
            if label.startswith("!"):
                return because(ReasonKind.NODE_EXCLUDED)
            if not PLAIN.fullmatch(label):
                return because(ReasonKind.NODE_NOT_LISTED, label=label)
            named = label in cycle.view.nodes.by_name
            return (
                because(ReasonKind.NODE_IS_NOT, node=label)
                if named
                else because(ReasonKind.NODE_LACKS, label=label)
            )
    if node.capacity[0] < chunk.slots:
        return because(ReasonKind.NODE_TOO_FEW_SLOTS, has=node.capacity[0], wanted=chunk.slots)
    if node.capacity[1] < chunk.gpus:
        return because(ReasonKind.NODE_TOO_FEW_GPUS, has=node.capacity[1], wanted=chunk.gpus)
    if node.capacity[2] < chunk.memory:
        return because(ReasonKind.NODE_TOO_LITTLE_MEMORY, wanted_bytes=chunk.memory)
    shown = cycle.view.cluster.settings.resources.shown
    for name, wanted in chunk.counted:
        if (has := node.row.stock.get(name, 0)) < wanted:
            figures = {"has": shown(name, has), "wanted": shown(name, wanted)}
            return because(ReasonKind.NODE_TOO_LITTLE_STOCK, resource=name, **figures)
    return None


def _lacks_value(node: SchedNode, label: str, name: str) -> Reason:
    has = ",".join(node.row.values(name)) or "not set"
    wanted = f"other than {label.partition('=')[2]}" if label[0] == "!" else label.partition("=")[2]
    wanted += " or more" * (">=" in label)
    return because(ReasonKind.NODE_LACKS_VALUE, resource=name, has=has, wanted=wanted)


def _with_host_share(request: ResourceRequest, node: SchedNode, chunk: Chunk) -> Chunk:
    """One piece, with what the job takes once of each host."""
    if not (hosts := request.hosts):
        return chunk
    memory = node.capacity[2] if hosts.memory == ALL_MEMORY else chunk.memory + hosts.memory
    return replace(chunk, gpus=chunk.gpus + hosts.gpus, memory=memory)


def _ungrouped(request: ResourceRequest, node: SchedNode) -> Reason | None:
    hosts = request.hosts
    if not hosts or hosts.ungrouped_too or hosts.group in ("", "host", "vnode"):
        return None
    if node.row.values(hosts.group):
        return None
    return because(ReasonKind.NODE_LACKS_VALUE, resource=hosts.group, has="not set", wanted="one")


def _out_of_stock(site: SiteResources, node: SchedNode, chunk: Chunk) -> Reason | None:
    for pool, wanted in node.claims(chunk.counted):
        name = pool.limit.unit
        if wanted > pool.free and name == RUNS:
            return because(ReasonKind.NODE_RUNS_ENOUGH, most=pool.limit.most)
        if wanted > pool.free:
            shown = site.shown(name, wanted)
            return because(ReasonKind.NODE_STOCK_TAKEN, resource=name, wanted=shown)
    return None


def _unavailable(node: SchedNode, shape: Shape) -> Reason | None:
    if node.row.name in shape.avoid:
        return because(ReasonKind.NODE_AVOIDED)
    if node.row.offline:
        return because(ReasonKind.NODE_IS_OFFLINE)
    if node.row.down:
        return because(ReasonKind.NODE_IS_DOWN)
    if node.row.fault:
        return because(ReasonKind.NODE_IS_SICK)
    is_capable = node.row.is_capable(shape.capabilities)
    return None if is_capable else because(ReasonKind.NODE_NOT_UPGRADED)


def _in_use(node: SchedNode, chunk: Chunk) -> Reason:
    if node.free[0] < chunk.slots:
        return because(ReasonKind.NODE_SLOTS_TAKEN, wanted=chunk.slots)
    if chunk.gpus and node.free[1] < chunk.gpus:
        return because(ReasonKind.NODE_GPUS_TAKEN, wanted=chunk.gpus)
    if chunk.memory and node.free[2] < chunk.memory:
        return because(ReasonKind.NODE_MEMORY_TAKEN, wanted_bytes=chunk.memory)
    return because(ReasonKind.NODE_NOT_EMPTY)
