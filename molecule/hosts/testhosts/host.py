"""A host's name, and the address and files that follow from it."""

import re
from dataclasses import dataclass
from pathlib import Path

from testhosts.machine import STATE, LabError

SUBNET = "10.77.0"
DEFAULT_SUITE = "bookworm"
_LAST_OCTETS = {
    "files": 2,
    "ldap": 3,
    "head": 10,
    **{f"head{number}": 10 + number for number in range(2, 10)},
    **{f"node{number}": 100 + number for number in range(1, 100)},
}


@dataclass(frozen=True)
class Host:
    name: str

    def __post_init__(self) -> None:
        if self.name not in _LAST_OCTETS:
            names = "head, head2..9, node1..99, files or ldap"
            raise LabError(f"{self.name!r} is no test host: use {names}")

    @property
    def address(self) -> str:
        return f"{SUBNET}.{_LAST_OCTETS[self.name]}"

    @property
    def mac_address(self) -> str:
        return f"02:77:00:00:00:{_LAST_OCTETS[self.name]:02x}"

    @property
    def directory(self) -> Path:
        return STATE / "hosts" / self.name


def parse_host(text: str) -> tuple[Host, str]:
    """Read `NAME` or `NAME:SUITE`."""
    name, _, suite = text.partition(":")
    if not re.fullmatch("[a-z]*", suite):
        raise LabError(f"{suite!r} in {text!r} is no Debian suite: use one such as trixie")
    return Host(name), suite or DEFAULT_SUITE


def existing_hosts() -> list[Host]:
    return [Host(directory.name) for directory in sorted(STATE.glob("hosts/*"))]
