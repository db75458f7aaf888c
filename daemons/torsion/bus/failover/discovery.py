"""Choosing among the Redis instances of a cluster with three heads.

The choice need not be right for safety, only for progress: no write counts until it is replicated.
"""

import asyncio
from collections.abc import Awaitable, Callable

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.runtime.settings import Credential, RedisSettings

_POLL_SECONDS = 0.25
_RECONNECT_SECONDS = 1.0

Test = Callable[[RedisConnection], Awaitable[bool]]


async def takes_writes(link: RedisConnection) -> bool:
    """A primary that was cut off or deposed has no replica that keeps up."""
    facts = await replication_facts(link)
    return facts["role"] == "master" and int(facts.get("min_slaves_good_slaves", 0)) > 0


async def has_a_server(link: RedisConnection) -> bool:
    """A server listens only on the primary, and only while it can renew its lease there."""
    _, listeners = await link.call("PUBSUB", "NUMSUB", redis_keys.FROM_SCHEDULER)
    return bool(listeners)


async def replication_facts(link: RedisConnection) -> dict[str, str]:
    return await _facts(link, "replication")


async def _facts(link: RedisConnection, section: str) -> dict[str, str]:
    lines = (await link.call("INFO", section)).decode().splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


async def facts_of(
    redis: RedisSettings, credential: Credential, section: str = "replication"
) -> dict[str, str]:
    """Empty if it does not answer."""
    try:
        async with RedisConnection.open(redis, credential) as link:
            return await _facts(link, section)
    except RedisUnavailable:
        return {}


async def find(
    redis: RedisSettings, credential: Credential, test: Test, on_trouble: Callable[[str], None]
) -> RedisSettings:
    """The first instance that passes `test`, however long that takes. A lone one is not tested."""
    if not redis.replicated:
        return redis
    troubles: dict[str, str] = {}

    def note(address: str, trouble: str) -> None:
        troubles[address] = trouble
        causes = "".join(f"; {each}" for _, each in sorted(troubles.items()) if each)
        if len(troubles) < len(redis.addresses):
            return
        if all(troubles.values()):  # the heads may be well, and this host cut off
            on_trouble(f"this host cannot reach Redis on any head{causes}")
        else:
            on_trouble(f"no pbs_server is serving, which takes two of the three heads{causes}")

    async def watch(instance: RedisSettings) -> RedisSettings:
        while True:
            try:
                async with RedisConnection.open(instance, credential) as link:
                    while not await test(link):
                        note(instance.address, "")
                        await asyncio.sleep(_POLL_SECONDS)
                    return instance
            except RedisUnavailable as error:
                note(instance.address, str(error))
                await asyncio.sleep(_RECONNECT_SECONDS)

    watches = [asyncio.create_task(watch(redis.at(address))) for address in redis.addresses]
    try:
        return await next(asyncio.as_completed(watches))
    finally:
        for each in watches:
            each.cancel()
        await asyncio.gather(*watches, return_exceptions=True)
