"""The scheduler's lease: with three heads, one pbs_sched schedules and the others stand by.

It does no harm if two schedule for a moment, since the server checks every proposal.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.reconnect import Reconnector
from torsion.runtime.logs import Log
from torsion.runtime.settings import RedisSettings, Settings
from torsion.runtime.tasks import first_to_end

_LEASE_MILLISECONDS = 3000
_RENEW_SECONDS = 0.5


async def while_holding_lease(
    settings: Settings, log: Log, work: Callable[[], Awaitable[None]]
) -> None:
    """Starts `work` whenever this host gets the lease, and cancels it when that is in doubt."""
    if not settings.redis.replicated:
        await work()
        return
    credential = settings.credential("scheduler")
    reconnector = Reconnector(settings.redis, credential, log)

    async def claim_and_work(redis: RedisSettings) -> None:
        async with RedisConnection.open(redis, credential) as connection:
            reconnector.connected(connection)
            while not await _claim(connection, settings.host):
                await asyncio.sleep(_RENEW_SECONDS / 2)
            log.system("scheduling from this host")
            await first_to_end(work(), _keep_lease(connection, settings.host))

    await reconnector.run(claim_and_work)


async def _claim(connection: RedisConnection, host: str) -> bool:
    *_, holder = await connection.send(
        [
            ("SET", redis_keys.SCHEDULER_LEASE, host, "NX", "PX", _LEASE_MILLISECONDS),
            # Redis stores the expiry as a time of day, perhaps by a clock that was hours ahead.
            ("PEXPIRE", redis_keys.SCHEDULER_LEASE, _LEASE_MILLISECONDS, "LT"),
            ("GET", redis_keys.SCHEDULER_LEASE),
        ]
    )
    return bool(holder == host.encode())


async def _keep_lease(connection: RedisConnection, host: str) -> NoReturn:
    while await _claim(connection, host):
        await connection.call("PEXPIRE", redis_keys.SCHEDULER_LEASE, _LEASE_MILLISECONDS)
        await asyncio.sleep(_RENEW_SECONDS)
    raise RedisUnavailable("another pbs_sched has taken over")
