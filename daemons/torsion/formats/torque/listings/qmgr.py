"""What qmgr's `print` and `list` show. Whatever is printed loads again."""

import re
from collections.abc import Iterable

from torsion.formats.torque.attribute_edits import node_values
from torsion.formats.torque.config_text import quoted
from torsion.formats.torque.listings.documents import Attributes, plain
from torsion.formats.torque.qmgr_language import is_list
from torsion.model.cluster.attributes import split_list
from torsion.model.cluster.node import Node
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.protocol.client.requests import QmgrObject

Settings = Iterable[tuple[str, str]]

BANNERS = {
    QmgrObject.SERVER: "#\n# Set server attributes.\n#\n",
    QmgrObject.QUEUE: "#\n# Create queues and set their attributes.\n#\n",
    QmgrObject.NODE: "#\n# Create nodes and set their properties.\n#\n",
    **{
        QmgrObject(kind): f"#\n# Create each {kind} and set its attributes.\n#\n"
        for kind in OBJECT_KINDS
    },
}
_BARE = re.compile(r"(?!=)[\w@*:=+./%\[\]-]+")
_LIST_WIDTH = 80


def definition(target: QmgrObject, name: str, settings: Settings) -> str:
    """The commands that make this object, or that set up the server."""
    if target is QmgrObject.SERVER:
        return BANNERS[target] + set_commands(target, name, settings)
    creation = f"#\n# Create and define {target} {name}\n#\ncreate {target} {name}\n"
    return creation + set_commands(target, name, settings)


def set_commands(target: QmgrObject, name: str, settings: Settings) -> str:
    subject = target.value if target is QmgrObject.SERVER else f"{target} {name}"
    lines = []
    for attribute, value in settings:
        items = split_list(value) if is_list(target, attribute) else [value]
        for index, item in enumerate(items):
            written = item if _BARE.fullmatch(item) else quoted(plain(item))
            lines.append(f"set {subject} {attribute} {'+=' if index else '='} {written}\n")
    return "".join(lines)


def node_settings(node: Node) -> Settings:
    """Only what an operator decided: a node is down, or busy, for other reasons."""
    every = {
        "state": "offline" if node.offline else "free",
        "np": str(node.np),
        "properties": ",".join(node.properties),
        "ntype": "cluster",
        "note": node.note,
        "gpus": str(node.gpus or ""),
    }
    every |= {name: value for name, value in node_values(node).items() if name not in every}
    return [(name, value) for name, value in every.items() if value]


def listing(target: QmgrObject, name: str, attributes: Attributes) -> str:
    lines = [f"{target.title()} {name}"]
    for attribute, value in attributes:
        first, *rest = plain(value).split(",")
        lines.append(f"\t{attribute} = {first}")
        for piece in rest:
            lines[-1] += ","
            if len(lines[-1].expandtabs()) + len(piece) >= _LIST_WIDTH:
                lines.append("\t\t")
            lines[-1] += piece
    return "\n".join(lines) + "\n\n"
