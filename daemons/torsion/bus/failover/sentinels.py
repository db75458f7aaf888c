"""What the Sentinels believe."""

import asyncio
from typing import NamedTuple

from msgspec.structs import replace

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.runtime.settings import Credential, RedisSettings

_PATIENCE_SECONDS = 1.0


class SentinelView(NamedTuple):
    epoch: int  # of the failover that made it so; the highest is the truth
    primary: str
    failing_over: bool
    known: int = 0  # of how many other heads it knows both Redis and Sentinel


async def beliefs(redis: RedisSettings, credential: Credential) -> list[SentinelView]:
    """Of those that answer promptly."""
    found = await asyncio.gather(
        *(belief_of(redis.at(each), credential) for each in redis.addresses)
    )
    return [belief for belief in found if belief]


async def belief_of(redis: RedisSettings, credential: Credential) -> SentinelView | None:
    try:
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            RedisConnection.open(replace(redis, port=redis.sentinel_port), credential) as link,
        ):
            words = [
                word.decode() for word in await link.call("SENTINEL", "MASTER", redis_keys.GROUP)
            ]
    except (RedisUnavailable, TimeoutError):
        return None
    facts = dict(zip(words[::2], words[1::2], strict=True))
    failing_over = "failover_in_progress" in facts["flags"]
    known = min(int(facts["num-slaves"]), int(facts["num-other-sentinels"]))
    return SentinelView(int(facts["config-epoch"]), facts["ip"], failing_over, known)
