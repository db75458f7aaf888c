"""Asks the Sentinels which Redis they take for the primary."""

import asyncio
from typing import NamedTuple

from msgspec.structs import replace

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.runtime.settings import Credential, RedisSettings

_TIMEOUT_SECONDS = 1.0


class SentinelView(NamedTuple):
    epoch: int  # This numbers the failover that chose the primary. The highest one is right.
    primary: str
    failing_over: bool
    known: int = 0  # This counts the other heads whose Redis and Sentinel it both knows.


async def read_views(redis: RedisSettings, credential: Credential) -> list[SentinelView]:
    """Returns the view of each Sentinel that answers promptly."""
    found = await asyncio.gather(
        *(read_view(redis.at(each), credential) for each in redis.addresses)
    )
    return [view for view in found if view]


async def read_view(redis: RedisSettings, credential: Credential) -> SentinelView | None:
    try:
        async with (
            asyncio.timeout(_TIMEOUT_SECONDS),
            RedisConnection.open(
                replace(redis, port=redis.sentinel_port), credential
            ) as connection,
        ):
            words = [
                word.decode()
                for word in await connection.call("SENTINEL", "MASTER", redis_keys.GROUP)
            ]
    except (RedisUnavailable, TimeoutError):
        return None
    fields = dict(zip(words[::2], words[1::2], strict=True))
    failing_over = "failover_in_progress" in fields["flags"]
    known = min(int(fields["num-slaves"]), int(fields["num-other-sentinels"]))
    return SentinelView(int(fields["config-epoch"]), fields["ip"], failing_over, known)
