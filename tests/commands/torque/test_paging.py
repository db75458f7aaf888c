import asyncio
from contextlib import aclosing
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from torsion.commands.torque.cluster import paging
from torsion.commands.torque.cluster.paging import job_pages, stream
from torsion.protocol.client.replies import JobListing
from torsion.protocol.client.requests import ListJobs


def test_a_long_listing_lets_other_callers_have_their_turn_and_loses_no_row():
    printed, made, others = [], [], []

    async def out(text):
        printed.append(text)

    def rows():
        while not others and len(made) < 5_000_000:
            made.append(f"{len(made)}\n")
            yield made[-1]

    async def listing():
        asyncio.get_running_loop().call_soon(lambda: others.append(len(made)))
        await stream(SimpleNamespace(out=out), rows())

    asyncio.run(listing())
    assert others[0] < 5_000_000
    assert "".join(printed) == "".join(made)


def test_however_many_listings_there_are_a_short_command_waits_for_few_turns(monkeypatch):
    monkeypatch.setattr(paging, "monotonic", count().__next__)  # so each row is a turn
    printed = []

    async def out(text):
        printed.append(text)

    async def story():
        call = SimpleNamespace(out=out)
        listings = asyncio.gather(*(stream(call, ["row"] * 50) for _ in range(20)))
        await asyncio.sleep(0)
        before = len(printed)
        for _ in range(30):  # a qsub's passes of the loop
            await asyncio.sleep(0)
        assert len(printed) - before <= 5
        await listings

    asyncio.run(story())
    assert "".join(printed) == "row" * 1000


def test_one_page_is_fetched_ahead_and_dropped_if_the_reader_leaves():
    asked, dropped = [], []

    async def ask(query, _):
        asked.append(query.cursor[0])
        try:
            if len(asked) == 3:
                await asyncio.Event().wait()
        except asyncio.CancelledError:
            dropped.append(query.cursor[0])
            raise
        return JobListing("head", 0, cursor=(len(asked), 0))

    async def story():
        async with aclosing(job_pages(SimpleNamespace(ask=ask), ListJobs())) as pages:
            for ahead in ([0, 1], [0, 1, 2]):
                await anext(pages)
                for _ in range(10):
                    await asyncio.sleep(0)
                assert asked == ahead
        await asyncio.sleep(0)
        assert dropped == [2]

    asyncio.run(story())


@pytest.mark.parametrize(
    ("listings", "changing", "rests"), [(3, True, True), (1, True, False), (3, False, False)]
)
def test_only_a_crowd_of_listings_rests_and_only_while_changes_are_made(
    monkeypatch, listings, changing, rests
):
    monkeypatch.setattr(paging, "monotonic", partial(next, count(0, 0.002)))
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))

    async def story():
        call = SimpleNamespace(out=lambda _: sleep(0))
        if changing:
            paging.give_way_to_changes()
        await asyncio.gather(*(stream(call, ["row"] * 3) for _ in range(listings)))

    asyncio.run(story())
    assert any(pauses) == rests
