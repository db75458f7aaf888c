"""Waits after each write until the write would survive a failover.

Sentinel may promote either replica, going by offsets that can be seconds old. So a write waits for
both, and then it does not matter which is promoted. A write may go on without one replica only if
the Sentinels confirm that this replica is not being promoted. Otherwise the other replica would
drop its copy of the write when it began to follow the new primary.
"""

import time
from collections.abc import Sequence
from typing import Any

from torsion.bus.connection import Command, RedisConnection, RedisUnavailable
from torsion.bus.failover import sentinels
from torsion.runtime.logs import Log
from torsion.runtime.settings import Credential, RedisSettings

_BOTH_REPLICAS_MILLISECONDS = 1000
_ONE_REPLICA_MILLISECONDS = 2000
_RECHECK_MILLISECONDS = 10
_RECHECK_EVERY_SECONDS = 2.0


class ReplicatedWriter:
    def __init__(
        self,
        connection: RedisConnection,
        redis: RedisSettings,
        credential: Credential,
        log: Log | None = None,
    ) -> None:
        self.connection = connection
        self.redis = redis
        self._credential = credential
        self._log = log
        self._replicas_awaited = len(redis.addresses) - 1
        self._rechecked_at = 0.0

    async def write(self, commands: Sequence[Command]) -> list[Any]:
        """Returns the commands' replies. Raises RedisUnavailable if the outcome is unknown."""
        if not self.redis.replicated:
            return await self.connection.send(commands)
        if self._replicas_awaited == 1:
            await self._recheck_missing_replica()
        expected_dependencies = self._replicas_awaited
        timeout = (
            _ONE_REPLICA_MILLISECONDS if expected_dependencies == 1 else _BOTH_REPLICAS_MILLISECONDS
        )
        # WAIT covers only the writes of its own connection.
        *replies, copies = await self.connection.send(
            [*commands, ("WAIT", expected_dependencies, timeout)]
        )
        if copies == 0 and expected_dependencies > 1:  # The write may be large, or the disks slow.
            copies = await self.connection.call(
                "WAIT", expected_dependencies, _ONE_REPLICA_MILLISECONDS
            )
        if copies == 0:
            raise RedisUnavailable(f"no replica of Redis at {self.redis.address} has taken a write")
        if copies < expected_dependencies:
            await self._continue_with_one_replica()
        return replies

    async def _recheck_missing_replica(self) -> None:
        if time.monotonic() - self._rechecked_at >= _RECHECK_EVERY_SECONDS:
            self._rechecked_at = time.monotonic()
            if await self.connection.call("WAIT", 2, _RECHECK_MILLISECONDS) >= 2:
                self._replicas_awaited = 2
                if self._log:
                    self._log.system("both replicas of Redis keep up again")

    async def _continue_with_one_replica(self) -> None:
        found = await sentinels.read_views(self.redis, self._credential)
        if len(found) < 2:
            raise RedisUnavailable(
                "a replica of Redis is missing, and fewer than two Sentinels answer"
            )
        if max(found).primary != self.redis.address or any(each.failing_over for each in found):
            raise RedisUnavailable(f"Sentinel is replacing the Redis at {self.redis.address}")
        if self._replicas_awaited != 1 and self._log:
            self._log.error("one replica of Redis is missing; a further fault could lose jobs")
        self._replicas_awaited, self._rechecked_at = 1, time.monotonic()
