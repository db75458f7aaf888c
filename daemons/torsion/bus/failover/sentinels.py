"""Asks the Sentinels which Redis they take for the primary, and corrects them."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.runtime.settings import Credential, RedisSettings

_TIMEOUT_SECONDS = 1.0
# Only SENTINEL DEBUG sets these periods, in milliseconds. With the defaults, a failover takes two
# seconds more, goes by offsets that are ten seconds old, and waits 30 s for a Sentinel that thawed.
_PERIODS = {"ping-period": 400, "ask-period": 200, "info-period": 1000, "tilt-period": 500}


class SentinelView(NamedTuple):
    epoch: int  # This numbers the failover that chose the primary. The highest one is right.
    promoting: str  # the replica that it has chosen in a failover that is under way
    primary: str
    known: int = 0  # This counts the other heads whose Redis and Sentinel it both knows.

    @property
    def choice(self) -> tuple[int, str]:
        return (self.epoch + 1, self.promoting) if self.promoting else (self.epoch, self.primary)


def at(redis: RedisSettings, address: str) -> RedisSettings:
    """Returns the settings with which to connect to a head's Sentinel."""
    return replace(redis, address=address, port=redis.sentinel_port)


async def read_views(redis: RedisSettings, credential: Credential) -> list[SentinelView]:
    """Returns the view of each Sentinel that answers promptly."""
    found = await asyncio.gather(
        *(read_view(redis.at(each), credential) for each in redis.addresses)
    )
    return [view for view in found if view]


async def read_view(redis: RedisSettings, credential: Credential) -> SentinelView | None:
    with suppress(RedisUnavailable, TimeoutError):
        async with (
            asyncio.timeout(_TIMEOUT_SECONDS),
            RedisConnection.open(at(redis, redis.address), credential) as connection,
        ):
            return await ask(connection)
    return None


async def ask(connection: RedisConnection) -> SentinelView:
    fields = _fields(await connection.call("SENTINEL", "MASTER", redis_keys.GROUP))
    promoting = ""
    if "failover_in_progress" in fields["flags"]:
        replicas = map(_fields, await connection.call("SENTINEL", "REPLICAS", redis_keys.GROUP))
        promoting = next((each["ip"] for each in replicas if "promoted" in each["flags"]), "")
    known = min(int(fields["num-slaves"]), int(fields["num-other-sentinels"]))
    return SentinelView(int(fields["config-epoch"]), promoting, fields["ip"], known)


async def shorten_periods(connection: RedisConnection) -> None:
    await connection.call("SENTINEL", "DEBUG", *(w for pair in _PERIODS.items() for w in pair))


async def announce(
    redis: RedisSettings, connections: Mapping[str, RedisConnection], primary: str
) -> None:
    """Tells the Sentinels of the primary, in the message with which they tell one another."""
    ids = {address: await each.call("SENTINEL", "MYID") for address, each in connections.items()}
    epoch = 1 + max([(await ask(each)).epoch for each in connections.values()], default=0)
    for address, connection in connections.items():
        # A Sentinel would take a message in its own name for one from a fourth.
        if sender := next((each for each in ids if each != address), None):
            hello = (sender, redis.sentinel_port, ids[sender].decode(), epoch)
            text = ",".join(map(str, (*hello, redis_keys.GROUP, primary, redis.port, epoch)))
            await connection.call("PUBLISH", "__sentinel__:hello", text)


def _fields(reply: list[bytes]) -> dict[str, str]:
    words = [word.decode() for word in reply]
    return dict(zip(words[::2], words[1::2], strict=True))
