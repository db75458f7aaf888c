"""Moves ended jobs to the history, trims it, and has a long queue packed.

The query loop does this between queries, which could otherwise miss a job that was on its way.
"""

import asyncio
import traceback
from contextlib import suppress

from torsion.bus.connection import RedisUnavailable
from torsion.bus.store.history import HistoryStore
from torsion.bus.store.store import Store
from torsion.runtime.logs import Log
from torsion.server.committer import GroupCommitter
from torsion.server.core import timers
from torsion.server.core.earlier_rows import upgraded_job
from torsion.server.core.jobs import retention
from torsion.server.core.state import ServerState
from torsion.server.memory import head_memory
from torsion.server.packer import Packer

_ARCHIVE_SECONDS = 0.45
_TRIM_SECONDS = 2.0
_FAILED_TRIM_SECONDS = 60.0
_PURGED_AT_ONCE = 500


class HistoryUpkeep:
    def __init__(
        self,
        state: ServerState,
        store: Store,
        history: HistoryStore,
        committer: GroupCommitter,
        packer: Packer,
        log: Log,
    ) -> None:
        # The main loop holds this while a change needs a job from the history, so that none moves.
        self.lock = asyncio.Lock()
        self._state = state
        self._store = store
        self._history = history
        self._committer = committer
        self._packer = packer
        self._log = log
        self._next_archive = self._next_trim = 0.0

    async def do_what_is_due(self) -> bool:
        """Returns whether more is due."""
        state = self._state
        if state.seconds_since_load >= self._next_archive:
            async with self.lock:
                pause = 0 if timers.archive(state) else _ARCHIVE_SECONDS
                await self._committer.submit()
            self._next_archive = state.seconds_since_load + pause
        if state.seconds_since_load >= self._next_trim:
            with suppress(OSError):  # the last figure will do
                state.memory_bytes = head_memory()  # a container's limit may be changed
            async with self.lock:
                pause = await self._trim()
            self._next_trim = state.seconds_since_load + pause
        if state.seconds_since_load >= self._packer.due_at:
            async with self.lock:
                await self._packer.step()
        due_at = min(self._next_archive, self._next_trim, self._packer.due_at)
        return state.seconds_since_load >= due_at

    async def _trim(self) -> float:
        """Returns the seconds until it is next due."""
        await self._committer.flush()  # a rerun may just have taken a job out of the history
        state = self._state
        oldest = state.now - state.settings.history_seconds
        budget = retention.history_budget(state) - state.index.kept_bytes
        try:
            if jobs := await self._history.overdue(oldest, budget, _PURGED_AT_ONCE):
                await self._store.purge(jobs)
            indexing = await self._history.index.fill(self._store.write, upgraded_job)
        except RedisUnavailable:
            raise
        except Exception:
            self._log.error(f"the history could not be trimmed: {traceback.format_exc()}")
            return _FAILED_TRIM_SECONDS
        return 0 if indexing or len(jobs) == _PURGED_AT_ONCE else _TRIM_SECONDS
