"""Chooses which Redis to connect to, in a cluster with three heads.

The choice need not be right for safety, only for progress: no write counts until it is replicated.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable, parse_info
from torsion.model.errors import listed
from torsion.runtime.settings import Credential, RedisSettings

_FIRST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 0.5
_RECONNECT_SECONDS = 1.0

Test = Callable[[RedisConnection], Awaitable[bool]]


async def takes_writes(connection: RedisConnection) -> bool:
    """Tests for the real primary. One that was cut off or replaced has no replica that keeps up."""
    info = await info_of(connection, "replication")
    return info["role"] == "master" and int(info.get("min_slaves_good_slaves", 0)) > 0


async def has_a_server(connection: RedisConnection) -> bool:
    """Tests for a server, which listens only on the primary and only while it holds the lease."""
    _, listeners = await connection.call("PUBSUB", "NUMSUB", redis_keys.FROM_SCHEDULER)
    return bool(listeners)


async def info_of(connection: RedisConnection, section: str) -> dict[str, str]:
    return parse_info(await connection.call("INFO", section))


async def needed_heads(connection: RedisConnection, redis: RedisSettings) -> set[str]:
    """Returns the addresses of the heads for which, as this Redis is told, the cluster waits."""
    channels = map(redis_keys.needed_head, redis.addresses)
    listeners = (await connection.call("PUBSUB", "NUMSUB", *channels))[1::2]
    return {address for address, count in zip(redis.addresses, listeners, strict=True) if count}


async def read_info(
    redis: RedisSettings, credential: Credential, section: str = "replication"
) -> dict[str, str]:
    """Returns a section of Redis's INFO, which is empty if Redis does not answer."""
    try:
        async with RedisConnection.open(redis, credential) as connection:
            return await info_of(connection, section)
    except RedisUnavailable:
        return {}


async def find(
    redis: RedisSettings,
    credential: Credential,
    test: Test,
    on_error: Callable[[str], None],
    heads: Sequence[str] = (),
) -> RedisSettings:
    """Waits for the first instance that passes `test`. A single head's Redis is not tested."""
    if not redis.replicated:
        return redis
    names = dict(zip(redis.addresses, heads or redis.addresses, strict=True))
    errors: dict[str, str] = {}
    needs: dict[str, set[str]] = {}
    began = time.monotonic()

    def note(address: str, error: str) -> None:
        errors[address] = error
        causes = "".join(f"; {each}" for _, each in sorted(errors.items()) if each)
        if len(errors) < len(redis.addresses):
            return
        if all(errors.values()):  # The heads may be healthy, and this host cut off.
            on_error(f"this host cannot reach Redis on any head{causes}")
        elif needed := set().union(*needs.values()):
            on_error(
                "no pbs_server is serving, since the heads that are up may lack jobs; the cluster"
                f" waits for {listed(names[each] for each in sorted(needed))}{causes}"
            )
        else:
            on_error(f"no pbs_server is serving, which takes two of the three heads{causes}")

    async def watch(instance: RedisSettings) -> RedisSettings:
        while True:
            answered = False
            try:
                async with RedisConnection.open(instance, credential) as connection:
                    while not await test(connection):
                        waited = time.monotonic() - began
                        if waited > _RECONNECT_SECONDS:
                            needs[instance.address] = await needed_heads(connection, redis)
                        note(instance.address, "")
                        answered = True
                        pause = _FIRST_POLL_SECONDS + waited / 40
                        await asyncio.sleep(min(pause, _LONGEST_POLL_SECONDS))
                    return instance
            except RedisUnavailable as error:
                if not answered:  # A change of role also closes connections, and is no failure.
                    needs.pop(instance.address, None)
                    note(instance.address, str(error))
                    await asyncio.sleep(_RECONNECT_SECONDS)

    watches = [asyncio.create_task(watch(redis.at(address))) for address in redis.addresses]
    try:
        return await next(asyncio.as_completed(watches))
    finally:
        for each in watches:
            each.cancel()
        await asyncio.gather(*watches, return_exceptions=True)
