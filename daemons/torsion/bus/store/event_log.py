"""Reads the tables, and follows the event log that keeps a copy of them current."""

from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar

import msgspec

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.store import store_format
from torsion.protocol.store.tables import (
    FOLLOWED,
    ROW_TYPES,
    Change,
    LogEvent,
    Row,
    Table,
)

_SCAN_ROWS = 2000
_EVENTS_AT_ONCE = 200
_BLOCK_MILLISECONDS = 2000
_DECODERS = {table: msgspec.msgpack.Decoder(row_type) for table, row_type in ROW_TYPES.items()}

Kept = TypeVar("Kept")


class LoggedEvent(msgspec.Struct, array_like=True):
    """A LogEvent as it is stored in the stream, with each row encoded as it is in its table."""

    epoch: int
    answered: str
    changes: list[tuple[Table, str, bytes | None]]


_EVENT_DECODER = msgspec.msgpack.Decoder(LoggedEvent)


class FellBehind(RedisUnavailable):
    """The log was trimmed past the reader, which must start again from the tables."""


async def scan(connection: RedisConnection, tables: Iterable[Table]) -> AsyncIterator[list[Change]]:
    for table in tables:
        decode, cursor = _DECODERS[table].decode, b"0"
        while True:
            cursor, flat = await connection.call(
                "HSCAN", redis_keys.table(table), cursor, "COUNT", _SCAN_ROWS
            )
            pairs = zip(flat[::2], flat[1::2], strict=True)
            yield [Change(table, key.decode(), decode(value)) for key, value in pairs]
            if cursor == b"0":
                break


class EventLogReader:
    """Call `read_rows` once, then `next_events` in a loop. After RedisUnavailable, start anew."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._position = 0
        self._epoch = 0

    async def read_rows(self, keep: Callable[[Row], Kept | None]) -> list[Kept]:
        """Returns what `keep` makes of every row, as of one commit, in the order of `Table`."""

        def note(changes: list[Change]) -> None:
            for change in changes:
                tables[change.table][change.key] = None if change.row is None else keep(change.row)

        self._position = await self._newest_position()
        await store_format.require_current(self._connection)
        tables: dict[Table, dict[str, Kept | None]] = {table: {} for table in FOLLOWED}
        try:
            async for changes in scan(self._connection, FOLLOWED):
                note(changes)
        except msgspec.DecodeError:
            await store_format.require_current(
                self._connection
            )  # A migration may have begun meanwhile.
            raise
        # The scan took a while, so it saw some rows earlier than others. Replay what it overlapped.
        newest = await self._newest_position()
        while self._position < newest:
            for event in await self.next_events():
                note(event.changes)
        return [row for rows in tables.values() for row in rows.values() if row is not None]

    async def next_events(self) -> list[LogEvent]:
        """Returns new events as soon as there are any, or an empty list after a few seconds."""
        reply = await self._connection.call(
            *("XREAD", "COUNT", _EVENTS_AT_ONCE, "BLOCK", _BLOCK_MILLISECONDS),
            *("STREAMS", redis_keys.EVENTS, f"0-{self._position}"),
        )
        events = []
        for entry_id, (_, data) in reply[0][1] if reply else ():
            self._position += 1
            if _sequence(entry_id) != self._position:
                raise FellBehind("fell behind the event log")
            logged = _EVENT_DECODER.decode(data)
            if logged.epoch != self._epoch:  # A new server may be of a later release.
                await store_format.require_current(self._connection)
                self._epoch = logged.epoch
            changes = [
                Change(table, key, None if value is None else _DECODERS[table].decode(value))
                for table, key, value in logged.changes
            ]
            events.append(LogEvent(logged.epoch, changes, logged.answered))
        return events

    async def _newest_position(self) -> int:
        newest = await self._connection.call("XREVRANGE", redis_keys.EVENTS, "+", "-", "COUNT", 1)
        return _sequence(newest[0][0]) if newest else 0


def _sequence(entry_id: bytes) -> int:
    """Entries are numbered 0-1, 0-2 and so on, which makes a gap plain to see."""
    return int(entry_id.partition(b"-")[2])
