"""Sends requests to the server, and retries them. The request's id makes a repeat harmless."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf
from typing import Any

from torsion.bus import redis_keys
from torsion.bus.channels.daemon import DaemonChannel
from torsion.bus.connection import RedisUnavailable
from torsion.model.job.spec import Identity
from torsion.protocol.client.replies import Reply, Result
from torsion.protocol.client.requests import Body, Request
from torsion.runtime.logs import Log
from torsion.runtime.settings import Settings

RETRY_SECONDS = 30.0
_RETRY_SECONDS = 0.05
_RESEND_SECONDS = 1.0
_REPLICATED_RESEND_SECONDS = 0.4  # A standby may be serving by then.


class Unreachable(Exception):
    """No answer came in time. The message names the daemon that is missing."""

    def __init__(self, cause: str, maybe_done: bool) -> None:
        super().__init__(cause)
        self.maybe_done = maybe_done


async def _finish_even_if_cancelled(sending: Awaitable[bool]) -> bool:
    """Awaits the send to its end, so that a caller cannot pile up requests by hanging up."""
    task = asyncio.ensure_future(sending)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(RedisUnavailable):
            await task
        raise


class RequestChannel:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._name = secrets.token_hex(6)
        self._heads = ", ".join(settings.server_hosts)
        up, down = redis_keys.up(settings.host), redis_keys.to_client(settings.host, self._name)
        self._channel = DaemonChannel(settings, log, "host", up, down, Reply)
        self._resend_seconds = (
            _REPLICATED_RESEND_SECONDS if len(settings.server_hosts) > 1 else _RESEND_SECONDS
        )
        self._reconnected: asyncio.Future[Any] | None = None
        self._pending: dict[str, list[asyncio.Future[Result]]] = {}

    async def run(self) -> None:
        await self._channel.run(self._on_reply, self._on_connect)

    async def ask(
        self,
        request_id: str,
        caller: Identity,
        body: Body,
        patience: float = RETRY_SECONDS,
        on_delay: Callable[[str], Awaitable[None]] | None = None,
        token: str = "",
        doubt: float = inf,
    ) -> Result:
        """Returns the server's result, or raises Unreachable after `patience` seconds.

        After a second without a reply, `on_delay` is called once with the cause.
        Once the server may have got the request, it is repeated for `doubt` seconds at most.
        """
        # With the uid in it, one user cannot collect another's reply by guessing an id.
        request = Request(f"{caller.uid}:{request_id}", self._name, caller, body, token)
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Result] = loop.create_future()
        waiters = self._pending.setdefault(request.id, [])
        waiters.append(answer)
        started, maybe_done = loop.time(), False
        try:
            while True:
                heard, cause = await self._send(request)
                waited = loop.time() - started
                if heard:
                    patience = min(patience, waited + doubt)
                maybe_done |= heard
                pause = _RETRY_SECONDS + waited / 50
                if heard:
                    pause = max(self._resend_seconds, waited / 4)
                await asyncio.wait(
                    [answer, self._next_connection()],
                    timeout=pause,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if answer.done():
                    return answer.result()
                waited = loop.time() - started
                if waited >= patience:
                    raise Unreachable(cause, maybe_done)
                if on_delay and waited >= _RESEND_SECONDS:
                    await on_delay(cause)
                    on_delay = None
        finally:
            waiters.remove(answer)
            if not waiters:
                del self._pending[request.id]

    async def _send(self, request: Request) -> tuple[bool, str]:
        """Returns whether the server may have got it, and the error to give if no reply comes."""
        if cause := self._channel.outage:
            return False, cause
        try:
            if await _finish_even_if_cancelled(self._channel.send(request)):
                return True, f"pbs_server on {self._heads} does not answer"
        except RedisUnavailable as error:
            return True, str(error)
        return False, f"pbs_server is not running on {self._heads}"

    def _next_connection(self) -> "asyncio.Future[Any]":
        """A new connection may lead to another server, so every request is repeated on it."""
        self._reconnected = self._reconnected or asyncio.get_running_loop().create_future()
        return self._reconnected

    def _on_connect(self) -> None:
        self._next_connection().set_result(None)
        self._reconnected = None

    def _on_reply(self, reply: Reply) -> None:
        for answer in self._pending.get(reply.id, ()):
            if not answer.done():
                answer.set_result(reply.result)
