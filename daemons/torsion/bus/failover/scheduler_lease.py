"""With three heads, one pbs_sched plans and the others stand by.

Two at once for a moment do no harm, since the server checks every proposal.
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

_TURN_MILLISECONDS = 5000
_RENEW_SECONDS = 1.0


async def in_turn(settings: Settings, log: Log, work: Callable[[], Awaitable[None]]) -> None:
    """Starts `work` whenever it is this host's turn, and cancels it when that is in doubt."""
    if not settings.redis.replicated:
        await work()
        return
    credential = settings.credential("scheduler")
    reconnector = Reconnector(settings.redis, credential, log)

    async def claim_and_work(redis: RedisSettings) -> None:
        async with RedisConnection.open(redis, credential) as link:
            while not await _claim(link, settings.host):
                await asyncio.sleep(_RENEW_SECONDS / 2)
            reconnector.connected()
            log.system("scheduling from this host")
            await first_to_end(work(), _keep(link, settings.host))

    await reconnector.run(claim_and_work)


async def _claim(link: RedisConnection, host: str) -> bool:
    *_, holder = await link.send(
        [
            ("SET", redis_keys.SCHEDULER_TURN, host, "NX", "PX", _TURN_MILLISECONDS),
            # Its end is a time of day, perhaps from a clock that was hours ahead of this one.
            ("PEXPIRE", redis_keys.SCHEDULER_TURN, _TURN_MILLISECONDS, "LT"),
            ("GET", redis_keys.SCHEDULER_TURN),
        ]
    )
    return bool(holder == host.encode())


async def _keep(link: RedisConnection, host: str) -> NoReturn:
    while await _claim(link, host):
        await link.call("PEXPIRE", redis_keys.SCHEDULER_TURN, _TURN_MILLISECONDS)
        await asyncio.sleep(_RENEW_SECONDS)
    raise RedisUnavailable("another pbs_sched has taken over")
