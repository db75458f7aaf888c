"""The server's main loop, which handles the messages that arrive and submits the changes."""

import asyncio
import time
from collections.abc import Callable
from itertools import islice
from typing import NoReturn

from torsion.bus.channels.server import ServerChannels
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.store.history import HistoryStore
from torsion.bus.store.pack_store import PackStore
from torsion.bus.store.store import Store
from torsion.model.cluster.tokens import digest_of
from torsion.protocol.client.requests import Body, Request
from torsion.protocol.envelopes import Incoming
from torsion.protocol.mom import RequestHeartbeat
from torsion.runtime.logs import Log
from torsion.runtime.tasks import first_to_end
from torsion.server import router
from torsion.server.clock import Clock
from torsion.server.committer import GroupCommitter
from torsion.server.core import guard, timers
from torsion.server.core.access import PrefetchedHistory
from torsion.server.core.earlier_rows import upgraded_jobs
from torsion.server.core.state import ServerState
from torsion.server.history_upkeep import HistoryUpkeep
from torsion.server.inbox import Inbox
from torsion.server.packer import Packer
from torsion.server.queries.query_loop import CaughtUpConnection, QueryLoop
from torsion.server.routes import ROUTES

_TICK_SECONDS = 0.5
_WITNESSES = 2
_SLICE_SECONDS = 0.003  # how long messages are handled before Redis's replies are read


class MainLoop:
    def __init__(
        self,
        state: ServerState,
        store: Store,
        connection: RedisConnection,
        channels: ServerChannels,
        log: Log,
        on_outbox: Callable[[], None],
    ) -> None:
        self._state = state
        self._history = history = HistoryStore(connection)
        self._channels = channels
        self._clock = Clock(state)
        self._committer = committer = GroupCommitter(
            state, store, history, channels, log, on_outbox
        )
        packs = PackStore(connection, store, state.site.server_hosts)
        packer = Packer(state, packs, committer, log)
        self._upkeep = HistoryUpkeep(state, store, history, committer, packer, log)
        caught_up = HistoryStore(CaughtUpConnection(connection, committer))
        self._queries = QueryLoop(state, caught_up, committer, self._upkeep, self._clock)
        self._inbox = Inbox()
        self._arrived = asyncio.Event()
        self._next_tick = 0.0
        self._witnessed_number = state.next_job_number

    async def run(self) -> None:
        """Serves until qterm."""
        await first_to_end(
            self._channels.listen(self._on_message),
            self._wake_for_timers(),
            self._work(),
            self._queries.run(),
            self._committer.run(),
        )

    def _on_message(self, incoming: Incoming, size: int) -> None:
        host, message = incoming
        user = ""
        if isinstance(message, Request):
            token = self._state.tokens.get(digest_of(message.token)) if message.token else None
            user = (token.holder if token else message.caller).user
            if (route := ROUTES[type(message.body)]).is_query:
                self._queries.add((host, user), incoming, size, route.paged(message.body))
                return
        self._inbox.add((host, user), incoming, size)
        self._arrived.set()

    async def _wake_for_timers(self) -> NoReturn:
        while True:
            self._arrived.set()
            self._queries.wake.set()
            await asyncio.sleep(_TICK_SECONDS)

    async def _work(self) -> None:
        while not self._state.terminating:
            await self._arrived.wait()
            self._arrived.clear()
            more_due = await self._handle_messages()
            await self._committer.submit()
            if more_due or self._inbox:
                self._arrived.set()
                await asyncio.sleep(0)
        await self._committer.flush()

    async def _handle_messages(self) -> bool:
        """Handles messages for one slice of time, then timers. Returns whether more is due."""
        state, inbox = self._state, self._inbox
        self._clock.advance()
        slice_ends = time.monotonic() + _SLICE_SECONDS
        while inbox and time.monotonic() < slice_ends:
            incoming = inbox.take()
            message = incoming.message
            try:
                if isinstance(message, Request) and router.needs_prefetch(state, message.body):
                    async with self._upkeep.lock:
                        router.handle(state, incoming, await self._prefetch(message.body))
                else:
                    router.handle(state, incoming)
            except RedisUnavailable:
                raise
            except Exception:
                router.report_internal_error(state, incoming)
        more_due = False
        if state.seconds_since_load >= self._next_tick:
            self._tell_witnesses()
            guard.retry_due(state)
            more_due = guard.attempt_batch(state, "running timers", lambda: timers.tick(state))
            self._next_tick = state.seconds_since_load + (0 if more_due else _TICK_SECONDS * 0.9)
        return router.settle_dependencies(state) or more_due

    def _tell_witnesses(self) -> None:
        """Every order carries the last commit, but jobs that only wait cause no order."""
        state = self._state
        if state.next_job_number != self._witnessed_number:
            self._witnessed_number = state.next_job_number
            latest = reversed(state.soft_state.heard_steady)
            nodes = (node for node in latest if node not in state.site.server_hosts)
            for node in islice(nodes, _WITNESSES):
                state.order(node, RequestHeartbeat())

    async def _prefetch(self, body: Body) -> PrefetchedHistory:
        await self._committer.flush()  # a job may just have been archived, or its variables altered
        state, history = self._state, self._history
        jobs = await history.jobs(router.jobs_to_prefetch(state, body))
        jobs |= await history.jobs(router.parents_to_prefetch(state, body, jobs))
        environments = await history.environments(router.environments_to_prefetch(state, body))
        return PrefetchedHistory(upgraded_jobs(jobs), environments)
