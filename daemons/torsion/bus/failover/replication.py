"""Writes that count only once they would survive a failover.

Sentinel may promote either replica, going by offsets that can be seconds old. So a write waits for
both, and then it does not matter which. One may be left behind only if the Sentinels confirm that
its silence is no promotion: else the other replica's copy would be dropped when it follows.
"""

import time
from collections.abc import Sequence
from typing import Any

from torsion.bus.connection import Command, RedisConnection, RedisUnavailable
from torsion.bus.failover import sentinels
from torsion.runtime.logs import Log
from torsion.runtime.settings import Credential, RedisSettings

_BOTH_MILLISECONDS = 1000
_ONE_MILLISECONDS = 2000
_GLANCE_MILLISECONDS = 10
_GLANCE_EVERY_SECONDS = 2.0


class ReplicatedWriter:
    def __init__(
        self,
        link: RedisConnection,
        redis: RedisSettings,
        credential: Credential,
        log: Log | None = None,
    ) -> None:
        self.link = link
        self.redis = redis
        self._credential = credential
        self._log = log
        self._awaited = len(redis.addresses) - 1
        self._glanced_at = 0.0

    async def write(self, commands: Sequence[Command]) -> list[Any]:
        """Raises BusDown if the outcome is unknown."""
        if not self.redis.replicated:
            return await self.link.send(commands)
        if self._awaited == 1:
            await self._glance()
        awaited = self._awaited
        patience = _ONE_MILLISECONDS if awaited == 1 else _BOTH_MILLISECONDS
        # WAIT covers only the writes of its own connection.
        *replies, copies = await self.link.send([*commands, ("WAIT", awaited, patience)])
        if copies == 0 and awaited > 1:  # a large write, or slow disks
            copies = await self.link.call("WAIT", awaited, _ONE_MILLISECONDS)
        if copies == 0:
            raise RedisUnavailable(f"no replica of Redis at {self.redis.address} has taken a write")
        if copies < awaited:
            await self._go_on_with_one()
        return replies

    async def _glance(self) -> None:
        if time.monotonic() - self._glanced_at >= _GLANCE_EVERY_SECONDS:
            self._glanced_at = time.monotonic()
            if await self.link.call("WAIT", 2, _GLANCE_MILLISECONDS) >= 2:
                self._awaited = 2
                if self._log:
                    self._log.system("both replicas of Redis keep up again")

    async def _go_on_with_one(self) -> None:
        found = await sentinels.beliefs(self.redis, self._credential)
        if len(found) < 2:
            raise RedisUnavailable(
                "a replica of Redis is missing, and fewer than two Sentinels answer"
            )
        if max(found).primary != self.redis.address or any(each.failing_over for each in found):
            raise RedisUnavailable(f"Sentinel is replacing the Redis at {self.redis.address}")
        if self._awaited != 1 and self._log:
            self._log.error("one replica of Redis is missing; a further fault could lose jobs")
        self._awaited, self._glanced_at = 1, time.monotonic()
