"""The store's format number, and the mark that it carries while a migration is unfinished."""

import asyncio
import re
from typing import NamedTuple

from torsion.bus import redis_keys
from torsion.bus.connection import Command, RedisConnection, RedisUnavailable
from torsion.runtime.settings import Misconfigured

CURRENT = 1  # Raise this only together with a step in migration.py.
# This is format 1 with packs. It needs no step, since both are read as they are: see pack_store.py.
PACKED = 2

_POLL_SECONDS = 0.25
_TEXT = re.compile(r"([1-9][0-9]*)(, half migrated to [0-9]+)?")
_WAY_OUT = (
    "install the later version of Torsion that wrote it, or go back to the backup that the upgrade "
    "took, with torsion.cluster.restore"
)


class AwaitingMigration(RedisUnavailable):
    """The store has an earlier format, which only the server that holds the lease may read."""


class StoreFormat(NamedTuple):
    number: int
    migrating: bool = False  # The step to the next format may have begun.

    def __str__(self) -> str:
        # The mark is part of the number's own value. So a release that knows nothing of migration
        # stops at it too, and does not serve a store in which only some rows are converted.
        mark = f", half migrated to {self.number + 1}" if self.migrating else ""
        return f"{self.number}{mark}"


def commands_to_record(number: int) -> list[Command]:
    """Returns the commands that note the format, with the mark if it is not yet the current one."""
    text = str(StoreFormat(number, migrating=number < CURRENT))
    return [("SET", redis_keys.FORMAT, text), ("HSET", redis_keys.FORMAT_COPY, "format", text)]


async def read(connection: RedisConnection) -> StoreFormat:
    """Returns the format, which is the current one for an empty store. Refuses a later one."""
    text = await connection.call("GET", redis_keys.FORMAT)
    return StoreFormat(CURRENT) if text is None else _parse(text)


async def require_current(connection: RedisConnection) -> None:
    """Raises unless the store can be read as it is. Readers that hold no lease call this."""
    _, fields = await connection.call("HSCAN", redis_keys.FORMAT_COPY, 0)
    # The first release wrote no copy.
    found = _parse(fields[1]) if fields else StoreFormat(1)
    if found.number < CURRENT:
        raise AwaitingMigration(
            f"the store has format {found.number}, until pbs_server migrates it to {CURRENT}"
        )


async def wait_until_current(connection: RedisConnection) -> None:
    while True:
        try:
            return await require_current(connection)
        except AwaitingMigration:
            await asyncio.sleep(_POLL_SECONDS)


def _parse(stored: bytes) -> StoreFormat:
    text = stored.decode(errors="replace")
    match = _TEXT.fullmatch(text)
    if match:
        found = StoreFormat(int(match[1]), migrating=bool(match[2]))
        if found <= StoreFormat(CURRENT) or found == StoreFormat(PACKED):
            return found
    latest = max(CURRENT, PACKED)
    raise Misconfigured(
        f"the store has format {text}, and this version reads up to {latest}; {_WAY_OUT}"
    )
