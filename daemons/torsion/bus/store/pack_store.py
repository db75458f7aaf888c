"""Decides when packing may begin, and reads the traces and blobs that go into packs.

The previous release would see a store with packs as one that lacks most of its jobs. So the store
gets a format that it refuses, and only once no daemon of that release is left on any head.
"""

from collections.abc import Sequence
from importlib.resources import files

from msgspec.msgpack import Decoder

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, Subscription
from torsion.bus.reconnect import Reconnector
from torsion.bus.store import store_format
from torsion.bus.store.store import Store
from torsion.model.errors import listed
from torsion.model.job.job import Job
from torsion.protocol.client.replies import TraceLine
from torsion.protocol.store.blobs import blob_digest, blobs_of
from torsion.protocol.store.packs import Contents
from torsion.runtime.settings import RedisSettings, Settings

_DAEMONS = {"server": "pbs_server", "scheduler": "pbs_sched"}  # by the role of their credentials
_MOST_LINES = 20
_LARGEST_BLOB_BYTES = 15_000  # Two of these and their job fit in zlib's dictionary.

_trace_line = Decoder(TraceLine).decode


async def announce_reader(settings: Settings, role: str) -> None:
    """Shows that this daemon reads packs, for as long as it runs, by listening on a channel."""
    credential = settings.credential(role)
    channel = redis_keys.pack_reader(settings.host, _DAEMONS[role])
    reconnector = Reconnector(settings.redis, credential, None, urgent=False)

    async def listen(redis: RedisSettings) -> None:
        async with Subscription.open(redis, credential, channel) as subscription:
            reconnector.connected(subscription)
            await subscription.listen(lambda *_: None)

    await reconnector.run(listen)


class PackStore:
    def __init__(self, connection: RedisConnection, store: Store, heads: Sequence[str]) -> None:
        self._connection = connection
        self._store = store
        self._readers = {
            redis_keys.pack_reader(head, daemon): f"{daemon} on {head}"
            for head in heads
            for daemon in _DAEMONS.values()
        }
        self._script = files(__package__).joinpath("contents.lua").read_text(encoding="utf-8")

    async def allow_packs(self) -> str:
        """Gives the store the format for packs. Returns what stands in the way, if anything."""
        connection = self._connection
        if (await store_format.read(connection)).number >= store_format.PACKED:
            return ""
        counts = await connection.call("PUBSUB", "NUMSUB", *self._readers)
        readers = zip(self._readers.values(), counts[1::2], strict=True)
        if absent := [reader for reader, count in readers if not count]:
            return f"this release is not yet running as {listed(absent)}"
        if not await connection.call("EXISTS", redis_keys.KEEP_UNPACKED):
            # A rollback may begin at any moment, so the write looks at the key again.
            recording = store_format.commands_to_record(store_format.PACKED)
            await self._store.write(("UNLESS", redis_keys.KEEP_UNPACKED, *c) for c in recording)
            if (await store_format.read(connection)).number == store_format.PACKED:
                return ""
        return "a rollback began within the last hour"

    async def contents(self, jobs: Sequence[Job]) -> list[Contents]:
        """Returns each job with its first trace lines, and the small blobs that only it uses."""
        if not jobs:
            return []
        digests = [blobs_of(job) for job in jobs]
        keys = redis_keys.BLOBS, redis_keys.BLOB_USES, *(redis_keys.trace(j.number) for j in jobs)
        asked = {each for own in digests for each in own}
        traces, found = await self._connection.call(
            "EVAL_RO", self._script, len(keys), *keys, _MOST_LINES, _LARGEST_BLOB_BYTES, *asked
        )
        blobs = {blob_digest(data): data for data in found}
        return [
            Contents(job, list(map(_trace_line, trace)), {d: blobs[d] for d in own if d in blobs})
            for job, trace, own in zip(jobs, traces, digests, strict=True)
        ]
