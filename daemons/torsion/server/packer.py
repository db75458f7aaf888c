"""Packs a long queue's waiting jobs in the background, a few pages at a time.

This moves traces and blobs, so it runs between queries, as the history's upkeep does.
"""

import asyncio
import traceback
from collections import deque

from torsion.bus.connection import RedisUnavailable
from torsion.bus.store.pack_store import PackStore
from torsion.model.job.job import Job
from torsion.protocol.store.packs import Contents
from torsion.runtime.logs import Log
from torsion.server.committer import GroupCommitter
from torsion.server.core import packing
from torsion.server.core.state import ServerState

_PAUSE_SECONDS = 0.45
_FAILED_PAUSE_SECONDS = 60.0
_PAGES_AT_ONCE = 2
_PAGES_SEEN_AT_ONCE = 50
_REMEMBERED_BLOBS = 20_000


class Packer:
    def __init__(
        self, state: ServerState, store: PackStore, committer: GroupCommitter, log: Log
    ) -> None:
        self.due_at = 0.0  # in seconds since the load
        self._state = state
        self._store = store
        self._committer = committer
        self._log = log
        self._allowed = False
        self._obstacle = ""
        self._pages = deque[int]()  # those that are left of the present round
        self._packed_blobs: dict[str, int] = {}  # by hash, the job whose pack took the blob

    async def step(self) -> None:
        try:
            pause = 0 if await self._work() else _PAUSE_SECONDS
        except RedisUnavailable:
            raise
        except Exception:
            self._log.error(f"waiting jobs could not be packed: {traceback.format_exc()}")
            pause = _FAILED_PAUSE_SECONDS
        self.due_at = self._state.seconds_since_load + pause
        await self._committer.submit()

    async def _work(self) -> bool:
        """Returns whether more is due."""
        state = self._state
        if not self._pages:
            if packing.has_routed_packs(state):
                self._pages.extend(state.jobs.packs.by_page)
            elif packing.is_long(state) and await self._may_pack():
                self._pages.extend(sorted(state.index.changed_pages))
        chosen = self._choose()
        if any(chosen.values()):
            await self._committer.flush()  # Their traces and blobs are then in the store.
        for page, jobs in chosen.items():
            contents = list(map(self._without_shared_blobs, await self._store.contents(jobs)))
            with state.atomic():
                packing.pack_page(state, page, contents)
            await asyncio.sleep(0)
        with state.atomic():
            more_receipts = self._allowed and packing.pack_old_receipts(state)
        return more_receipts or bool(self._pages)

    async def _may_pack(self) -> bool:
        if not self._allowed:
            obstacle = await self._store.allow_packs()
            if not obstacle:
                self._log.system("the queue is long, so its waiting jobs are packed")
            elif obstacle != self._obstacle:
                self._log.system(f"the queue is long, but its jobs are not packed: {obstacle}")
            self._allowed, self._obstacle = not obstacle, obstacle
        return self._allowed

    def _choose(self) -> dict[int, list[Job]]:
        """Takes the next pages that need work, each with the jobs that are to be packed."""
        chosen: dict[int, list[Job]] = {}
        for _ in range(min(len(self._pages), _PAGES_SEEN_AT_ONCE)):
            page = self._pages.popleft()
            jobs = packing.jobs_to_pack(self._state, page) if self._allowed else []
            if jobs or packing.needs_repacking(self._state, page):
                chosen[page] = jobs
            if len(chosen) == _PAGES_AT_ONCE:
                break
        return chosen

    def _without_shared_blobs(self, contents: Contents) -> Contents:
        """Leaves in the store a blob that has already gone into a pack with another job.

        Packing that job lowered its count of uses, so it only seems to be this job's own.
        """
        if len(self._packed_blobs) > _REMEMBERED_BLOBS:
            self._packed_blobs.clear()
        number = contents.job.number
        for digest in list(contents.blobs):
            if self._packed_blobs.setdefault(digest, number) != number:
                del contents.blobs[digest]
        return contents
