"""Configuration: all that qmgr can set, in one form for an inventory, a file and a live server."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from torsion.formats.torque import attribute_edits
from torsion.formats.torque.config_text import MAX_SITE_BYTES
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.cluster.settings import resources_of
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.resources.site_values import normalized
from torsion.protocol.client.requests import QmgrCommand, QmgrObject

Key = tuple[QmgrObject, str]
Values = dict[str, str]
Configuration = dict[Key, Values]

SERVER: Key = QmgrObject.SERVER, ""
NODE_SETTINGS = ("np", "gpus", "properties")  # those of the nodes file
SWITCHES = ("scheduling", "enabled", "started")  # off in qmgr unless set, and on in an inventory


def node_configuration(values: Values) -> Values:
    """A node's state and note are not configuration, and nor is what is only kept."""
    return {
        k: v for k, v in values.items() if k in NODE_SETTINGS or attribute_edits.is_node_extra(k)
    }


def named(key: Key, attribute: str = "") -> str:
    return " ".join(filter(None, (*key, attribute)))


def read_site_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_SITE_BYTES + 1)


def saved_directives(qmgr: Path, nodes: Path) -> list[QmgrCommand]:
    return [
        *parse_nodes_file(read_site_file(nodes), str(nodes)),
        *parse_declaration(read_site_file(qmgr), str(qmgr)),
    ]


def configuration_of(directives: Iterable[QmgrCommand]) -> Configuration:
    """Returns what an empty server would hold after these. Raises Refused, naming the line."""
    configuration: Configuration = {SERVER: {}}
    for directive in directives:
        try:
            _apply(configuration, directive)
        except Refused as refusal:
            raise Refused(refusal.code, f"{directive.source}: {refusal.detail}") from None
    defined = {name: v for (kind, name), v in configuration.items() if kind is QmgrObject.RESOURCE}
    site = resources_of(configuration[SERVER], defined)
    for key, values in configuration.items():
        # A value that the definitions refuse stays as it is. The inventory's check names its line.
        with suppress(Refused):
            configuration[key] = normalized(site, values, key[0] is QmgrObject.NODE)
    for (target, _), values in configuration.items():
        if target is QmgrObject.NODE:
            values.setdefault("np", "1")
            if values.get("gpus") == "0":
                del values["gpus"]
    return configuration


def _apply(configuration: Configuration, directive: QmgrCommand) -> None:
    target, names = directive.target, directive.names or ("",)
    if "@default" in names:
        names = tuple(name for kind, name in configuration if kind is target)
    for name in names:
        if directive.verb == "create":
            configuration.setdefault((target, name), {})
        if (target, name) not in configuration:
            known = [each for kind, each in configuration if kind is target]
            advice = did_you_mean(name, known) or f"; put `create {target} {name}` before this"
            raise Refused(Code.INVALID_REQUEST, f"there is no {target} {name}{advice}")
        for assignment in directive.assignments:
            attribute, entry = attribute_edits.resolve(target, assignment.attribute)
            attribute_edits.assign(configuration[target, name], attribute, entry, assignment)
        if directive.verb == "delete":
            del configuration[target, name]
