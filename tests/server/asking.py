"""Lets the commands' own asynchronous helpers talk to a server on the virtual clock."""

from tests.support.server import ANA
from torsion.commands.framework.call import expect
from torsion.protocol.client.requests import Request
from torsion.server.queries.answers import answer_query
from torsion.server.routes import ROUTES


def asker(server, who=ANA):
    async def ask(body, expected):
        if not ROUTES[type(body)].is_query:
            return expect(server.ask(body, who), expected)
        request = Request("q", "c", who, body)
        return expect(
            await answer_query(server.state, server.history_store, "head", request), expected
        )

    return ask
