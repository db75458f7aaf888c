"""Queries to the server that take more than one request."""

from torsion.commands.framework.session import Session
from torsion.protocol.client.replies import NodePage, NodeRow
from torsion.protocol.client.requests import ListNodes


def all_nodes(session: Session) -> dict[str, NodeRow]:
    page = session.ask(ListNodes(), NodePage)
    rows = list(page.rows)
    while page.cursor is not None:
        page = session.ask(ListNodes(cursor=page.cursor), NodePage)
        rows += page.rows
    return {row.node.name: row for row in rows}
