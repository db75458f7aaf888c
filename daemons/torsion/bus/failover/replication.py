"""Waits after each write until it is on the disks of the primary and of one replica."""

import asyncio
import time
from collections.abc import Sequence
from itertools import compress
from typing import Any

from torsion.bus.connection import Command, RedisConnection, RedisUnavailable, parse_info
from torsion.bus.failover import discovery
from torsion.runtime.settings import Credential, RedisSettings

_WAIT_MILLISECONDS = 3000
_POLL_SECONDS = 0.01


class ReplicatedWriter:
    def __init__(
        self, connection: RedisConnection, redis: RedisSettings, credential: Credential
    ) -> None:
        self.connection = connection
        self.redis = redis
        self._credential = credential
        self._has_waitaof: bool | None = None
        self._syncs = ""
        self._logging: set[str] = set()  # the Redis instances whose log on disk is whole

    async def write(self, commands: Sequence[Command]) -> list[Any]:
        """Returns the commands' replies. Raises RedisUnavailable if the outcome is unknown."""
        if not self.redis.replicated:
            return await self.connection.send(commands)
        if self._has_waitaof is None:
            self._has_waitaof = any(await self.connection.call("COMMAND", "INFO", "WAITAOF"))
        # Waiting covers only the writes of its own connection.
        wait = "WAIT", 1, _WAIT_MILLISECONDS
        if self._has_waitaof:
            # A replica tells of its fsync only when it is asked again, which WAITAOF does.
            *replies, _, counts = await self.connection.send(
                [*commands, wait, ("WAITAOF", 1, 1, _WAIT_MILLISECONDS // 2)]
            )
            stored = all(counts)
        else:
            *replies, (_, offset, _), copies, role, stats = await self.connection.send(
                [*commands, ("ROLE",), wait, ("ROLE",), ("INFO", "stats")]
            )
            stored = copies and await self._await_whole_logs(offset, role, stats)
        if not stored:
            raise RedisUnavailable(f"no replica of Redis at {self.redis.address} has taken a write")
        return replies

    async def _await_whole_logs(self, offset: int, role: list[Any], stats: bytes) -> bool:
        """Does for Redis 7.0 what WAITAOF does.

        A replica syncs its log before it acknowledges a write. But for a while after it has copied
        the whole store, it acknowledges writes into a new log that a restart would not read.
        """
        deadline = time.monotonic() + _WAIT_MILLISECONDS / 1000
        while role[0] == b"master" and time.monotonic() < deadline:
            facts = parse_info(stats)
            syncs = f"{facts['sync_full']} {facts['sync_partial_ok']}"
            if syncs != self._syncs:
                self._syncs, self._logging = syncs, self._logging & {self.redis.address}
            holders = {ip.decode() for ip, _, taken in role[2] if int(taken) >= offset}
            if self.redis.address in self._logging and holders & self._logging:
                return True
            unknown = {self.redis.address, *holders} - self._logging
            whole = await asyncio.gather(*map(self._has_whole_log, unknown))
            self._logging.update(compress(unknown, whole))
            if not (whole and all(whole)):
                await asyncio.sleep(_POLL_SECONDS)
            role, stats = await self.connection.send([("ROLE",), ("INFO", "stats")])
        return False

    async def _has_whole_log(self, address: str) -> bool:
        facts = await (
            discovery.info_of(self.connection, "persistence")
            if address == self.redis.address
            else discovery.read_info(self.redis.at(address), self._credential, "persistence")
        )
        flags = "loading", "aof_enabled", "aof_rewrite_in_progress", "aof_rewrite_scheduled"
        return [facts.get(flag) for flag in flags] == ["0", "1", "0", "0"]
