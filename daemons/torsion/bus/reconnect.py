"""The loop that keeps a daemon working through outages of Redis."""

import asyncio
from collections.abc import Awaitable, Callable

from torsion.bus.connection import RedisUnavailable
from torsion.bus.failover import discovery
from torsion.runtime.logs import Log
from torsion.runtime.settings import Credential, RedisSettings

_FIRST_DELAY_SECONDS = 0.02
_LONGEST_DELAY_SECONDS = 1.0


class Reconnector:
    """Finds the right Redis, backs off between attempts, and logs each outage once."""

    def __init__(
        self,
        redis: RedisSettings,
        credential: Credential,
        log: Log | None,
        suitable: discovery.Test = discovery.takes_writes,
    ) -> None:
        self.last_error = ""  # This is empty before the first attempt and while connected.
        self._redis = redis
        self._credential = credential
        self._log = log
        self._suitable = suitable
        self._delay = 0.0

    async def run(self, work: Callable[[RedisSettings], Awaitable[object]]) -> None:
        """Calls `work` with the Redis to use, and again whenever it raises RedisUnavailable.

        `work` opens its own connections, and calls `connected` once they have proved to work.
        """
        while True:
            redis = await discovery.find(self._redis, self._credential, self._suitable, self._note)
            try:
                await work(redis)
                return
            except RedisUnavailable as error:
                self._note(str(error))
            self._delay = min(_LONGEST_DELAY_SECONDS, self._delay * 2 + _FIRST_DELAY_SECONDS)
            await asyncio.sleep(self._delay)

    def connected(self) -> None:
        """Ends the outage, so that the next one is logged and is retried without delay."""
        if self.last_error and self._log:
            self._log.system("connected to Redis")
        self._delay, self.last_error = 0.0, ""

    def _note(self, error: str) -> None:
        if error != self.last_error and self._log:
            self._log.error(f"{error}; retrying")
        self.last_error = error
