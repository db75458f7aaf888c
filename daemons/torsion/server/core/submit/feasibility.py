"""Refuses a request that the cluster could not meet even if it were empty."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from msgspec.structs import replace as changed

from torsion.model.cluster.attributes import split_list
from torsion.model.cluster.node import Node
from torsion.model.cluster.queue_nodes import with_labels
from torsion.model.cluster.settings import AttributeValues, Queue
from torsion.model.errors import Code, Refused, did_you_mean, listed
from torsion.model.resources.labels import PLAIN, resource_of, suits
from torsion.model.resources.placement import FreeResources, place
from torsion.model.resources.request import Arrangement, Chunk, HostRules, ResourceRequest
from torsion.model.resources.site import SiteResources
from torsion.model.resources.wording import amounts_in_words, hosts_in_words
from torsion.model.units import format_size
from torsion.server.core.state import ServerState
from torsion.server.core.submit.shortfall import short_resource

_CACHED_REQUESTS = 4096


def require_feasible(state: ServerState, request: ResourceRequest, queue: Queue) -> None:
    """Nodes that are down or offline count too, since they may come back."""
    require_available(state, request, state.settings, "the cluster")
    site = state.settings.resources
    request = site.bind(request)
    if request.reservation and request.reservation not in state.reservations:
        detail = f"there is no reservation '{request.reservation}'; there are: "
        raise Refused(Code.EXCEEDS_LIMITS, detail + listed(state.reservations))
    labels = state.queue_nodes.labels(queue, request)
    in_queue, nodes = with_labels(request, labels), state.nodes.values()
    if in_queue not in state.feasible:
        if len(state.feasible) > _CACHED_REQUESTS:
            state.feasible.clear()
        state.feasible[in_queue] = _fits_when_empty(in_queue, nodes)
    if state.feasible[in_queue]:
        return
    if labels and _fits_when_empty(request, nodes):
        own = [node.name for node in nodes if all(suits(node, each) for each in labels)]
        names = f"only {listed(own)}" if own else "no node"
        cause = f"in queue {queue.name} it may use {names}; choose another queue, or other nodes"
    else:
        cause = _shortfall(site, request, nodes)
    field = f"resources.{short_resource(request, nodes)}"
    raise Refused(Code.EXCEEDS_LIMITS, f"cannot locate feasible nodes: {cause}", field)


def _fits_when_empty(request: ResourceRequest, nodes: Collection[Node]) -> bool:
    """A driver may come back too, so GPUs count as the inventory lists them."""
    empty_nodes = (replace(FreeResources.whole(node), gpus=node.gpus) for node in nodes)
    return place(request, empty_nodes) is not None


def require_available(
    state: ServerState, request: ResourceRequest, holder: AttributeValues, who: str
) -> None:
    """Compares a request with the resources_available of the server or of a queue."""
    available = {k.lower(): v for k, v in holder.each("resources_available").items()}
    if not available:
        return
    site = state.settings.resources
    for name, count in site.bind(request).counted:
        has = site.amount(name, available[name.lower()]) if name.lower() in available else None
        if has is not None and count > has:
            detail = f"it asks for {site.shown(name, count)} of {name.lower()}, and {who} has "
            raise Refused(Code.EXCEEDS_LIMITS, detail + site.shown(name, has))
    for name, text in request.named:
        definition, offered = site.find(name), split_list(available.get(name.lower(), ""))
        matched = definition and not (definition.is_quantity or definition.on_nodes)
        # Sites that name several in one request join them with + or a colon.
        if (
            matched
            and offered
            and text not in offered
            and set(re.split("[,+:]", text)) - {*offered}
        ):
            detail = f"it asks for {name}={text[:200]}{did_you_mean(text, offered)}, and {who} has "
            raise Refused(Code.EXCEEDS_LIMITS, detail + listed(offered, 30))


def fewest_hosts(state: ServerState, request: ResourceRequest) -> int:
    if request.hosts and request.arrangement is Arrangement.FREE:
        return max(request.hosts.least, fewest_hosts(state, changed(request, hosts=None)))
    if request.arrangement is not Arrangement.FREE or request.pieces == 1:
        return request.pieces if request.arrangement is Arrangement.SCATTER else 1
    widest = max((node.np for node in state.nodes.values()), default=1)
    return min(request.pieces, -(-request.slots // max(1, widest)))


def _shortfall(site: SiteResources, request: ResourceRequest, nodes: Collection[Node]) -> str:
    if not nodes:
        return "the cluster has no nodes; add them to the inventory"
    properties = sorted({name for node in nodes for name in node.properties})
    for label in (label for chunk in request.chunks for label in chunk.labels):
        if not any(suits(node, label) for node in nodes):
            if name := resource_of(label):
                return _no_such_value(label, name, nodes)
            if label.startswith("!"):
                return f"it excludes every node, with {label[1:200]}"
            if not PLAIN.fullmatch(label):
                return f"no node has any of the names or properties {label[:200]}"
            hint = did_you_mean(label, [*properties, *(node.name for node in nodes)])
            known = f"the properties are: {listed(properties)}"
            return f"no node has the name or property '{label}'{hint}; {known}"
    hosts = request.hosts or HostRules()
    for name in hosts.required:
        if not any(node.has(name) for node in nodes):
            return f"there is no node {name}{did_you_mean(name, (node.name for node in nodes))}"
    if hosts.group and place(
        changed(request, hosts=changed(hosts, group="")), map(FreeResources.whole, nodes)
    ):
        return _no_such_group(hosts.group, nodes)
    piece = "node" if request.arrangement is Arrangement.SCATTER else "chunk"
    if piece == "chunk" and request.chunks == (Chunk(request.slots),):
        asked = _plural(request.slots, "slot")
    else:
        piece = "node" if sum(chunk.count for chunk in request.chunks) == 1 else piece
        asked = " and ".join(
            f"{_plural(c.count, piece)} of {_wanted(site, c)}" for c in request.chunks[:5]
        )
    together = " on one node" if request.arrangement is Arrangement.PACK else ""
    labels = {label for chunk in request.chunks for label in chunk.labels}
    names = {name for chunk in request.chunks for name, _ in chunk.counted}
    kinds = Counter(
        _offered(node, labels, request.memory > 0)
        + "".join(f" + {site.shown(n, node.stock.get(n, 0))} of {n}" for n in sorted(names))
        for node in nodes
    )
    offered = listed((f"{_plural(n, 'node')} of {kind}" for kind, n in kinds.most_common()), most=6)
    return f"it asks for {asked}{together}{hosts_in_words(request)}, and the cluster has {offered}"


def _no_such_value(label: str, name: str, nodes: Collection[Node]) -> str:
    if label.startswith("!"):
        return f"every node has {label[1:]}"
    values = sorted({value for node in nodes for value in node.values(name)})
    hint = "" if ">=" in label else did_you_mean(label.partition("=")[2], values)
    known = f"the values of {name} are: {listed(values, 30)}" if values else f"none has any {name}"
    return f"no node has {label[:200]}{hint}; {known}"


def _no_such_group(name: str, nodes: Collection[Node]) -> str:
    if name in ("host", "vnode"):
        return "no one node is large enough for it"
    sizes = Counter(value for node in nodes for value in node.values(name))
    groups = listed(f"{value} ({_plural(count, 'node')})" for value, count in sizes.most_common())
    return f"no one {name} has enough for it; the values of {name} are: {groups}"


def _wanted(site: SiteResources, chunk: Chunk) -> str:
    extras = (*amounts_in_words(site, chunk), *chunk.labels)
    return _size(chunk.slots, chunk.gpus, chunk.memory, extras)


def _offered(node: Node, labels: set[str], with_memory: bool) -> str:
    memory = node.memory if with_memory else 0
    return _size(node.np, node.gpus, memory, sorted(each for each in labels if suits(node, each)))


def _size(slots: int, gpus: int, memory: int, labels: Collection[str]) -> str:
    extras = [_plural(gpus, "GPU")] if gpus else []
    extras += [f"{format_size(memory)} of memory"] if memory else []
    return " + ".join([_plural(slots, "slot"), *extras, *labels])


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
