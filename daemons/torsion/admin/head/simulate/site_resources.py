"""Reconciles the site's resources that recorded jobs asked for with the simulated nodes."""

from msgspec.structs import replace

from torsion.model.cluster.node import Node
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.site import SiteResources
from torsion.model.workload import Arrival, Workload


def with_learned_values(site: SiteResources, workload: Workload, nodes: list[Node]) -> list[Node]:
    """A node has the words that jobs got on it, unless the policy gives that resource itself."""
    given = {name.lower() for node in nodes for name in node.resources}
    learned: dict[str, dict[str, str]] = {}
    for name, by_node in workload.values.items():
        definition = site.find(name)
        if name not in given and (definition is None or definition.type.startswith("string")):
            for node, words in by_node.items():
                spelt = definition.name if definition else name
                learned.setdefault(node, {})[spelt] = ",".join(words)
    return [replace(node, resources=node.resources | learned.get(node.name, {})) for node in nodes]


def drop_what_no_node_has(site: SiteResources, workload: Workload, nodes: list[Node]) -> None:
    """The records do not say how much a node had, so without this such jobs would never start."""
    known = {"host", "vnode", *(name.lower() for node in nodes for name in node.resources)}
    for position, arrival in enumerate(workload.arrivals):
        request = parse_request(arrival.resources)
        asked = {name for chunk in request.chunks for name, _ in chunk.named}
        asked.update(name for name, _ in request.named if (x := site.find(name)) and x.on_nodes)
        asked.update([request.hosts.group] if request.hosts and request.hosts.group else ())
        if missing := {name.lower() for name in asked} - known:
            workload.arrivals[position] = _without(arrival, missing)
            names = ", ".join(sorted(missing))
            workload.notes[f"ran without {names}, which no node has; give it with --policy"] += 1


def _without(arrival: Arrival, names: set[str]) -> Arrival:
    def is_kept(word: str) -> bool:
        key, equals, value = word.lower().partition("=")
        return not equals or (value if key == "group" else key) not in names

    resources = {
        name: text for name, text in arrival.resources.items() if name.lower() not in names
    }
    for name in resources.keys() & ("select", "nodes", "default_chunk", "place"):
        parts = (":".join(filter(is_kept, part.split(":"))) for part in resources[name].split("+"))
        resources[name] = "+".join(part or ("" if name == "place" else "1") for part in parts)
    return replace(arrival, resources=resources)
