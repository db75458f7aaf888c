"""What Ansible forgets on reading a YAML file: the line of each host, and keys given twice.

Its own `duplicate_dict_key` will not do: that also refuses a key that overrides one from `<<`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml  # type: ignore[import-untyped]  # the parser that Ansible uses


class Outline(NamedTuple):
    host_lines: dict[str, int]
    repeats: list[tuple[str, int, int]]  # each key, with its first line and its second


def outline_of(text: str) -> Outline:
    outline = Outline({}, [])
    try:
        root = yaml.compose(text, yaml.CSafeLoader)
    except yaml.YAMLError:  # another kind of inventory, which Ansible has accepted
        return outline
    for name, mapping in _mappings("", root, set()):
        lines: dict[str, int] = {}
        for key, _ in mapping.value:
            text, line = str(key.value), key.start_mark.line + 1
            if text in lines:
                outline.repeats.append((text, lines[text], line))
            lines[text] = line
        if name == "hosts":
            outline.host_lines.update(
                {k: v for k, v in lines.items() if k not in outline.host_lines}
            )
    return outline


def _mappings(name: str, node: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if id(node) in seen:  # by way of an alias
        return
    seen.add(id(node))
    if isinstance(node, yaml.MappingNode):
        yield name, node
        for key, value in node.value:
            yield from _mappings(key.value, value, seen)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _mappings("", item, seen)
