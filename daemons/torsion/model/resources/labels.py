"""Conditions on a node's names and properties: `ib`, `a100|h100`, `n[1-8]` and `!n3|n4`.

A condition on one of the site's resources is `gpu_type=a100|h100`, `!ssd=True` or `clock>=2.5`.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

from torsion.model.cluster.hostnames import short_name
from torsion.model.cluster.node import GPU_TYPE, Node
from torsion.model.units import parse_size

_NAME = r"\w[\w.-]*"
PLAIN = re.compile(_NAME, re.ASCII)
_SPAN = "[0-9]{1,9}(?:-[0-9]{1,9})?"
_RANGED = re.compile(rf"({_NAME})\[({_SPAN}(?:,{_SPAN})*)\]([\w.-]*)", re.ASCII)
_SEPARATOR = re.compile(r"[+:|]|,(?![0-9,-]{1,200}\])")
_MOST_NAMES = 10_000


def any_of(text: str) -> str:
    """The label for a list such as `n1+n[4-6]`. Raises ValueError."""
    label = "|".join(_SEPARATOR.split(text))
    _names(label)
    return label


def none_of(text: str) -> str:
    return f"!{any_of(text)}"


def names_in(text: str) -> tuple[str, ...]:
    """Each name in a list such as `n1+n[4-6]`. Raises ValueError."""
    return tuple(names[0] for names in _names(any_of(text)).values())


def resource_of(label: str) -> str:
    """The resource that a condition is about, or nothing if it is about names and properties."""
    return label.partition("=")[0].strip("!>") if "=" in label else ""


def suits(node: Node, label: str) -> bool:
    if "=" in label:
        return _has_value(node, label) != label.startswith("!")
    if label[:1] != "!" and "|" not in label and "[" not in label:
        return node.has(label)
    # Only the names that could be this node's are tried, so a long list costs no more than one.
    by_short_name = _names(label.removeprefix("!"))
    own = (node.name, *node.aliases, *node.properties, node.hardware.arch, *node.other_labels)
    candidates = (name for each in own for name in by_short_name.get(short_name(each.lower()), ()))
    return any(map(node.has, candidates)) != label.startswith("!")


def _has_value(node: Node, label: str) -> bool:
    left, _, wanted = label.partition("=")
    name = left.strip("!>")
    values = node.values(name)
    if left.endswith(">"):
        least = _quantity(wanted)
        return least is not None and least <= (_quantity(values[0]) or 0 if values else 0)
    if name.lower() == GPU_TYPE:
        lower = [value.lower() for value in (*values, *node.properties)]
        return any(each in lower for each in wanted.lower().split("|"))
    return any(each in values for each in wanted.split("|"))


@lru_cache(maxsize=1024)
def _quantity(text: str) -> Decimal | None:
    if re.fullmatch(r"[+]?(?:[0-9]+\.?|[0-9]*\.[0-9]+)", text):
        return Decimal(text)
    try:
        return Decimal(parse_size(text))
    except ValueError:
        return None


@lru_cache(maxsize=256)
def _names(label: str) -> dict[str, list[str]]:
    """The names in a label, by their short form in lower case."""
    names: dict[str, list[str]] = {}
    for count, name in enumerate(name for item in label.split("|") for name in _expanded(item)):
        if count == _MOST_NAMES:
            raise ValueError(f"name at most {_MOST_NAMES} nodes; give more of them a property")
        names.setdefault(short_name(name.lower()), []).append(name)
    return names


def _expanded(item: str) -> Iterator[str]:
    if PLAIN.fullmatch(item):
        yield item
        return
    ranged = _RANGED.fullmatch(item)
    if not ranged:
        raise ValueError(f"'{item[:60]}' is not a name, or a range such as n[1-8]")
    for span in ranged[2].split(","):
        first, _, last = span.partition("-")
        if int(last or first) < int(first):
            raise ValueError(f"the range {span} must rise")
        for number in range(int(first), int(last or first) + 1):
            yield f"{ranged[1]}{number:0{len(first)}}{ranged[3]}"
