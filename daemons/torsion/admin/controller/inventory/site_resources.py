"""The site's own resources in an inventory: their definitions, and what each node has of them."""

from collections.abc import Collection, Iterable, Mapping

from torsion.admin.controller.inventory.attributes import Attributes
from torsion.admin.controller.inventory.values import Fields, Mistakes, Value
from torsion.admin.controller.inventory.variables import NODE_ATTRIBUTES, NODE_RESOURCES
from torsion.model.cluster.attributes import table
from torsion.model.cluster.pro_attributes import NODE_RULES, NODE_SYNONYMS
from torsion.model.cluster.settings import NODE_ATTRIBUTES as ATTRIBUTES_OF_NODES
from torsion.model.cluster.settings import resources_of
from torsion.model.errors import did_you_mean
from torsion.model.resources.definitions import Definition
from torsion.model.resources.site import SiteResources
from torsion.model.resources.site_values import normal_entry

_KNOWN = table(ATTRIBUTES_OF_NODES["resources_available"], *NODE_RULES)


def checked_resources(
    server: Attributes,
    defined: Mapping[str, Attributes],
    queues: Iterable[Attributes],
    mistakes: Mistakes,
) -> SiteResources:
    """Checks the definitions, and the values that the server and the queues give them."""
    for name, attributes in defined.items():
        with mistakes.noted(attributes.sources.get("flag")):
            Definition(name, **attributes.values).require_sound()
    site = resources_of(server.values, {name: each.values for name, each in defined.items()})
    for holder in (server, *queues):
        _check_values(site, holder, False, mistakes)
    return site


def read_node_attributes(
    host: Fields, site: SiteResources, queues: Collection[str]
) -> dict[str, str]:
    if NODE_RESOURCES not in host.values and NODE_ATTRIBUTES not in host.values:
        return {}
    node = Attributes(_KNOWN, "node", host.mistakes)
    for name, value in host.collection(NODE_RESOURCES, Value.entries).items():
        node.take(f"resources_available.{name}", value)
    for name, value in host.collection(NODE_ATTRIBUTES, Value.entries).items():
        node.take(name, value)
    for entry, ours in NODE_SYNONYMS.items():
        if node.values.pop(entry, None):
            host.mistakes.add(node.sources[entry].mistake(f"give this as pbs_{ours}"))
    if (queue := node.values.get("queue")) and queue not in queues:
        fault = f"pbs_queues has no queue {queue}{did_you_mean(queue, queues)}"
        host.mistakes.add(node.sources["queue"].mistake(fault))
    _check_values(site, node, True, host.mistakes)
    return node.values


def _check_values(
    site: SiteResources, holder: Attributes, of_node: bool, mistakes: Mistakes
) -> None:
    for entry, text in holder.values.items():
        with mistakes.noted(holder.sources.get(entry)):
            normal_entry(site, entry, text, of_node)
            source, definition = holder.sources.get(entry), site.find(entry.partition(".")[2])
            if source and definition and definition.type != "boolean":
                for item in source.items():
                    item.exact_text()  # which refuses a word that YAML has made a boolean
