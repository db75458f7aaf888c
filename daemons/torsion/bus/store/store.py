"""The server's side of the store: the lease, and commits that check it."""

from collections.abc import AsyncIterator, Iterable, Sequence
from importlib.resources import files
from itertools import chain

import msgspec

from torsion.bus import redis_keys
from torsion.bus.connection import Command, RedisUnavailable
from torsion.bus.failover.replication import ReplicatedWriter
from torsion.bus.store import commit_commands, store_format
from torsion.bus.store.event_log import LoggedEvent, scan
from torsion.model.job.job import Job
from torsion.protocol.store.commits import Commit
from torsion.protocol.store.tables import PRIVATE, Change, Table

LEASE_SECONDS = 6
_EVENTS_KEPT = 5000
_EVENT_BYTES_KEPT = 64 << 20  # A job of many tasks has a large row, which each change repeats.
_COMMIT_KEYS = (
    redis_keys.LEASE,
    redis_keys.BLOBS,
    redis_keys.BLOB_USES,
    redis_keys.HISTORY_COSTS,
    redis_keys.HISTORY_BYTES,
)

_encode = msgspec.msgpack.Encoder().encode


class LeaseLost(RedisUnavailable):
    pass


class LeaseHeld(RedisUnavailable):
    pass


def _script(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


class Store:
    """Writes to the store while this server holds the lease.

    After RedisUnavailable the outcome of a write is unknown, so acquire a new Store and reload.
    """

    def __init__(
        self, writer: ReplicatedWriter, host: str, heads: Sequence[str], epoch: int, script: bytes
    ) -> None:
        self.epoch = epoch
        self._writer = writer
        self._connection = writer.connection
        self._host = host
        self._heads = heads
        self._holder = f"{host} {epoch}"
        self._script = script

    @staticmethod
    async def acquire(writer: ReplicatedWriter, host: str, heads: Sequence[str]) -> "Store":
        connection = writer.connection
        await store_format.read(
            connection
        )  # This refuses a later format before anything is changed.
        keys = redis_keys.LEASE, redis_keys.EPOCH
        epoch = await connection.call(
            "EVAL", _script("acquire.lua"), 2, *keys, host, LEASE_SECONDS * 1000
        )
        if isinstance(epoch, bytes):
            raise LeaseHeld(f"pbs_server on {epoch.split()[0].decode()} holds the lease")
        script = await connection.call("SCRIPT", "LOAD", _script("commit.lua"))
        store = Store(writer, host, heads, epoch, script)
        found = await store_format.read(
            connection
        )  # Only under the lease is it sure to stay the same.
        # The empty event tells the scheduler of the new epoch, so that it checks the format again.
        # Once this write is replicated, so is whatever the last server left unconfirmed, and it is
        # safe to act on all that is loaded.
        await store.write([*store_format.commands_to_record(found.number), store._event("", [])])
        return store

    async def renew(self) -> None:
        await self.write([("EXPIRE", redis_keys.LEASE, LEASE_SECONDS)])

    async def release(self) -> None:
        await self._connection.send([self._under_lease([("DEL", redis_keys.LEASE)])])

    async def publish(self, commands: Sequence[Command]) -> None:
        """Publishes orders to nodes, which only the holder of the lease may do."""
        if commands:
            _require_lease(await self._connection.send([self._under_lease(commands)]))

    def load(self) -> AsyncIterator[list[Change]]:
        return scan(self._connection, Table)

    async def commit(self, commit: Commit) -> None:
        """Returns once the commit is on disk, and replicated if there are replicas."""
        rows = [(c.table, c.key, _encode(c.row) if c.row else None) for c in commit.changes]
        commands = [
            *commit_commands.of_rows(rows),
            *commit_commands.of_writes(commit.writes, self._host, self._heads),
        ]
        logged = [row for row in rows if row[0] not in PRIVATE]
        if logged or commit.answered:
            commands.append(self._event(commit.answered, logged))
        await self.write(commands)

    async def purge(self, jobs: Sequence[Job]) -> None:
        """Removes jobs from the history, with all that is kept about them."""
        await self.write(commit_commands.of_purge(jobs))

    async def write(self, commands: Iterable[Command]) -> None:
        _require_lease(await self._writer.write([self._under_lease(commands)]))

    def _under_lease(self, commands: Iterable[Command]) -> Command:
        words = chain.from_iterable((len(command), *command) for command in commands)
        return "EVALSHA", self._script, len(_COMMIT_KEYS), *_COMMIT_KEYS, self._holder, *words

    def _event(self, answered: str, changes: list[commit_commands.EncodedChange]) -> Command:
        event = _encode(LoggedEvent(self.epoch, answered, changes))
        kept = max(_EVENTS_KEPT // 10, min(_EVENTS_KEPT, _EVENT_BYTES_KEPT // len(event)))
        return "XADD", redis_keys.EVENTS, "MAXLEN", "~", kept, "0-*", "event", event


def _require_lease(replies: list[int]) -> None:
    if not replies[0]:
        raise LeaseLost("the lease ran out or went to another server")
