"""The server's main loop, which handles the messages that arrive and submits the changes."""

import asyncio
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import NoReturn

from torsion.bus.channels.server import ServerChannels
from torsion.bus.connection import RedisUnavailable
from torsion.bus.store.history import HistoryStore
from torsion.bus.store.store import Store
from torsion.model.cluster.tokens import digest_of
from torsion.model.errors import Code
from torsion.protocol.client.replies import Refusal, Reply
from torsion.protocol.client.requests import Request
from torsion.protocol.envelopes import Incoming, ToClient
from torsion.protocol.mom import RequestHeartbeat
from torsion.runtime.logs import Log
from torsion.runtime.tasks import first_to_end
from torsion.server import router
from torsion.server.committer import GroupCommitter
from torsion.server.core import guard, timers
from torsion.server.core.access import PrefetchedHistory
from torsion.server.core.earlier_rows import upgraded_job, upgraded_jobs
from torsion.server.core.jobs import retention
from torsion.server.core.state import ServerState
from torsion.server.inbox import Inbox, Sender
from torsion.server.memory import head_memory
from torsion.server.queries import answer_query
from torsion.server.routes import ROUTES

_TICK_SECONDS = 0.5
_TRIM_SECONDS = 2.0
_WITNESSES = 2
_FAILED_TRIM_SECONDS = 60.0
_SLICE_SECONDS = 0.003  # how long messages are handled before Redis's replies are read
_PURGED_AT_ONCE = 500


class MainLoop:
    def __init__(
        self,
        state: ServerState,
        store: Store,
        history: HistoryStore,
        channels: ServerChannels,
        log: Log,
        on_outbox: Callable[[], None],
    ) -> None:
        self._state = state
        self._store = store
        self._history = history
        self._channels = channels
        self._log = log
        self._committer = GroupCommitter(state, store, history, channels, log, on_outbox)
        self._inbox = Inbox()
        self._queries = Inbox()
        self._listings = Inbox()  # kept apart, so that a short query waits for one page at most
        self._arrived = asyncio.Event()
        self._loaded = time.monotonic()
        self._next_tick = self._next_trim = 0.0
        self._witnessed_number = state.next_job_number

    async def run(self) -> None:
        """Serves until qterm."""
        listening = self._channels.listen(self._on_message)
        await first_to_end(listening, self._wake_for_timers(), self._work(), self._committer.run())

    def _on_message(self, incoming: Incoming, size: int) -> None:
        message, inbox = incoming.message, self._inbox
        if isinstance(message, Request) and (route := ROUTES[type(message.body)]).is_query:
            inbox = self._listings if route.paged(message.body) else self._queries
        inbox.add(self._sender(incoming), incoming, size)
        self._arrived.set()

    def _sender(self, incoming: Incoming) -> Sender:
        host, message = incoming
        if not isinstance(message, Request):
            return host, ""
        token = self._state.tokens.get(digest_of(message.token)) if message.token else None
        return host, (token.holder if token else message.caller).user

    async def _wake_for_timers(self) -> NoReturn:
        while True:
            self._arrived.set()
            await asyncio.sleep(_TICK_SECONDS)

    async def _work(self) -> None:
        state = self._state
        while not state.terminating:
            await self._arrived.wait()
            self._arrived.clear()
            more_due = await self._handle_messages()
            await self._committer.submit()
            await self._answer_queries()
            if state.seconds_since_load >= self._next_trim:
                with suppress(OSError):  # the last figure will do
                    state.memory_bytes = head_memory()  # a container's limit may be changed
                await self._trim_history()
                more_due |= state.seconds_since_load >= self._next_trim
            if more_due or self._inbox or self._queries or self._listings:
                self._arrived.set()
                await asyncio.sleep(0)
        await self._committer.flush()

    async def _handle_messages(self) -> bool:
        """Handles messages for one slice of time, then timers. Returns whether more is due."""
        state = self._state
        began = time.monotonic()
        state.now, state.seconds_since_load = time.time(), began - self._loaded
        while self._inbox and time.monotonic() - began < _SLICE_SECONDS:
            incoming = self._inbox.take()
            try:
                router.handle(state, incoming, await self._prefetch(incoming))
            except RedisUnavailable:
                raise
            except Exception:
                for envelope in self._on_internal_error(incoming):
                    state.send(envelope)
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

    async def _prefetch(self, incoming: Incoming) -> PrefetchedHistory:
        if not isinstance(incoming.message, Request):
            return router.NOTHING_PREFETCHED
        state, body = self._state, incoming.message.body
        numbers = router.jobs_to_prefetch(state, body)
        digests = router.environments_to_prefetch(state, body)
        if not (numbers or digests or router.parents_to_prefetch(state, body, {})):
            return router.NOTHING_PREFETCHED
        await self._committer.flush()  # a job may just have been archived, or its variables altered
        jobs = await self._history.jobs(numbers)
        jobs |= await self._history.jobs(router.parents_to_prefetch(state, body, jobs))
        return PrefetchedHistory(upgraded_jobs(jobs), await self._history.environments(digests))

    async def _answer_queries(self) -> None:
        """Answers between commits, so that no reply shows a change that might yet be lost."""
        if not (self._queries or self._listings):
            return
        await self._committer.flush()
        slice_ends = time.monotonic() + _SLICE_SECONDS
        while self._queries:
            await self._answer(self._queries.take())
            if self._inbox or time.monotonic() > slice_ends:
                break
        if self._listings:
            await self._answer(self._listings.take())

    async def _answer(self, incoming: Incoming) -> None:
        host, request = incoming
        assert isinstance(request, Request)
        try:
            result = await answer_query(self._state, self._history, host, request)
            replies = [ToClient(host, request.client, Reply(request.id, result))]
        except RedisUnavailable:
            raise
        except Exception:
            replies = self._on_internal_error(incoming)
        await self._channels.send(replies)

    def _on_internal_error(self, incoming: Incoming) -> list[ToClient]:
        """A bug in one handler must not stop the server, or leave a client without a reply."""
        host, message = incoming
        self._log.error(f"{type(message).__name__} from {host}: {traceback.format_exc()}")
        if not isinstance(message, Request):
            return []
        refusal = Refusal(Code.INTERNAL, "nothing was changed; the server's log has the details")
        return [ToClient(host, message.client, Reply(message.id, refusal))]

    async def _trim_history(self) -> None:
        await self._committer.flush()  # a rerun may just have taken a job out of the history
        state, settings = self._state, self._state.settings
        oldest = state.now - settings.history_seconds
        budget = retention.history_budget(state) - state.index.kept_bytes
        try:
            if jobs := await self._history.overdue(oldest, budget, _PURGED_AT_ONCE):
                await self._store.purge(jobs)
            indexing = await self._history.index.fill(self._store.write, upgraded_job)
            pause = 0 if indexing or len(jobs) == _PURGED_AT_ONCE else _TRIM_SECONDS
        except RedisUnavailable:
            raise
        except Exception:
            self._log.error(f"the history could not be trimmed: {traceback.format_exc()}")
            pause = _FAILED_TRIM_SECONDS
        self._next_trim = state.seconds_since_load + pause
