"""The server's side of the store: the lease, and commits that check it."""

from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from importlib.resources import files
from typing import Any

import msgspec

from torsion.bus import redis_keys
from torsion.bus.connection import Command, Word
from torsion.bus.failover.replication import ReplicatedWriter
from torsion.bus.store import commit_commands, lease, position_keys, store_format
from torsion.bus.store.commit_marks import Mark, Witnesses
from torsion.bus.store.event_log import LoggedEvent, LogLength, scan
from torsion.bus.store.history import found_blobs
from torsion.bus.store.lease import LeaseLost
from torsion.bus.store.position import Position
from torsion.protocol.store.commits import Commit
from torsion.protocol.store.purged_job import PurgedJob
from torsion.protocol.store.tables import PRIVATE, Change, Table
from torsion.runtime.settings import Settings

_COMMIT_KEYS = (
    redis_keys.LEASE,
    redis_keys.BLOBS,
    redis_keys.BLOB_USES,
    redis_keys.HISTORY_COSTS,
    redis_keys.HISTORY_BYTES,
)

_encode = msgspec.msgpack.Encoder().encode


class Store:
    """Writes to the store while this server holds the lease.

    After RedisUnavailable the outcome of a write is unknown, so acquire a new Store and reload.
    """

    def __init__(
        self,
        writer: ReplicatedWriter,
        settings: Settings,
        witnesses: Witnesses,
        position: Position,
        script: bytes,
    ) -> None:
        self.position = position  # as of the epoch's first commit
        self.epoch = position.epoch
        self.mark = b""  # of the last commit that changed the state
        self._writer = writer
        self._connection = writer.connection
        self._host = settings.host
        self._heads = settings.server_hosts
        self._witnesses = witnesses
        self._holder = lease.holder_text(settings.host, self.epoch)
        self._script = script
        self._log_length = LogLength()
        self._commit, self._confirmed = position.commit, position.confirmed

    @staticmethod
    async def acquire(
        writer: ReplicatedWriter, settings: Settings, witnesses: Witnesses
    ) -> "Store | None":
        """Returns None if another host holds the lease."""
        connection = writer.connection
        await store_format.read(connection)  # This refuses a later format before any change.
        source = files(__package__).joinpath("commit.lua").read_text(encoding="utf-8")
        script = await connection.call("SCRIPT", "LOAD", source)
        position = await lease.take(connection, writer.redis, settings.host, witnesses.last_epoch)
        if not position:
            return None
        store = Store(writer, settings, witnesses, position, script)
        found = await store_format.read(connection)  # Only under the lease is it sure to stay.
        await store._log_length.count_stored(connection)
        # The empty event tells the scheduler of the new epoch, so that it checks the format again.
        # Once this write is replicated, so is whatever the last server left unconfirmed, and it is
        # safe to act on all that is loaded.
        await store.write([*store_format.commands_to_record(found.number), store._event("", [])])
        return store

    def lacks(self, host: str, mark: bytes) -> bool:
        """Whether the host's mark is of a commit that this store does not have."""
        return self._witnesses.note(host, mark, self.position._replace(commit=self._commit))

    async def renew(self) -> None:
        seconds = lease.length_in_seconds(self._writer.redis)
        await self.write([("EXPIRE", redis_keys.LEASE, seconds)])

    async def release(self) -> None:
        await self._connection.send([self._under_lease([("DEL", redis_keys.LEASE)])])

    async def publish(self, replies: Sequence[Command], orders: Sequence[Command]) -> None:
        """Publishes both in one write. Only the holder of the lease may give orders to nodes."""
        if orders:
            _require_lease(await self._connection.send([*replies, self._under_lease(orders)]))
        else:
            self._connection.post(replies)

    def load(self) -> AsyncIterator[list[Change]]:
        return scan(self._connection, Table)

    async def commit(
        self, commit: Commit, restored: bool = False, digests: Collection[str] = ()
    ) -> dict[str, bytes]:
        """Returns once the commit is on disk, and replicated if there are replicas.

        It returns the blobs of `digests` as they were before the commit, which may remove one.
        With `restored`, the commit allows for all the commits that the store may have lost.
        """
        rows = [(c.table, c.key, _encode(c.row) if c.row else None) for c in commit.changes]
        commands = [
            *commit_commands.of_rows(rows),
            *commit_commands.of_writes(commit.writes, self._host, self._heads),
        ]
        if commit.answered or any(
            self._writer.redis.replicated or r[0] not in PRIVATE for r in rows
        ):
            commands.append(self._event(commit.answered, rows))
        if restored:
            self.position = self.position._replace(restored=self.epoch)
            commands += position_keys.record_epoch(self.position)
        reads = [("HMGET", redis_keys.BLOBS, *digests)] if digests else []
        replies = await self._write_after(reads, commands)
        self.mark = self._witnesses.remember(Mark.of(self.position, self._confirmed))
        return found_blobs(digests, replies[0]) if digests else {}

    async def purge(self, jobs: Sequence[PurgedJob]) -> None:
        """Removes jobs from the history, with all that is kept about them."""
        await self.write(commit_commands.of_purge(jobs))

    async def write(self, commands: Iterable[Command]) -> None:
        await self._write_after((), commands)

    async def _write_after(self, reads: Sequence[Command], writes: Iterable[Command]) -> list[Any]:
        """Both take one round trip. The replies to the reads come first."""
        self._commit = number = self._commit + 1
        numbering = position_keys.record_commit(number, self._confirmed)
        replies = await self._writer.write([*reads, self._under_lease([*writes, numbering])])
        _require_lease(replies)
        self._confirmed = max(self._confirmed, number)
        return replies

    def _under_lease(self, commands: Iterable[Command]) -> Command:
        words: list[Word] = [
            "EVALSHA",
            self._script,
            len(_COMMIT_KEYS),
            *_COMMIT_KEYS,
            self._holder,
        ]
        for command in commands:
            words.append(len(command))
            words += command
        return words

    def _event(self, answered: str, changes: list[commit_commands.EncodedChange]) -> Command:
        logged = LoggedEvent(self.epoch, answered, [c for c in changes if c[0] not in PRIVATE])
        if self._writer.redis.replicated:
            logged.private = [(place, c) for place, c in enumerate(changes) if c[0] in PRIVATE]
        event = _encode(logged)
        kept = self._log_length.after(len(event))
        return "XADD", redis_keys.EVENTS, "MAXLEN", "~", kept, "0-*", "event", event


def _require_lease(replies: list[int]) -> None:
    if not replies[-1]:
        raise LeaseLost("the lease ran out or went to another server")
