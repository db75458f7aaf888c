"""Builds the cluster to simulate: the one that the records show, changed by the options."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from torsion.admin.head.simulate.site_resources import drop_what_no_node_has, with_learned_values
from torsion.formats.torque.config_text import MAX_SITE_BYTES
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.cluster.node import Hardware, Node
from torsion.model.cluster.settings import Queue
from torsion.model.errors import Failure
from torsion.model.job.spec import Identity
from torsion.model.workload import Workload
from torsion.protocol.client.requests import QmgrCommand
from torsion.protocol.store.tables import Row
from torsion.server.core.access import PrefetchedHistory, Requestor, Role
from torsion.server.core.config.transaction import QmgrTransaction
from torsion.server.core.state import ServerIdentity, ServerState

_MANAGER = Requestor(
    Identity("root", 0, "root"), "simulation", Role.MANAGER, True, PrefetchedHistory()
)


@dataclass(frozen=True)
class SiteChanges:
    """The options that make the simulated cluster differ from the recorded one."""

    policy: Path | None
    commands: list[str]
    nodes_file: Path | None
    nodes: int | None
    add_nodes: int | None
    np: int | None
    memory: int | None


def build_site(workload: Workload, changes: SiteChanges) -> list[Row]:
    """The server's own code applies the qmgr commands, so they mean the same as on a server."""
    state = ServerState(ServerIdentity("simulation", "simulation", (), ()))
    for name in dict.fromkeys(arrival.queue for arrival in workload.arrivals):
        state.put(Queue({"queue_type": "Execution", "started": "True"}, name))
    for node in _nodes(workload, changes):
        state.put(node)
    edit = QmgrTransaction(state, _MANAGER)
    for directive in _directives(changes):
        edit.apply(directive, lenient=True)
    edit.save()
    nodes = with_learned_values(state.settings.resources, workload, list(state.nodes.values()))
    drop_what_no_node_has(state.settings.resources, workload, nodes)
    hardware = Hardware(memory=changes.memory or 0)
    return [
        replace(state.settings, values=state.settings.values | {"scheduling": "True"}),
        *state.queues.values(),
        *state.reservations.values(),
        *(replace(node, down=False, hardware=hardware) for node in nodes),
    ]


def _nodes(workload: Workload, changes: SiteChanges) -> list[Node]:
    recorded = list(workload.nodes.values())
    if changes.np and not (changes.nodes or changes.add_nodes):
        raise Failure("--np gives the size of new nodes; use it with --nodes or --add-nodes", 2)
    if (changes.nodes or changes.add_nodes) and not changes.np and len(recorded) < 2:
        raise Failure("the records do not show how large a node is; give its slots with --np", 2)
    np = changes.np or Counter(node.np for node in recorded or [Node("")]).most_common(1)[0][0]
    if changes.nodes or changes.nodes_file:
        recorded = [Node(f"node{n + 1}", np) for n in range(changes.nodes or 0)]
    return recorded + [Node(f"added{n + 1}", np) for n in range(changes.add_nodes or 0)]


def _directives(changes: SiteChanges) -> list[QmgrCommand]:
    directives = []
    if changes.nodes_file:
        directives += parse_nodes_file(_read(changes.nodes_file), str(changes.nodes_file))
    if changes.policy:
        directives += parse_declaration(_read(changes.policy), str(changes.policy))
    for command in changes.commands:
        directives += parse_declaration(os.fsencode(command), "-c")
    return directives


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_SITE_BYTES + 1)
