"""Checks the values that settings give to the site's resources, and puts them in normal form.

This is a step of its own, since one request may both define a resource and use it.
"""

from collections.abc import Mapping

from torsion.model.cluster.node import RUNS, Node
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.resources.parsing import SELECT_KEYS
from torsion.model.resources.resource_names import bad_value
from torsion.model.resources.site import SiteResources

# A node's resources_available may name these besides the site's own.
OF_ANY_NODE = ("mem", "vmem", "host", "vnode", "arch")
_VALUED = ("resources_available", "resources_default", "resources_max", "resources_min")


def normalized(site: SiteResources, values: Mapping[str, str], of_node: bool) -> dict[str, str]:
    """Returns the attributes of the server, a queue or a node. Raises Refused."""
    return dict(normal_entry(site, entry, text, of_node) for entry, text in values.items())


def normal_entry(site: SiteResources, entry: str, text: str, of_node: bool) -> tuple[str, str]:
    attribute, _, name = entry.partition(".")
    if attribute not in (*_VALUED, "default_chunk"):
        return entry, text
    definition = site.find(name)
    if of_node or attribute == "default_chunk":
        built_in = OF_ANY_NODE if of_node else (*SELECT_KEYS, "nchunk")
        if definition is None and name.lower() in built_in:
            return entry.lower(), text
        if definition is None:
            advice = did_you_mean(name, [*built_in, *site.names])
            advice = advice or f"; define it with `create resource {name}`, or in pbs_resources"
            raise Refused(Code.UNKNOWN_RESOURCE, f"{entry}: there is no resource '{name}'{advice}")
        if not (definition.on_nodes or of_node):
            advice = f"{name} is for a whole job, so set resources_default.{name}"
            raise bad_value(entry, text, advice)
    if definition is None:
        return entry, text
    try:
        if attribute in ("resources_max", "resources_min") and not definition.is_quantity:
            raise ValueError(f"only an amount can be limited, and {name} is a {definition.type}")
        return f"{attribute}.{definition.name}", definition.normalize(text)
    except ValueError as error:
        raise bad_value(entry, text, error) from None


def stock_of(site: SiteResources, node: Node) -> dict[str, int]:
    stock = {
        name: definition.amount(text)
        for name, text in node.resources.items()
        if (definition := site.find(name)) and definition.counted_on_nodes
    }
    if node.rules.get("sharing", "").startswith(("default_excl", "force_excl")):
        stock[RUNS] = 1
    elif "max_running" in node.rules:
        stock[RUNS] = int(node.rules["max_running"])
    return stock
