"""Reads a Torque site's `print server` and nodes file, and keeps the line of each setting."""

from dataclasses import dataclass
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
from torsion.formats.torque.attribute_edits import resolve
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.cluster.audit import EXISTENCE
from torsion.model.errors import Failure
from torsion.protocol.client.requests import QmgrCommand, QmgrObject


@dataclass(frozen=True)
class OldSite:
    configuration: Configuration
    lines: dict[tuple[Key, str], str]  # such as dump:12, by object and attribute

    @property
    def server(self) -> Values:
        return self.configuration[SERVER]

    def every(self, target: QmgrObject) -> dict[str, Values]:
        return {name: v for (kind, name), v in self.configuration.items() if kind is target}

    def line(self, key: Key, attribute: str = EXISTENCE) -> str:
        return self.lines.get((key, attribute)) or self.lines.get((key, EXISTENCE), "")


def read_old_site(dump: Path, nodes_file: Path) -> OldSite:
    """Raises Refused or Failure, naming the line."""
    commands = parse_declaration(read_site_file(dump), str(dump))
    if not any(each.target is QmgrObject.QUEUE and each.verb == "create" for each in commands):
        raise Failure(f"{dump} creates no queue; make it with: qmgr -c 'print server' > {dump}")
    nodes = parse_nodes_file(read_site_file(nodes_file), str(nodes_file))
    configuration = configuration_of([*nodes, *commands])
    if all(target is not QmgrObject.NODE for target, _ in configuration):
        raise Failure(f"{nodes_file} lists no node; give the old head's server_priv/nodes")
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
