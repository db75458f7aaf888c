"""Answers queries, beside the main loop and without making it wait.

A query reads the server's own memory, which may be ahead of the store. Its reply then waits for the
commit of all that it may have seen, as the reply to a change does. So users see their own writes,
nobody sees a change that might yet be lost, and there is no second copy of the jobs.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, NoReturn

from torsion.bus.connection import Command, RedisConnection, RedisUnavailable
from torsion.bus.store.history import HistoryStore
from torsion.protocol.client.replies import Reply
from torsion.protocol.client.requests import Request
from torsion.protocol.envelopes import Incoming, ToClient
from torsion.server import router
from torsion.server.clock import Clock
from torsion.server.committer import GroupCommitter
from torsion.server.core.state import ServerState
from torsion.server.history_upkeep import HistoryUpkeep
from torsion.server.inbox import Inbox, Sender
from torsion.server.queries.answers import answer_query

_SHORT_AT_ONCE = 32
_PAUSE_BETWEEN_PAGES_SECONDS = 0.001  # This lets a change that came meanwhile reach the main loop.


class CaughtUpConnection(RedisConnection):
    """Waits for pending changes to be committed before each read, so that it misses none."""

    def __init__(self, connection: RedisConnection, committer: GroupCommitter) -> None:
        super().__init__()
        self._connection = connection
        self._committer = committer

    def send(self, commands: Sequence[Command]) -> "asyncio.Future[list[Any]]":
        if not commands:
            return self._connection.send(commands)
        return asyncio.ensure_future(self._send_after_commit(commands))

    async def _send_after_commit(self, commands: Sequence[Command]) -> list[Any]:
        await self._committer.flush()
        return await self._connection.send(commands)


class QueryLoop:
    """The state may change whenever a query awaits, but no job then enters the history."""

    def __init__(
        self,
        state: ServerState,
        history: HistoryStore,
        committer: GroupCommitter,
        upkeep: HistoryUpkeep,
        clock: Clock,
    ) -> None:
        self.wake = asyncio.Event()
        self._state = state
        self._history = history
        self._committer = committer
        self._upkeep = upkeep
        self._clock = clock
        self._short = Inbox()
        self._pages = Inbox()  # kept apart, so that a short query waits for one page at most

    def add(self, sender: Sender, incoming: Incoming, size: int, paged: bool) -> None:
        (self._pages if paged else self._short).add(sender, incoming, size)
        self.wake.set()

    async def run(self) -> NoReturn:
        while True:
            await self.wake.wait()
            self.wake.clear()
            more_due = await self._upkeep.do_what_is_due()
            await self._answer_short_queries()
            if self._pages:
                await self._committer.flush()  # A page would hold up the replies to this commit.
                await self._answer(self._pages.take())
            if more_due or self._short or self._pages:
                self.wake.set()
                await asyncio.sleep(_PAUSE_BETWEEN_PAGES_SECONDS if self._pages else 0)

    async def _answer_short_queries(self) -> None:
        """Those that read Redis wait for it together. Other work gets a turn after each begins."""
        if len(self._short) == 1:
            await self._answer(self._short.take())
            return
        answers = []
        try:
            for _ in range(min(len(self._short), _SHORT_AT_ONCE)):
                answers.append(asyncio.create_task(self._answer(self._short.take())))
                await asyncio.sleep(0)
            await asyncio.gather(*answers)
        finally:
            for each in answers:
                each.cancel()

    async def _answer(self, incoming: Incoming) -> None:
        state, (host, request) = self._state, incoming
        assert isinstance(request, Request)
        self._clock.advance()
        try:
            result = await answer_query(state, self._history, host, request)
        except RedisUnavailable:
            raise
        except Exception:
            router.report_internal_error(state, incoming)
        else:
            state.send(ToClient(host, request.client, Reply(request.id, result)))
        await self._committer.submit()
