"""Limits each user's threads and pending requests, so that a flood delays only its sender."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from torsion.commands.framework.call import Expected
from torsion.model.cluster.token_holders import TokenHolderCache
from torsion.model.errors import Code, Refused
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Body, Describe
from torsion.web.api.server_client import ServerClient

AT_ONCE = 8  # of Starlette's 40 threads
MOST_UNDER_WAY = 128
_UNVERIFIED = ""  # whoever has a secret that the server has not yet accepted


class UserLimits:
    def __init__(self) -> None:
        self._holders = TokenHolderCache()
        self._threads: dict[str, asyncio.Semaphore]
        self._threads = defaultdict(lambda: asyncio.Semaphore(AT_ONCE))
        self._under_way: Counter[str] = Counter()

    @asynccontextmanager
    async def admit(self, server: ServerClient) -> AsyncIterator[ServerClient]:
        """Waits until the user may have a thread, and yields the client with the user's name."""
        if not (user := self._holders.of(server.secret)):
            user = (await self.ask_unverified(server, Describe(), Description)).caller
            self._holders.note(server.secret, user)
        async with self._thread_slot(user):
            try:
                yield replace(server, user=user)
            except Refused as refusal:
                if refusal.code is Code.BAD_TOKEN:
                    self._holders.forget(server.secret)
                raise

    async def ask_unverified(
        self, server: ServerClient, body: Body, expected: type[Expected]
    ) -> Expected:
        async with self._thread_slot(_UNVERIFIED):
            return await run_in_threadpool(server.ask, body, expected)

    @asynccontextmanager
    async def _thread_slot(self, user: str) -> AsyncIterator[None]:
        if self._under_way[user] >= MOST_UNDER_WAY:
            whose = f"of {user}" if user else "with new tokens"
            fact = f"{MOST_UNDER_WAY} requests {whose} are under way, which is the limit"
            raise HTTPException(429, f"{fact}; send fewer at once")
        self._under_way[user] += 1
        try:
            async with self._threads[user]:
                yield
        finally:
            self._under_way[user] -= 1
