"""Refuses a request that the cluster could not meet even if it were empty."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from torsion.model.cluster.node import Node
from torsion.model.errors import Code, Refused, did_you_mean, listed
from torsion.model.resources.labels import PLAIN, suits
from torsion.model.resources.placement import FreeResources, place
from torsion.model.resources.request import Arrangement, Chunk, ResourceRequest
from torsion.model.units import format_size
from torsion.server.core.state import ServerState
from torsion.server.core.submit.shortfall import short_resource

_CACHED_REQUESTS = 4096


def require_feasible(state: ServerState, request: ResourceRequest) -> None:
    """Nodes that are down or offline count too, since they may come back."""
    available = {k.lower(): v for k, v in state.settings.each("resources_available").items()}
    for name, count in ((name.lower(), count) for name, count in request.counted):
        if available.get(name, "").isdigit() and count > int(available[name]):
            detail = f"it asks for {count} of {name}, and the cluster has {available[name]}"
            raise Refused(Code.EXCEEDS_LIMITS, detail)
    if request.reservation and request.reservation not in state.reservations:
        detail = f"there is no reservation '{request.reservation}'; there are: "
        raise Refused(Code.EXCEEDS_LIMITS, detail + listed(state.reservations))
    if request not in state.feasible:
        if len(state.feasible) > _CACHED_REQUESTS:
            state.feasible.clear()
        # A driver may come back too, so GPUs count as the inventory lists them.
        empty_nodes = (
            replace(FreeResources.whole(node), gpus=node.gpus) for node in state.nodes.values()
        )
        state.feasible[request] = place(request, empty_nodes) is not None
    if not state.feasible[request]:
        detail = f"cannot locate feasible nodes: {_shortfall(request, state.nodes.values())}"
        field = f"resources.{short_resource(request, state.nodes.values())}"
        raise Refused(Code.EXCEEDS_LIMITS, detail, field)


def fewest_hosts(state: ServerState, request: ResourceRequest) -> int:
    if request.arrangement is not Arrangement.FREE or request.pieces == 1:
        return request.pieces if request.arrangement is Arrangement.SCATTER else 1
    widest = max((node.np for node in state.nodes.values()), default=1)
    return min(request.pieces, -(-request.slots // max(1, widest)))


def _shortfall(request: ResourceRequest, nodes: Collection[Node]) -> str:
    if not nodes:
        return "the cluster has no nodes; add them to the inventory"
    properties = sorted({name for node in nodes for name in node.properties})
    for label in (label for chunk in request.chunks for label in chunk.labels):
        if not any(suits(node, label) for node in nodes):
            if label.startswith("!"):
                return f"it excludes every node, with {label[1:200]}"
            if not PLAIN.fullmatch(label):
                return f"no node has any of the names or properties {label[:200]}"
            hint = did_you_mean(label, [*properties, *(node.name for node in nodes)])
            known = f"the properties are: {listed(properties)}"
            return f"no node has the name or property '{label}'{hint}; {known}"
    piece = "node" if request.arrangement is Arrangement.SCATTER else "chunk"
    if piece == "chunk" and request.chunks == (Chunk(request.slots),):
        asked = _plural(request.slots, "slot")
    else:
        piece = "node" if sum(chunk.count for chunk in request.chunks) == 1 else piece
        asked = " and ".join(
            f"{_plural(c.count, piece)} of {_wanted(c)}" for c in request.chunks[:5]
        )
    together = " on one node" if request.arrangement is Arrangement.PACK else ""
    labels = {label for chunk in request.chunks for label in chunk.labels}
    kinds = Counter(_offered(node, labels, request.memory > 0) for node in nodes)
    offered = listed((f"{_plural(n, 'node')} of {kind}" for kind, n in kinds.most_common()), most=6)
    return f"it asks for {asked}{together}, and the cluster has {offered}"


def _wanted(chunk: Chunk) -> str:
    return _size(chunk.slots, chunk.gpus, chunk.memory, chunk.labels)


def _offered(node: Node, labels: set[str], with_memory: bool) -> str:
    memory = node.hardware.memory if with_memory else 0
    return _size(node.np, node.gpus, memory, sorted(each for each in labels if suits(node, each)))


def _size(slots: int, gpus: int, memory: int, labels: Collection[str]) -> str:
    extras = [_plural(gpus, "GPU")] if gpus else []
    extras += [f"{format_size(memory)} of memory"] if memory else []
    return " + ".join([_plural(slots, "slot"), *extras, *labels])


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
