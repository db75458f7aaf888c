"""Runs pbs_server or pbs_sched as a later release would, whose store has format 3.

Each of its two migration steps adds the new format's number to the name of every job. With
KILL_AFTER_WRITES in its environment, the server kills itself after that many writes.
"""

import itertools
import os
import runpy
import signal
import sys

import msgspec

from torsion.bus import redis_keys
from torsion.bus.store import migration, store_format
from torsion.bus.store.store import Store
from torsion.protocol.store.tables import Table

JOBS = redis_keys.table(Table.JOBS)


def renaming_step(suffix):
    async def run(connection, store):
        for number in sorted(await connection.call("HKEYS", JOBS)):
            job = msgspec.msgpack.decode(await connection.call("HGET", JOBS, number))
            if not job["spec"]["name"].endswith(suffix):
                job["spec"]["name"] += suffix
                await store.write([("HSET", JOBS, number, msgspec.msgpack.encode(job))])

    return migration.MigrationStep(f"add {suffix} to names", run)


def kill_after(writes):
    write, count = Store.write, itertools.count(1)

    async def write_and_maybe_die(store, commands):
        await write(store, commands)
        renews_lease = commands[0][0] == "EXPIRE"  # That happens on a timer, so it does not count.
        if not renews_lease and next(count) == writes:
            os.kill(os.getpid(), signal.SIGKILL)

    Store.write = write_and_maybe_die


if __name__ == "__main__":
    store_format.CURRENT = 3
    migration.STEPS = renaming_step("-2"), renaming_step("-3")
    kill_after(int(os.environ.get("KILL_AFTER_WRITES", "0")))
    runpy.run_module(f"torsion.{sys.argv.pop(1)}", run_name="__main__")
