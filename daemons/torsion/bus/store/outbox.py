"""Accounting records and mail wait in the store, committed with the change that caused them."""

import asyncio

import msgspec

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection
from torsion.bus.failover.replication import ReplicatedWriter
from torsion.bus.store import position_keys
from torsion.bus.store.commit_commands import RECORDS_KEPT_FOR_STANDBY
from torsion.bus.store.store import Store
from torsion.model.cluster.settings import ServerSettings
from torsion.model.record import Record
from torsion.protocol.store.commits import Accounted, Mail
from torsion.protocol.store.tables import Table

_POLL_SECONDS = 0.2

_decode_record = msgspec.msgpack.Decoder(Accounted).decode


class AccountingPosition(Record, frozen=True):
    """The day's file, and the offset in it, where the first waiting accounting record belongs."""

    day: str = ""
    offset: int = 0


class AccountingOutbox:
    """The records that one head has yet to write. It does so whether or not it holds the lease."""

    def __init__(self, writer: ReplicatedWriter, host: str) -> None:
        self.replicated = writer.redis.replicated
        self._writer = writer
        self._safe_day = ""
        self._records, self._position_key = (
            redis_keys.accounting(host),
            redis_keys.accounting_mark(host),
        )

    async def waiting(self, most: int) -> tuple[list[Accounted], AccountingPosition]:
        records, stored = await self._writer.connection.send(
            [("LRANGE", self._records, 0, most - 1), ("GET", self._position_key)]
        )
        mark = (
            msgspec.msgpack.decode(stored, type=AccountingPosition)
            if stored
            else AccountingPosition()
        )
        if records and self.replicated:
            await self.written(0, mark)  # Once this is replicated, so are the records.
            if mark.day != self._safe_day:
                await self._await_next_commit()
                self._safe_day = mark.day
        return list(map(_decode_record, records)), mark

    async def _await_next_commit(self) -> None:
        """Only a later commit makes a mark safe from a failover.

        Most marks may be lost, since an earlier one leads to the same place. A day's first may not.
        """
        connection = self._writer.connection
        last = (await position_keys.read(connection)).commit
        while (await position_keys.read(connection)).confirmed <= last:
            await asyncio.sleep(_POLL_SECONDS)

    async def may_overflow(self) -> bool:
        """Returns whether the outbox is so full that a commit may drop its oldest records."""
        waiting: int = await self._writer.connection.call("LLEN", self._records)
        return self.replicated and waiting > 0.95 * RECORDS_KEPT_FOR_STANDBY

    async def written(self, count: int, mark: AccountingPosition) -> None:
        marking = "SET", self._position_key, msgspec.msgpack.encode(mark)
        trimming = "LTRIM", self._records, count, -1
        await self._writer.write([("MULTI",), trimming, marking, ("EXEC",)])

    async def keep_days(self) -> int:
        row = await self._writer.connection.call(
            "HGET", redis_keys.table(Table.SETTINGS), ServerSettings().key
        )
        settings = msgspec.msgpack.decode(row, type=ServerSettings) if row else ServerSettings()
        return settings.number("accounting_keep_days") or 0


class MailOutbox:
    def __init__(self, connection: RedisConnection, store: Store) -> None:
        self._connection = connection
        self._store = store

    async def next_mail(self) -> Mail | None:
        data = await self._connection.call("LINDEX", redis_keys.MAIL, 0)
        return msgspec.msgpack.decode(data, type=Mail) if data else None

    async def mailed(self, mail: Mail) -> None:
        await self._store.write([("LREM", redis_keys.MAIL, 1, msgspec.msgpack.encode(mail))])
