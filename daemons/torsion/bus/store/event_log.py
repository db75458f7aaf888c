"""Reads the tables, and follows the event log that keeps a copy of them current."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar

import msgspec

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.store import position_keys, store_format
from torsion.bus.store.commit_commands import EncodedChange
from torsion.protocol.store.tables import FOLLOWED, ROW_TYPES, Change, LogEvent, Row, Table

_SCAN_ROWS = 2000
_SCAN_LARGE_ROWS = dict.fromkeys((Table.REQUESTS, Table.PACKS, Table.RECEIPT_PACKS), 50)
_EVENTS_AT_ONCE = 200
_MOST_EVENTS, _FEWEST_EVENTS = 5000, 200
_MOST_EVENT_BYTES = 32 << 20  # some seconds of the fastest flow of jobs
_DECODERS = {table: msgspec.msgpack.Decoder(row_type) for table, row_type in ROW_TYPES.items()}

Kept = TypeVar("Kept")


class LoggedEvent(msgspec.Struct, array_like=True, omit_defaults=True):
    """A LogEvent as it is stored in the stream, with each row encoded as it is in its table."""

    epoch: int
    answered: str
    changes: list[EncodedChange]
    # Only with three heads, for the standby servers. Each comes with its place among all changes.
    private: list[tuple[int, EncodedChange]] | None = None


_EVENT_DECODER = msgspec.msgpack.Decoder(LoggedEvent)


class FellBehind(RedisUnavailable):
    """The log cannot bring the reader up to date, so it must start again from the tables."""


class LogLength:
    """Says how many events to keep, so that a flood of large commits takes bounded memory."""

    def __init__(self) -> None:
        self._sizes = deque[int]()  # of the kept events
        self._bytes = 0
        self._has_trimmed = False

    async def count_stored(self, connection: RedisConnection) -> None:
        """Counts the events of earlier servers, or each restart would add to the log's size."""
        key = redis_keys.EVENTS
        count, size = await connection.send([("XLEN", key), ("MEMORY", "USAGE", key, "SAMPLES", 0)])
        if count:
            self._sizes.extendleft([size // count] * count)
            self._bytes += size // count * count

    def after(self, event_bytes: int) -> int:
        sizes = self._sizes
        sizes.append(event_bytes)
        self._bytes += event_bytes
        while len(sizes) > (_FEWEST_EVENTS if self._bytes > _MOST_EVENT_BYTES else _MOST_EVENTS):
            self._bytes -= sizes.popleft()
            self._has_trimmed = True
        return len(sizes) if self._has_trimmed else _MOST_EVENTS  # Older servers' events stay.


def decode_change(table: Table, key: str, value: bytes | None) -> Change:
    return Change(table, key, None if value is None else _DECODERS[table].decode(value))


async def scan(connection: RedisConnection, tables: Iterable[Table]) -> AsyncIterator[list[Change]]:
    async for rows in _scan_encoded(connection, tables):
        yield [Change(table, key, _DECODERS[table].decode(value)) for table, key, value in rows]


async def _scan_encoded(
    connection: RedisConnection, tables: Iterable[Table]
) -> AsyncIterator[list[tuple[Table, str, bytes]]]:
    for table in tables:
        cursor, count = b"0", _SCAN_LARGE_ROWS.get(table, _SCAN_ROWS)
        while True:
            cursor, flat = await connection.call(
                "HSCAN", redis_keys.table(table), cursor, "COUNT", count
            )
            pairs = zip(flat[::2], flat[1::2], strict=True)
            yield [(table, key.decode(), value) for key, value in pairs]
            if cursor == b"0":
                break


async def has_private_rows(connection: RedisConnection) -> bool:
    """Whether the server that wrote last has logged the changes of every table."""
    newest = await connection.call("XREVRANGE", redis_keys.EVENTS, "+", "-", "COUNT", 1)
    return bool(newest) and _EVENT_DECODER.decode(newest[0][1][1]).private is not None


class EventLogReader:
    """Read the rows once, then call `next_events` in a loop. On a new connection, `resume`."""

    def __init__(self, connection: RedisConnection, private: bool = False) -> None:
        self._connection = connection
        self._private = private
        self._position = 0
        self._last_event = b""
        self._epoch = 0

    async def read_rows(self, keep: Callable[[Row], Kept | None]) -> list[Kept]:
        """Returns what `keep` makes of every row, as of one commit, in the order of `Table`."""
        try:
            return await self.read_encoded(lambda table, _, row: keep(_DECODERS[table].decode(row)))
        except msgspec.DecodeError:
            await store_format.require_current(self._connection)  # A migration may have begun.
            raise

    async def read_encoded(self, keep: Callable[[Table, str, bytes], Kept | None]) -> list[Kept]:
        def note(changes: Iterable[EncodedChange]) -> None:
            for table, key, value in changes:
                tables[table][key] = None if value is None else keep(table, key, value)

        newest = await self._connection.call("XREVRANGE", redis_keys.EVENTS, "+", "-", "COUNT", 1)
        for entry_id, (_, self._last_event) in newest:
            self._position = position_keys.event_number(entry_id)
        await store_format.require_current(self._connection)
        wanted = Table if self._private else FOLLOWED
        tables: dict[Table, dict[str, Kept | None]] = {table: {} for table in wanted}
        async for rows in _scan_encoded(self._connection, tables):
            note(rows)
            # The scan sees some rows earlier than others. Replay what it overlaps.
            for event in await self.events_so_far():
                note(event.changes)
        return [row for rows in tables.values() for row in rows.values() if row is not None]

    async def resume(self, connection: RedisConnection) -> bool:
        """Returns whether this Redis has the last event that was read, so that reading goes on."""
        self._connection = connection
        last = f"0-{self._position}"
        found = await connection.call("XRANGE", redis_keys.EVENTS, last, last)
        return bool(found) and found[0][1][1] == self._last_event

    async def next_events(self, milliseconds: int) -> list[LogEvent]:
        """Returns new events as soon as there are any, or an empty list after that time."""
        return [
            LogEvent(each.epoch, [decode_change(*change) for change in each.changes], each.answered)
            for each in await self._read("BLOCK", milliseconds)
        ]

    async def events_so_far(self) -> list[LoggedEvent]:
        events, start = [], (self._position, self._last_event)
        try:
            while True:
                events += (more := await self._read())
                if len(more) < _EVENTS_AT_ONCE:
                    return events
        except BaseException:
            self._position, self._last_event = start
            raise

    async def _read(self, *options: str | int) -> list[LoggedEvent]:
        """The reader moves on only once nothing can fail, so that it can resume."""
        reply = await self._connection.call(
            *("XREAD", "COUNT", _EVENTS_AT_ONCE, *options),
            *("STREAMS", redis_keys.EVENTS, f"0-{self._position}"),
        )
        events: list[LoggedEvent] = []
        data = self._last_event
        for entry_id, (_, data) in reply[0][1] if reply else ():
            if position_keys.event_number(entry_id) != self._position + len(events) + 1:
                raise FellBehind("fell behind the event log")
            logged = _EVENT_DECODER.decode(data)
            if logged.epoch != self._epoch:  # A new server may be of a later release.
                await store_format.require_current(self._connection)
                self._epoch = logged.epoch
            if self._private:
                if logged.private is None:
                    raise FellBehind("the serving pbs_server logs only some of its changes")
                for place, change in logged.private:
                    logged.changes.insert(place, change)
            events.append(logged)
        self._position, self._last_event = self._position + len(events), data
        return events
