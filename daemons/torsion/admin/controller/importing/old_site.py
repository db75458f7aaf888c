"""The configuration of the site that is imported, with the line that gave each setting."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from torsion.admin.head.drift.configuration import (
    SERVER,
    Configuration,
    Key,
    Values,
    configuration_of,
    named,
    read_site_file,
)
from torsion.formats.torque.attribute_edits import assign, resolve
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.cluster.audit import EXISTENCE
from torsion.model.errors import Failure, Refused
from torsion.protocol.client.requests import Assignment, QmgrCommand, QmgrObject

_PRINTED_NODE = re.compile(rb"^\W*create\W+node\W", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class OldSite:
    configuration: Configuration
    lines: dict[tuple[Key, str], str]  # such as dump:12, by object and attribute
    notes: list[str] = field(default_factory=list)  # on what was changed on the way
    left_out: list[str] = field(default_factory=list)  # each line that was not carried over
    logins: dict[str, str] = field(default_factory=dict)  # the hosts that have another address

    @property
    def server(self) -> Values:
        return self.configuration[SERVER]

    def every(self, target: QmgrObject) -> dict[str, Values]:
        return {name: v for (kind, name), v in self.configuration.items() if kind is target}

    def line(self, key: Key, attribute: str = EXISTENCE) -> str:
        return self.lines.get((key, attribute)) or self.lines.get((key, EXISTENCE), "")

    def create(self, key: Key, where: str) -> None:
        self.configuration.setdefault(key, {})
        self.lines.setdefault((key, EXISTENCE), where)

    def set(self, key: Key, typed: str, value: object, where: str, operator: str = "=") -> None:
        """Does what qmgr's `set` would. Raises Failure, naming `where`."""
        try:
            attribute, entry = resolve(key[0], typed)
            assign(
                self.configuration[key], attribute, entry, Assignment(typed, operator, str(value))
            )
        except Refused as refusal:
            raise Failure(f"{where}: {refusal.detail}", 2) from None
        self.lines[key, entry] = where

    def confine(self, queue: str, nodes: Collection[str], where: str) -> None:
        """Keeps a queue's jobs on these nodes, by a property that only they have."""
        every = self.every(QmgrObject.NODE)
        if every.keys() <= set(nodes):
            return
        label = f"for_{queue}"
        for name in nodes:
            self.set((QmgrObject.NODE, name), "properties", label, where, "+=")
        self.set((QmgrObject.QUEUE, queue), "features_required", label, where, "+=")


def read_old_site(dump: Path, nodes_file: Path | None) -> OldSite:
    """Reads a site of Torque's or OpenPBS's. Raises Refused or Failure, naming the line."""
    commands = parse_declaration(read_site_file(dump), str(dump))
    if not any(each.target is QmgrObject.QUEUE and each.verb == "create" for each in commands):
        raise Failure(f"{dump} creates no queue; make it with: qmgr -c 'print server' > {dump}")
    data = read_site_file(nodes_file) if nodes_file else b""
    parse = parse_declaration if _PRINTED_NODE.search(data) else parse_nodes_file
    nodes = parse(data, str(nodes_file))
    configuration = configuration_of([*nodes, *commands])
    if all(target is not QmgrObject.NODE for target, _ in configuration):
        advice = "server_priv/nodes, or what `qmgr -c 'print node @default'` prints"
        raise Failure(f"{nodes_file or dump} lists no node; give --nodes the old head's {advice}")
    return OldSite(configuration, _lines([*nodes, *commands]))


def _lines(directives: list[QmgrCommand]) -> dict[tuple[Key, str], str]:
    """Returns each setting's line. Two different values are refused, since a dump has none."""
    lines: dict[tuple[Key, str], str] = {}
    given: dict[tuple[Key, str], tuple[str | None, str]] = {}
    for directive in directives:
        for key in ((directive.target, name) for name in directive.names or ("",)):
            lines.setdefault((key, EXISTENCE), directive.source)
            if directive.verb == "delete":
                given = {place: each for place, each in given.items() if place[0] != key}
            for assignment in directive.assignments:
                entry = resolve(key[0], assignment.attribute)[1]
                lines[key, entry] = directive.source
                if not assignment.operator:
                    given.pop((key, entry), None)
                # `print node` gives a list by items, and the nodes file gives it whole.
                elif assignment.operator == "=" and entry not in ("properties", "state"):
                    alone = QmgrCommand(
                        "create", key[0], (key[1],), (assignment,), directive.source
                    )
                    value = configuration_of([alone])[key].get(entry)
                    before, line = given.setdefault((key, entry), (value, directive.source))
                    if before != value:
                        fault = f"{named(key, entry)} is {value} here and {before} at {line}"
                        raise Failure(f"{directive.source}: {fault}; keep one, or add with +=")
    return lines
