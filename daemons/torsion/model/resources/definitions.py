"""One resource that a site defines with `create resource`: its type, its flags and its values."""

import re
from decimal import Decimal
from typing import NamedTuple

from torsion.model.cluster.attributes import (
    Attribute,
    AttributeKind,
    parse_flag,
    split_list,
    table,
)
from torsion.model.units import format_size, normalize_size, parse_size

TYPES = ("long", "float", "size", "boolean", "string", "string_array")
_FLAGS = "qnfhmir"
# A float is counted in whole millionths, so that giving back what was taken leaves no remainder.
_FLOAT_UNITS = 1_000_000


class Definition(NamedTuple):
    name: str
    type: str = "string"
    flag: str = ""

    @property
    def on_nodes(self) -> bool:
        """Whether nodes have it and chunks ask for it. Otherwise it is for the whole job."""
        return "h" in self.flag

    @property
    def counted(self) -> bool:
        return "n" in self.flag or "f" in self.flag or "q" in self.flag

    @property
    def counted_on_nodes(self) -> bool:
        return "n" in self.flag or "f" in self.flag

    @property
    def is_quantity(self) -> bool:
        return self.type in ("long", "float", "size")

    def require_sound(self) -> None:
        """Raises ValueError if the type and the flags do not go together."""
        if self.counted and not self.is_quantity:
            fix = "drop n, f and q from its flag, or give it the type long, float or size"
            raise ValueError(f"a {self.type} cannot be counted; {fix}")

    def normalize(self, text: str) -> str:
        """Raises ValueError."""
        match self.type:
            case "long":
                if not re.fullmatch("[+]?[0-9]{1,18}", text):
                    raise ValueError("write a whole number")
                return str(int(text))
            case "float":
                if not re.fullmatch(r"[+]?(?:[0-9]{1,12}\.?|[0-9]{0,12}\.[0-9]{1,6})", text):
                    raise ValueError("write a number with at most six decimals, such as 0.5")
                return f"{Decimal(text).normalize():f}"
            case "size":
                return normalize_size(text)
            case "boolean":
                return str(parse_flag(text))
        return ",".join(dict.fromkeys(split_list(text)))

    def amount(self, text: str) -> int:
        """A quantity in the unit in which it is counted. Raises ValueError."""
        normal = self.normalize(text)
        if self.type == "size":
            return parse_size(normal)
        return int(Decimal(normal) * _FLOAT_UNITS) if self.type == "float" else int(normal)

    def shown(self, amount: int) -> str:
        if self.type == "size":
            return format_size(amount)
        return f"{Decimal(amount) / _FLOAT_UNITS:f}" if self.type == "float" else str(amount)


def _parse_type(text: str) -> str:
    if text.lower() not in TYPES:
        raise ValueError(f"choose one of {', '.join(TYPES)}")
    return text.lower()


def _parse_flags(text: str) -> str:
    """Keeps the order of the letters, so that qmgr prints what was typed."""
    flags = "".join(dict.fromkeys(text.lower()))
    if not set(flags) <= set(_FLAGS):
        raise ValueError("write h (on nodes), nh (counted on nodes) or q (counted for the cluster)")
    for one, other in ("nf", "ir"):
        if one in flags and other in flags:
            raise ValueError(f"{one} and {other} exclude each other; keep one")
    if "h" not in flags and ("n" in flags or "f" in flags):
        raise ValueError(f"n and f count on nodes, so they need h; write {flags}h")
    return flags


RESOURCE_ATTRIBUTES = table(
    Attribute("type", AttributeKind.TEXT, "string", managers_only=True, parse=_parse_type),
    Attribute("flag", AttributeKind.TEXT, managers_only=True, parse=_parse_flags),
)

# These need no `create resource`. All but gpu_type are built into OpenPBS or its cgroup hook.
PREDEFINED = (
    *(Definition(name, "string_array", "h") for name in ("gpu_type", "vntype", "aoe", "eoe")),
    Definition("accelerator", "boolean", "h"),
    Definition("accelerator_model", "string", "h"),
    Definition("naccelerators", "long", "nh"),
    *(Definition(name, "size", "nh") for name in ("accelerator_memory", "hbmem", "hpmem")),
)
