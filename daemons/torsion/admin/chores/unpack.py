"""Turns the store's packs back into rows, so that the previous release can serve it.

It needs no working pbs_server, and takes the lease from one that is serving. Each pack is turned
in one commit, so it is safe to interrupt this and to run it again.
"""

import argparse
import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from msgspec.structs import replace

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.failover import discovery
from torsion.bus.failover.replication import ReplicatedWriter
from torsion.bus.store import lease, store_format
from torsion.bus.store.commit_marks import Witnesses
from torsion.bus.store.event_log import scan
from torsion.bus.store.store import Store
from torsion.protocol.store.commits import Commit, writes_to_unpack
from torsion.protocol.store.job_table import JobTable
from torsion.protocol.store.receipts import unpacked_receipts
from torsion.protocol.store.tables import PACK_TABLES, Change, ReceiptPack, Table
from torsion.runtime.settings import Misconfigured, Settings, default_path, load_settings
from torsion.runtime.tasks import first_to_end

_PATIENCE_SECONDS = 30
_KEPT_UNPACKED_SECONDS = 3600  # This is long enough for a rollback to finish.
_HOLDER = "(unpacking)"  # This stands in the lease for a host, and no host can have the name.
_RENEW_SECONDS = 0.5


async def unpack(settings: Settings) -> int | None:
    """Returns the number of jobs, or None if the store had no packs."""
    credential = settings.credential("server")
    async with asyncio.timeout(_PATIENCE_SECONDS):
        redis = await discovery.find(
            settings.redis, credential, discovery.takes_writes, lambda _: None
        )
    async with RedisConnection.open(redis, credential) as connection:
        writer = ReplicatedWriter(connection, redis, credential)
        await writer.write([("SET", redis_keys.KEEP_UNPACKED, 1, "EX", _KEPT_UNPACKED_SECONDS)])
        if (await store_format.read(connection)).number != store_format.PACKED:
            return None
        with TemporaryDirectory() as directory:  # Only pbs_server may write the head's marks.
            witnesses = Witnesses(settings.host, credential, Path(directory))
            store, holder = None, lease.holder_text(_HOLDER, 0)
            while not store:
                seconds = lease.length_in_seconds(redis)
                await connection.call("SET", redis_keys.LEASE, holder, "EX", seconds)
                store = await Store.acquire(writer, replace(settings, host=_HOLDER), witnesses)
            counted = asyncio.create_task(_unpack_all(connection, store))
            await first_to_end(counted, _keep_lease(store))
            await store.release()
            return counted.result()


async def _keep_lease(store: Store) -> NoReturn:
    while True:
        await asyncio.sleep(_RENEW_SECONDS)
        await store.renew()


async def _unpack_all(connection: RedisConnection, store: Store) -> int:
    jobs, receipt_packs = JobTable(), list[ReceiptPack]()
    async for changes in scan(connection, (*PACK_TABLES, Table.RECEIPT_PACKS)):
        for change in changes:
            if isinstance(change.row, ReceiptPack):
                receipt_packs.append(change.row)
            else:
                jobs.apply_to_packs(change.table, change.key, change.row)
    for commit in _commits(jobs, receipt_packs):
        await store.commit(commit)
    await store.write(store_format.commands_to_record(store_format.CURRENT))
    return len(jobs)


def _commits(jobs: JobTable, receipt_packs: list[ReceiptPack]) -> Iterator[Commit]:
    for _, pack in sorted(jobs.packs.by_page.items()):
        commit = Commit([Change(table, pack.key, None) for table in (Table.PACKS, Table.GAPS)])
        for contents in filter(None, (jobs.contents(n) for n, _ in jobs.packs.jobs_in(pack))):
            commit.changes.append(Change(Table.JOBS, contents.job.key, contents.job))
            commit.writes += writes_to_unpack(contents)
        yield commit
    for each in receipt_packs:
        rows = (Change(Table.RECEIPTS, row.key, row) for row in unpacked_receipts(each))
        yield Commit([Change(Table.RECEIPT_PACKS, each.key, None), *rows])
    yield Commit([Change(Table.REQUESTS, each.key, None) for each in jobs.requests.values()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default=default_path(), metavar="FILE")
    try:
        count = asyncio.run(unpack(load_settings(parser.parse_args().config)))
    except (RedisUnavailable, Misconfigured, OSError) as error:
        cause = str(error) or "no Redis takes writes"
        sys.exit(f"cannot unpack the store: {cause}; fix that, and run this again")
    print("the store has no packs" if count is None else f"unpacked {count} jobs")


if __name__ == "__main__":
    main()
