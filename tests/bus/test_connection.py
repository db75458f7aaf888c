"""Connections to a real Redis keep their order, lose nothing, and stay failed once they fail."""

import asyncio

import pytest

from torsion.bus import connection
from torsion.bus.connection import RedisConnection, RedisUnavailable, Subscription
from torsion.runtime.settings import load_settings


@pytest.fixture
def login(cluster):
    settings = load_settings(cluster.dir / "server/torsion.toml")
    return settings.redis, settings.credential("server")


def test_each_caller_gets_its_own_replies_whatever_is_sent_between(login):
    async def story():
        async with RedisConnection.open(*login) as link:
            first = link.send([("ECHO", "a"), ("ECHO", bytes(1 << 20))])
            link.post([("ECHO", "unread")])
            link.send([("ECHO", "cancelled")]).cancel()
            last = link.send([("EXISTS", "no such key"), ("GET", "no such key")])
            assert await asyncio.gather(first, last) == [[b"a", bytes(1 << 20)], [0, None]]

    asyncio.run(story())


@pytest.mark.parametrize(
    ("command", "cause"),
    [(("NONSENSE",), "unknown command"), (("BLPOP", "nothing", 5), "does not answer")],
)
def test_a_refusal_or_a_silence_fails_every_later_call(login, monkeypatch, command, cause):
    async def story():
        async with RedisConnection.open(*login) as link:
            if command[0] == "BLPOP":
                monkeypatch.setattr(connection, "REPLY_SECONDS", 0.05)
            for each in (command, ("PING",)):
                with pytest.raises(RedisUnavailable, match=cause):
                    await link.call(*each)

    asyncio.run(story())


def test_messages_from_before_anyone_listened_arrive_and_a_listeners_error_ends_it(login):
    heard = []

    def hear(channel, data):
        heard.append((channel, data))
        if len(heard) == 2:
            raise LookupError

    async def story():
        async with (
            RedisConnection.open(*login) as link,
            Subscription.open(*login, "test:plain", "test:each:*") as subscription,
        ):
            channels = "test:plain", "test:each:1", "test:plain"
            await link.send([("PUBLISH", name, str(n)) for n, name in enumerate(channels)])
            with pytest.raises(LookupError):
                await subscription.listen(hear)

    asyncio.run(story())
    assert heard == [("test:plain", b"0"), ("test:each:1", b"1")]
