"""OpenPBS's lists of limits, such as `[u:PBS_GENERIC=4],[u:ana=8],[o:PBS_ALL=100]`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torsion.model.cluster.account_names import share_key
from torsion.model.resources.resource_names import KNOWN, SIZES, TIMES
from torsion.model.units import (
    format_duration,
    normalize_size,
    parse_count,
    parse_duration,
    parse_size,
)

EACH = "PBS_GENERIC"  # each user, group, project or account that has no entry of its own
ALL = "PBS_ALL"
# The letter `a` is Torsion's own.
HOLDERS = {"u": "user", "g": "group", "p": "project", "a": "account", "o": ""}
_COUNTS = ("ncpus", "procs", "procct", "nodes", "nodect", "gpus", "ngpus", "mpiprocs")
_AMOUNTS = (*_COUNTS, "mem", "vmem", "walltime", "cput")
_ENTRY = re.compile(r"(\w)\s*:\s*([^=]*?)\s*(?:=\s*(.*))?")
_FORM = (
    "write [u:NAME=N] for a user, with g: for a group, p: for a project or a: for an account; "
    f"NAME may be {EACH}, and [o:{ALL}=N] limits everybody together"
)


class LimitEntry(NamedTuple):
    letter: str
    name: str
    amount: str

    def __str__(self) -> str:
        return f"[{self.letter}:{self.name}={self.amount}]"


def entries(text: str) -> Iterator[LimitEntry]:
    """Reads a list. The brackets may be left out, since YAML takes them for its own."""
    for item in filter(None, map(str.strip, re.split(r"[\[\],]", text))):
        found = _ENTRY.fullmatch(item)
        if not found or found[1].lower() not in HOLDERS:
            raise ValueError(_FORM)
        letter, name = found[1].lower(), share_key(found[2].strip("\"'"))
        name = name.upper() if name.upper() in (EACH, ALL) else name
        if (letter == "o") != (name == ALL) or not re.fullmatch(r"\w[\w.@\\$-]{0,255}", name):
            raise ValueError(_FORM)
        yield LimitEntry(letter, name, found[3] or "")


def combined(old: str, operator: str, typed: str, resource: str = "") -> str:
    """Returns the list in normal form after qmgr's `=`, `+=` or `-=`. Raises ValueError."""
    given = {entry[:2]: entry for entry in entries(typed)}
    if not given:
        raise ValueError(_FORM)
    if len(given) < len(list(entries(typed))):
        raise ValueError("it has two limits for one name; keep one")
    kept = {} if operator == "=" else {entry[:2]: entry for entry in entries(old)}
    for key, entry in given.items():
        if operator == "-=":
            kept.pop(key, None)
        else:
            kept[key] = entry._replace(amount=normal_amount(resource, entry.amount))
    return ",".join(map(str, kept.values()))


def normal_amount(resource: str, text: str) -> str:
    """`resource` is empty for a number of jobs. Raises ValueError."""
    if resource in KNOWN and resource not in _AMOUNTS:
        raise ValueError(f"only a site's own resources and {', '.join(_AMOUNTS)} are added up")
    if resource in TIMES:
        return format_duration(parse_duration(text))
    if resource in SIZES or (resource and resource not in KNOWN and text[-1:].isalpha()):
        return normalize_size(text)
    if resource and resource not in KNOWN and re.fullmatch(r"[0-9]{1,9}\.[0-9]{1,6}", text):
        return text  # The site's resource may be a float.
    return str(parse_count(text))


def amount_of(resource: str, normal: str) -> int:
    return parse_duration(normal) if resource in TIMES else parse_size(normal)
