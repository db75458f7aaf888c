"""Reads the configuration that the live server holds, through this machine's trqauthd."""

import msgspec

from torsion.admin.head.drift.configuration import SERVER, Configuration, Values, node_configuration
from torsion.admin.server_queries import all_nodes
from torsion.commands.framework.session import Session
from torsion.formats.torque.attribute_edits import node_values
from torsion.model.cluster.audit import Edits
from torsion.protocol.client.audit import EditPage, ListEdits
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe, QmgrObject


class Live(msgspec.Struct, frozen=True):
    server: str
    settings: Values
    queues: dict[str, Values]
    nodes: dict[str, Values]
    edits: list[Edits] | None  # None for somebody who may not see them
    objects: dict[str, dict[str, Values]] = {}

    def configuration(self) -> Configuration:
        return {
            SERVER: self.settings,
            **{(QmgrObject.QUEUE, name): values for name, values in self.queues.items()},
            **{(QmgrObject.NODE, name): values for name, values in self.nodes.items()},
            **{
                (QmgrObject(kind), name): values
                for kind, named in self.objects.items()
                for name, values in named.items()
            },
        }


def ask_here() -> Live:
    with Session() as session:
        server = session.ask(Describe(), Description)
        nodes = {
            name: node_configuration(node_values(row.node))
            for name, row in all_nodes(session).items()
        }
        edits = None if server.role == "user" else _all_edits(session)
    queues = {queue.name: dict(queue.in_print_order()) for queue in server.queues}
    settings = dict(server.settings.in_print_order())
    return Live(server.server, settings, queues, nodes, edits, server.settings.objects)


def _all_edits(session: Session) -> list[Edits]:
    page = session.ask(ListEdits(), EditPage)
    rows = list(page.rows)
    while page.cursor is not None:
        page = session.ask(ListEdits(page.cursor), EditPage)
        rows += page.rows
    return rows
