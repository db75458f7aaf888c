"""A standby server's copy of the state, which follows the event log so that a takeover is quick."""

import random
from collections import deque
from collections.abc import Iterable

from torsion.bus.connection import RedisConnection
from torsion.bus.store import event_log
from torsion.bus.store.commit_commands import EncodedChange
from torsion.bus.store.event_log import EventLogReader, FellBehind, decode_change
from torsion.bus.store.store_format import AwaitingMigration
from torsion.runtime.logs import Log
from torsion.server.core import timers
from torsion.server.core.state import ServerIdentity, ServerState

_ROWS_AT_ONCE = 2000
# Only the serving server's timers drop stale entries from the indexes. So a standby loads afresh
# after this many changes for each row, which keeps its memory flat at a small cost for each change.
_CHANGES_PER_ROW = 10
_LEAST_CHANGES = 50_000


class Standby:
    def __init__(self, site: ServerIdentity, log: Log) -> None:
        self.loading = False
        self._site = site
        self._log = log
        self._state: ServerState | None = None
        self._reader: EventLogReader | None = None
        self._connection: RedisConnection | None = None
        self._changes_left = 0.0

    @property
    def next_job_number(self) -> int:
        return self._state.next_job_number if self._state else 0

    async def follow(self, connection: RedisConnection) -> None:
        """Brings the copy up to date, and loads it first if there is none."""
        if await self._catch_up(connection) and self._changes_left > 0:
            return
        self._state = self._reader = None
        if await event_log.has_private_rows(connection):
            self.loading = True
            try:
                await self._load(connection)
            except (AwaitingMigration, FellBehind):
                pass  # The state is then loaded under the lease.
            finally:
                self.loading = False

    async def take(self, connection: RedisConnection) -> ServerState | None:
        """Hands over the state, if there is a copy. Call it while holding the lease."""
        state = self._state if await self._catch_up(connection) else None
        self._state = self._reader = None
        return state

    async def _catch_up(self, connection: RedisConnection) -> bool:
        state, reader = self._state, self._reader
        if not (state and reader):
            return False
        if connection is not self._connection and not await reader.resume(connection):
            return False
        self._connection = connection
        try:
            events = await reader.events_so_far()
        except (AwaitingMigration, FellBehind):
            return False
        for event in events:
            _apply(state, event.changes)
            self._changes_left -= len(event.changes)
        return True

    async def _load(self, connection: RedisConnection) -> None:
        reader, state = EventLogReader(connection, private=True), ServerState(self._site)
        rows: deque[EncodedChange] = deque(await reader.read_encoded(lambda *row: row))
        # The factor differs between the standbys, so that they do not load at the same time.
        changes, factor = max(_LEAST_CHANGES, _CHANGES_PER_ROW * len(rows)), random.uniform(1, 2)
        while rows:
            _apply(state, [rows.popleft() for _ in range(min(len(rows), _ROWS_AT_ONCE))])
            for event in await reader.events_so_far():  # before the log is trimmed
                rows += event.changes
        self._state, self._reader, self._connection = state, reader, connection
        self._changes_left = (changes + state.jobs.packs.job_count) * factor
        self._log.system(f"following the store: {len(state.jobs)} jobs, {len(state.nodes)} nodes")


def _apply(state: ServerState, changes: Iterable[EncodedChange]) -> None:
    for change in changes:
        timers.load_row(state, decode_change(*change))
