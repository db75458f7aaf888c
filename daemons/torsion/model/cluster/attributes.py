"""The kinds of value that qmgr sets, and the normal form of each."""

from collections.abc import Callable
from enum import StrEnum

from torsion.model.record import Record
from torsion.model.units import format_duration, parse_count, parse_duration


class AttributeKind(StrEnum):
    FLAG = "flag"
    NUMBER = "number"
    DURATION = "duration"
    TEXT = "text"
    LIST = "list"  # stored joined by commas
    RESOURCES = "resources"  # stored as one entry `attribute.resource` for each
    NUMBERS = "numbers"  # stored as one entry `attribute.name` for each
    LIMITS = "limits"  # such as `[u:ana=8]`; see model/sharing/limit_lists.py
    RESOURCE_LIMITS = "resource limits"  # such a list for each `attribute.resource`


BY_RESOURCE = (AttributeKind.RESOURCES, AttributeKind.RESOURCE_LIMITS)
WITH_PARTS = (*BY_RESOURCE, AttributeKind.NUMBERS)
LIMIT_LISTS = (AttributeKind.LIMITS, AttributeKind.RESOURCE_LIMITS)


class Attribute(Record, frozen=True):
    name: str
    kind: AttributeKind
    default: str = ""
    choices: tuple[str, ...] = ()  # a prefix of one, in any case, selects it
    least: int = 0
    effective: bool = True  # False if Torque's attribute is stored but has no effect
    managers_only: bool = False
    # Some of Torque's attributes ask for what Torsion does not do. These fields give the advice for
    # them, and the only values that are accepted, which ask for what Torsion does anyway.
    instead: str = ""
    accepted: tuple[str, ...] = ()
    # For a value with a syntax of its own, this returns the normal form or raises ValueError.
    parse: Callable[[str], str] | None = None

    def refuses(self, value: str) -> bool:
        """Whether a value in normal form is unsupported. An earlier release may have stored one."""
        return bool(self.instead and value) and value.lower() not in map(str.lower, self.accepted)

    def require_supported(self, value: str) -> None:
        if self.refuses(value):
            but = f" other than {' or '.join(self.accepted)}" if self.accepted else ""
            raise ValueError(f"{self.name}{but} is not supported; {self.instead}")

    def normalize(self, value: str) -> str:
        """Raises ValueError. Values of RESOURCES are normalized by `resource_names.normalize`."""
        if not value.isprintable():
            raise ValueError("the value may not hold control characters")
        if self.parse:
            return self.parse(value)
        match self.kind:
            case AttributeKind.FLAG:
                return str(parse_flag(value))
            case AttributeKind.NUMBER | AttributeKind.NUMBERS:
                return str(parse_count(value, self.least))
            case AttributeKind.DURATION:
                return format_duration(parse_duration(value))
            case AttributeKind.LIST:
                return ",".join(dict.fromkeys(split_list(value)))
        if not self.choices:
            return value
        chosen = [each for each in self.choices if each.lower().startswith(value.lower())]
        if len(chosen) != 1:
            raise ValueError(f"choose one of {', '.join(self.choices)}")
        return chosen[0]


def ignored(kind: AttributeKind, names: str) -> list[Attribute]:
    """These attributes are stored and printed, but have no effect."""
    return [Attribute(name, kind, least=-1, effective=False) for name in names.split()]


def refused(name: str, kind: AttributeKind, instead: str, *accepted: str) -> Attribute:
    """This attribute is refused, unless the value is one of `accepted`."""
    return Attribute(name, kind, least=-1, effective=False, instead=instead, accepted=accepted)


def parse_flag(value: str) -> bool:
    if value.lower() in ("true", "t", "yes", "y", "1"):
        return True
    if value.lower() in ("false", "f", "no", "n", "0"):
        return False
    raise ValueError("write True or False")


def split_list(value: str) -> list[str]:
    return [item for part in value.split(",") if (item := part.strip())]


def table(*attributes: Attribute) -> dict[str, Attribute]:
    """Indexes the attributes by name, in the order in which qmgr prints them."""
    return {attribute.name: attribute for attribute in attributes}
