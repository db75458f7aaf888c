"""Brings a store of an earlier format up to the current one, before the server loads it.

A new field with a default needs no migration. To change the layout in any other way, raise
`store_format.CURRENT`, add the step that leads to it here, and write a new specimen in
tests/stores/. There are no steps back: the way back is the backup that `upgrade` takes.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from torsion.bus.connection import RedisConnection
from torsion.bus.store import store_format
from torsion.bus.store.store import Store
from torsion.runtime.logs import Log


class MigrationStep(NamedTuple):
    """Converts the store from one format to the next.

    `run` reads through the connection, and writes only with `Store.write`, which is atomic and
    checks the lease. It works in small batches, so that the lease is renewed meanwhile. After a
    crash it is run again from its start, so it must recognise and skip what it has converted.
    """

    summary: str  # This goes to the server's log.
    run: Callable[[RedisConnection, Store], Awaitable[None]]


# The first step leads from format 1 to format 2, the second from 2 to 3, and so on.
STEPS: tuple[MigrationStep, ...] = ()


async def migrate(connection: RedisConnection, store: Store, log: Log) -> None:
    """Runs the steps that the store lacks. Its format changes only after each step's last write."""
    found = await store_format.read(connection)
    for number in range(found.number, store_format.CURRENT):
        step = STEPS[number - 1]
        log.system(f"migrating the store from format {number} to {number + 1}: {step.summary}")
        await step.run(connection, store)
        await store.write(store_format.commands_to_record(number + 1))
        log.system(f"the store has format {number + 1}")
