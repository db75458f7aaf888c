"""With three heads, one pbs_sched plans and the others stand by.

Two at once for a moment do no harm, since the server checks every proposal.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

from torsion.bus import finding, names
from torsion.bus.line import Reconnection
from torsion.bus.link import BusDown, Link
from torsion.runtime.logs import Log
from torsion.runtime.settings import Settings
from torsion.runtime.tasks import first_to_end

_TURN_MILLISECONDS = 5000
_RENEW_SECONDS = 1.0


async def in_turn(settings: Settings, log: Log, work: Callable[[], Awaitable[None]]) -> None:
    """Starts `work` whenever it is this host's turn, and cancels it when that is in doubt."""
    if not settings.redis.replicated:
        return await work()
    credential, reconnection = settings.credential("scheduler"), Reconnection(log)
    while True:
        redis = await finding.find(
            settings.redis, credential, finding.takes_writes, reconnection.note
        )
        try:
            async with Link.open(redis, credential) as link:
                while not await _claim(link, settings.host):
                    await asyncio.sleep(_RENEW_SECONDS / 2)
                reconnection.succeeded()
                log.system("scheduling from this host")
                return await first_to_end(work(), _keep(link, settings.host))
        except BusDown as error:
            await reconnection.failed(error)


async def _claim(link: Link, host: str) -> bool:
    *_, holder = await link.send(
        [
            ("SET", names.SCHEDULER_TURN, host, "NX", "PX", _TURN_MILLISECONDS),
            # Its end is a time of day, perhaps from a clock that was hours ahead of this one.
            ("PEXPIRE", names.SCHEDULER_TURN, _TURN_MILLISECONDS, "LT"),
            ("GET", names.SCHEDULER_TURN),
        ]
    )
    return bool(holder == host.encode())


async def _keep(link: Link, host: str) -> NoReturn:
    while await _claim(link, host):
        await link.call("PEXPIRE", names.SCHEDULER_TURN, _TURN_MILLISECONDS)
        await asyncio.sleep(_RENEW_SECONDS)
    raise BusDown("another pbs_sched has taken over")
