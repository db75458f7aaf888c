"""Chooses which Redis to connect to, in a cluster with three heads.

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


async def takes_writes(connection: RedisConnection) -> bool:
    """Tests for the real primary. One that was cut off or replaced has no replica that keeps up."""
    info = await _info(connection, "replication")
    return info["role"] == "master" and int(info.get("min_slaves_good_slaves", 0)) > 0


async def has_a_server(connection: RedisConnection) -> bool:
    """Tests for a server, which listens only on the primary and only while it holds the lease."""
    _, listeners = await connection.call("PUBSUB", "NUMSUB", redis_keys.FROM_SCHEDULER)
    return bool(listeners)


async def _info(connection: RedisConnection, section: str) -> dict[str, str]:
    lines = (await connection.call("INFO", section)).decode().splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


async def read_info(
    redis: RedisSettings, credential: Credential, section: str = "replication"
) -> dict[str, str]:
    """Returns a section of Redis's INFO, which is empty if Redis does not answer."""
    try:
        async with RedisConnection.open(redis, credential) as connection:
            return await _info(connection, section)
    except RedisUnavailable:
        return {}


async def find(
    redis: RedisSettings, credential: Credential, test: Test, on_error: Callable[[str], None]
) -> RedisSettings:
    """Waits for the first instance that passes `test`. A single head's Redis is not tested."""
    if not redis.replicated:
        return redis
    errors: dict[str, str] = {}

    def note(address: str, error: str) -> None:
        errors[address] = error
        causes = "".join(f"; {each}" for _, each in sorted(errors.items()) if each)
        if len(errors) < len(redis.addresses):
            return
        if all(errors.values()):  # The heads may be healthy, and this host cut off.
            on_error(f"this host cannot reach Redis on any head{causes}")
        else:
            on_error(f"no pbs_server is serving, which takes two of the three heads{causes}")

    async def watch(instance: RedisSettings) -> RedisSettings:
        while True:
            try:
                async with RedisConnection.open(instance, credential) as connection:
                    while not await test(connection):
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
