"""Parses a YAML text into nodes that know their position in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from ruamel.yaml import YAML, events

from torsion.admin.controller.editing.spelling import Data, Scalar, quoted

MERGE = "<<"
_COLON = re.compile(r"\s*:")
_NULLS = ("", "~", "null", "Null", "NULL")


class YamlForm(Enum):
    SCALAR = auto()
    NULL = auto()
    MAPPING = auto()
    LIST = auto()
    ALIAS = auto()


@dataclass(eq=False)
class YamlNode:
    form: YamlForm
    start: int  # at its anchor or tag, if it has one
    end: int
    line: int = 0
    anchor: str = ""
    flow: bool = False
    scalar: Scalar = Scalar("", "")  # noqa: RUF009 - it is frozen
    key: "YamlNode | None" = None  # under which it stands in a mapping
    children: "list[YamlNode]" = field(default_factory=list)
    target: "YamlNode | None" = None  # of an alias
    users: "list[YamlNode]" = field(default_factory=list)  # the aliases of its anchor

    @property
    def real(self) -> "YamlNode":
        return self.target or self

    @property
    def name(self) -> str:
        return self.key.real.scalar.text if self.key else ""

    @property
    def entry_start(self) -> int:
        return (self.key or self).start

    def own(self, name: str) -> "YamlNode | None":
        return next((child for child in reversed(self.children) if child.name == name), None)

    def entries(self) -> "dict[str, YamlNode]":
        """Returns a mapping's entries, with those that it merges in."""
        found: dict[str, YamlNode] = {}
        if self.real.form is not YamlForm.MAPPING:
            return found
        if merged := self.real.own(MERGE):
            sources = merged.real.children if merged.real.form is YamlForm.LIST else [merged]
            for source in reversed(sources):
                found |= source.entries()
        return found | {child.name: child for child in self.real.children if child.name != MERGE}

    def data(self) -> Data:
        if self.real.form is YamlForm.SCALAR:
            return self.real.scalar
        if self.real.form is YamlForm.LIST:
            return [child.data() for child in self.real.children]
        return {name: child.data() for name, child in self.entries().items()}

    def walk(self) -> "Iterator[YamlNode]":
        yield self
        for child in self.children:
            yield from child.walk()


def parse(text: str) -> YamlNode:
    """Raises ruamel's YAMLError."""
    # Ansible's parser takes a tab for a blank within a line, and this one does not.
    stream = YAML(typ="safe", pure=True).parse(text.replace("\t", " "))
    top = YamlNode(YamlForm.LIST, 0, 0)
    parents, anchors = [top], dict[str, YamlNode]()
    key = None
    for event in stream:
        parent = parents[-1]
        if isinstance(event, events.CollectionEndEvent):
            parent.end = event.end_mark.index if parent.flow else parent.children[-1].end
            parents.pop()
        elif isinstance(event, events.NodeEvent):
            node = _node(event, text, anchors)
            if parent.form is YamlForm.MAPPING and key is None:
                key = node
                continue
            if key and node.start == node.end and node.form is YamlForm.NULL:
                colon = _COLON.match(text, key.end)
                node.start = node.end = colon.end() if colon else key.end
            node.key, key = key, None
            parent.children.append(node)
            if node.form in (YamlForm.MAPPING, YamlForm.LIST):
                parents.append(node)
    empty = not top.children or top.children[0].form is YamlForm.NULL
    return YamlNode(YamlForm.NULL, len(text), len(text)) if empty else top.children[0]


def _node(event: Any, text: str, anchors: dict[str, YamlNode]) -> YamlNode:
    node = YamlNode(YamlForm.SCALAR, event.start_mark.index, event.end_mark.index)
    node.line = event.start_mark.line + 1
    if isinstance(event, events.AliasEvent):
        node.form, node.target = YamlForm.ALIAS, anchors[event.anchor]
        anchors[event.anchor].users.append(node)
        return node
    if event.anchor:
        node.anchor, anchors[event.anchor] = event.anchor, node
    if isinstance(event, events.CollectionStartEvent):
        node.form = (
            YamlForm.MAPPING if isinstance(event, events.MappingStartEvent) else YamlForm.LIST
        )
        node.flow = bool(event.flow_style)
    else:
        node.end = node.start + len(text[node.start : node.end].rstrip())
        node.scalar = Scalar(event.value, _spelling(event))
        if not event.style and event.value in _NULLS:
            node.form = YamlForm.NULL
    return node


def _spelling(event: Any) -> str:
    plain = not event.style and not re.search(r"[,\[\]{}\n?]", event.value)
    tag = f"{event.tag} ".replace("tag:yaml.org,2002:", "!!") if event.tag else ""
    return tag + (event.value if plain else quoted(event.value))
