"""What the live server holds, asked here or on the head."""

import getpass
import os
from typing import TYPE_CHECKING

import msgspec

from torsion.admin.head.drift.configuration import NODE_SETTINGS, SERVER, Configuration, Values
from torsion.admin.layout import Layout
from torsion.admin.server_queries import all_nodes
from torsion.commands.framework.call import Failure
from torsion.commands.framework.definition import Arguments
from torsion.commands.framework.session import Session
from torsion.formats.torque.attribute_edits import node_values
from torsion.protocol.client.audit import EditPage, Edits, ListEdits
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe, QmgrObject

if TYPE_CHECKING:
    from torsion.admin.controller.inventory.loading import Loaded

_PATIENCE_SECONDS = 90


class Live(msgspec.Struct, frozen=True):
    server: str
    settings: Values
    queues: dict[str, Values]
    nodes: dict[str, Values]
    edits: list[Edits] | None  # None for somebody who may not see them

    def configuration(self) -> Configuration:
        return {
            SERVER: self.settings,
            **{(QmgrObject.QUEUE, name): values for name, values in self.queues.items()},
            **{(QmgrObject.NODE, name): values for name, values in self.nodes.items()},
        }


def live_for(inventory: "Loaded", arguments: Arguments) -> Live:
    if "--here" in arguments or "TORSION_SOCKET" in os.environ:
        return ask_here()
    password = getpass.getpass("sudo password: ") if "-K" in arguments else ""
    failures = []
    for head in inventory.site.servers:
        try:
            return _ask_head(head.name, inventory, password)
        except Failure as failure:
            failures.append(failure)
    raise failures[0]


def ask_here() -> Live:
    with Session() as session:
        server = session.ask(Describe(), Description)
        nodes = {
            name: {k: v for k, v in node_values(row.node).items() if k in NODE_SETTINGS}
            for name, row in all_nodes(session).items()
        }
        edits = None if server.role == "user" else _all_edits(session)
    queues = {queue.name: dict(queue.in_print_order()) for queue in server.queues}
    settings = dict(server.settings.in_print_order())
    return Live(server.server, settings, queues, nodes, edits)


def _all_edits(session: Session) -> list[Edits]:
    page = session.ask(ListEdits(), EditPage)
    rows = list(page.rows)
    while page.cursor is not None:
        page = session.ask(ListEdits(page.cursor), EditPage)
        rows += page.rows
    return rows


def _ask_head(head: str, inventory: "Loaded", password: str) -> Live:
    # A cluster's own hosts have neither Ansible nor Fabric.
    from torsion.admin.controller.remote.inventory import target_of
    from torsion.admin.controller.remote.running import run_on

    command = f'PATH="{Layout().commands}:$PATH"; exec torsion diff --facts'
    outcome = run_on(
        target_of(head, inventory.hostvars[head], password), command, _PATIENCE_SECONDS
    )
    if outcome.trouble:
        raise Failure(f"cannot ask {head}: {outcome.trouble}; {outcome.fix}")
    if outcome.status == 127:
        raise Failure(f"Torsion is not installed on {head}; run site.yml")
    try:
        # A login script may have printed something first.
        return msgspec.json.decode(outcome.stdout.strip().rpartition("\n")[2], type=Live)
    except msgspec.DecodeError as error:
        said = outcome.stderr.strip().rpartition("\n")[2] or str(error)
        raise Failure(f"on {head}: {said[:300]}") from None
