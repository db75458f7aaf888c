"""The order in which the server's loop answers."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from tests.support.server import ANA, Server, job, ref
from torsion.protocol.client.requests import Describe, ListJobs, Request
from torsion.protocol.envelopes import Incoming
from torsion.server.main_loop import MainLoop


@pytest.mark.parametrize(
    "short", [job(), ListJobs((ref(1),)), Describe()], ids=lambda body: type(body).__name__
)
def test_a_short_request_waits_for_one_page_however_many_listings_are_ahead(short):
    server, answered = Server(), []
    server.submit()
    server.history_store.overdue = AsyncMock(return_value=[])
    server.history_store.blobs = AsyncMock(return_value={})

    async def story():
        def arrive(name, body):
            loop._on_message(Incoming("head", Request(name, "c", ANA, body)), 100)

        async def send(envelopes):
            answered.extend(each.reply.id for each in envelopes if hasattr(each, "reply"))
            if answered == ["page0"]:
                arrive("short", short)
            if len(answered) == 21:
                server.state.terminating = True

        channels = Mock(listen=lambda _: asyncio.Event().wait(), send=send)
        loop = MainLoop(server.state, AsyncMock(), server.history_store, channels, Mock(), Mock())
        for number in range(20):
            arrive(f"page{number}", ListJobs())
        await loop.run()

    asyncio.run(story())
    assert answered.index("short") <= 2
    assert [name for name in answered if name != "short"] == [f"page{n}" for n in range(20)]
