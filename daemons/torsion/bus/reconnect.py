"""The loop that keeps a daemon working through outages of Redis."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn

from torsion.bus.connection import RedisConnection, RedisUnavailable, Subscription
from torsion.bus.failover import discovery
from torsion.runtime.logs import Log
from torsion.runtime.settings import Credential, RedisSettings
from torsion.runtime.tasks import first_to_end

_FIRST_DELAY_SECONDS = 0.02
_LONGEST_DELAY_SECONDS = 1.0
_SUSPICIOUS_SECONDS = 1.0
_WATCH_SECONDS = 0.25


class Reconnector:
    """Finds the right Redis, backs off between attempts, and logs each outage once."""

    def __init__(
        self,
        redis: RedisSettings,
        credential: Credential,
        log: Log | None,
        suitable: discovery.Test = discovery.takes_writes,
        heads: Sequence[str] = (),
        urgent: bool = True,
    ) -> None:
        self.last_error = ""  # This is empty before the first attempt and while connected.
        self._redis = redis
        self._credential = credential
        self._log = log
        self._suitable = suitable
        self._heads = heads
        # In a failover every daemon connects at once, so what can wait lets the others go first.
        self._least_delay = _LONGEST_DELAY_SECONDS if redis.replicated and not urgent else 0.0
        self._successor: RedisSettings | None = None
        self._delay = 0.0
        self._watched: Sequence[RedisConnection | Subscription] = ()

    async def run(self, work: Callable[[RedisSettings], Awaitable[object]]) -> None:
        """Calls `work` with the Redis to use, and again whenever it raises RedisUnavailable.

        `work` opens its own connections, and calls `connected` once they have proved to work.
        """
        while True:
            redis = self._successor or await discovery.find(
                self._redis, self._credential, self._suitable, self._note, self._heads
            )
            self._watched, self._successor = (), None
            try:
                if redis.replicated:
                    await first_to_end(work(redis), self._leave_when_replaced(redis))
                else:
                    await work(redis)
                return
            except RedisUnavailable as error:
                self._note(str(error))
            self._delay = min(_LONGEST_DELAY_SECONDS, self._delay * 2 + _FIRST_DELAY_SECONDS)
            await asyncio.sleep(max(self._delay, self._least_delay))

    def connected(self, *watched: RedisConnection | Subscription) -> None:
        """Ends the outage, so that the next one is logged and is retried without delay."""
        self._watched = watched
        if self.last_error and self._log:
            self._log.system("connected to Redis")
        self._delay, self.last_error = 0.0, ""

    async def _leave_when_replaced(self, redis: RedisSettings) -> NoReturn:
        """While Redis is slow to answer, this looks for its successor, and does not give it up."""

        async def find_successor() -> None:
            found = await discovery.find(redis, self._credential, self._suitable, lambda _: None)
            if found.address != redis.address:
                self._successor = found
                raise RedisUnavailable(f"Redis at {redis.address} is silent, and has been replaced")
            await asyncio.sleep(_SUSPICIOUS_SECONDS)

        while True:
            await self._until_silent(True)
            await first_to_end(self._until_silent(False), find_successor())

    async def _until_silent(self, silent: bool) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            before = time.monotonic() - _SUSPICIOUS_SECONDS
            if any(0 < (each.unanswered_since or 0) < before for each in self._watched) == silent:
                return

    def _note(self, error: str) -> None:
        if error != self.last_error and self._log:
            self._log.error(f"{error}; retrying")
        self.last_error = error
