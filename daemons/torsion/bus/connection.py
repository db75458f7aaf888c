"""Connections to Redis that never resend and never reconnect by themselves.

redis-py's client does both silently, which can run a write twice. Here a connection that fails
stays failed, and its owner decides what that means. redis-py connects and logs in. Replies then go
from the socket straight to hiredis, since a task that awaited each would double a message's cost.
"""

import asyncio
import gc
import itertools
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn, cast

from hiredis import Reader, pack_command
from redis.asyncio.connection import DefaultParser, SSLConnection
from redis.exceptions import AuthenticationError, InvalidResponse, RedisError

from torsion.runtime.settings import Credential, RedisSettings

Word = str | bytes | int | float
Command = Sequence[Word]
CONNECT_SECONDS = 3.0
REPLY_SECONDS = 10.0
PING_SECONDS = 8.0
# With three heads there is another to turn to, so a silent one is given up sooner.
_REPLICATED_REPLY_SECONDS = 5.0
_REPLICATED_PING_SECONDS = 2.0
# asyncio and redis-py leave a closed connection as a cycle of 300 KB in a few objects, and Python
# collects by the number of objects. Connections are closed in outages, and not in normal service.
_CLOSINGS_PER_COLLECTION = 8
_closings = itertools.count(1)
_CLOSED = "Connection closed by server."


class RedisUnavailable(Exception):
    """Redis is out of reach or refused a command. A write that was under way may have happened."""


def _unavailable(
    redis: RedisSettings, credential: Credential, error: BaseException
) -> RedisUnavailable:
    where = f"Redis at {redis.address}:{redis.port}"
    if isinstance(error, AuthenticationError):
        return RedisUnavailable(
            f"{where} rejects the credential {credential.user}; run site.yml again"
        )
    cause = error.__cause__ or error.__context__
    if isinstance(cause, ConnectionRefusedError):
        return RedisUnavailable(f"{where} is not running")
    return RedisUnavailable(f"{where} failed: {str(error) or 'it does not answer'}")


def parse_info(reply: bytes) -> dict[str, str]:
    return dict(line.split(":", 1) for line in reply.decode().splitlines() if ":" in line)


class _Login(SSLConnection):
    def hand_over(self, protocol: asyncio.Protocol) -> None:
        assert self._reader
        assert self._writer
        if self._reader.at_eof() or self._reader.exception():
            raise ConnectionResetError(_CLOSED)
        self._writer.transport.set_protocol(protocol)
        protocol.connection_made(self._writer.transport)


class _Link(asyncio.Protocol):
    """What both kinds of connection do: they log in, parse replies, and fail for good."""

    def __init__(self) -> None:
        self.unanswered_since: float | None = None  # on the monotonic clock
        self._failure: Exception | None = None
        self._reader = Reader(protocolError=InvalidResponse, replyError=DefaultParser.parse_error)

    @asynccontextmanager
    async def _connected(self, redis: RedisSettings, credential: Credential) -> AsyncIterator[None]:
        self._redis, self._credential = redis, credential
        login = _Login(
            host=redis.address,
            port=redis.port,
            username=credential.user,
            password=credential.password,
            protocol=2,
            driver_info=None,
            socket_timeout=None,
        )
        try:
            try:
                # Trust only the cluster's CA. redis-py's own context trusts the public ones too.
                login.ssl_context.context = ssl.create_default_context(cafile=redis.ca_file)
                async with asyncio.timeout(CONNECT_SECONDS):
                    await login.connect()  # type: ignore[no-untyped-call]
                login.hand_over(self)
            except (RedisError, OSError) as error:
                raise _unavailable(redis, credential, error) from error
            yield
        finally:
            self._fail(RedisUnavailable("the connection to Redis was closed"))
            await login.disconnect(nowait=True)
            if next(_closings) % _CLOSINGS_PER_COLLECTION == 0:
                gc.collect()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lose(exc or ConnectionResetError(_CLOSED))

    def data_received(self, data: bytes) -> None:
        if not self._failure:
            self._reader.feed(data)
            self._take_replies()

    def _take_replies(self) -> None:
        try:
            self._read()
        except RedisError as error:
            self._lose(error)
        except Exception as error:  # It is raised in the task that waits on this connection.
            self._fail(error)

    def _read(self) -> None:
        raise NotImplementedError

    def _lose(self, error: BaseException) -> None:
        self._fail(_unavailable(self._redis, self._credential, error))

    def _fail(self, failure: Exception) -> None:
        self._failure = self._failure or failure


class RedisConnection(_Link):
    """Sends commands. While a reply is awaited, further commands are gathered into one write."""

    def __init__(self) -> None:
        super().__init__()
        # For each call that is not fully answered: how many commands, and who waits for them.
        self._waiting: deque[tuple[int, asyncio.Future[list[Any]] | None]] = deque()
        self._replies: list[Any] = []  # These have arrived for the first of those calls.
        self._unsent: list[bytes] = []
        self._timer: asyncio.TimerHandle | None = None

    @staticmethod
    @asynccontextmanager
    async def open(
        redis: RedisSettings, credential: Credential
    ) -> AsyncIterator["RedisConnection"]:
        opened = RedisConnection()
        async with opened._connected(redis, credential):
            yield opened

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._loop = asyncio.get_running_loop()

    def send(self, commands: Sequence[Command]) -> "asyncio.Future[list[Any]]":
        """Queues the commands at once, so that they reach Redis in the order of the calls."""
        replies: asyncio.Future[list[Any]] = self._loop.create_future()
        if self._failure:
            replies.set_exception(self._failure)
        elif commands:
            self._queue(commands, replies)
        else:
            replies.set_result([])
        return replies

    def post(self, commands: Sequence[Command]) -> None:
        """Sends commands that may be lost. If the connection fails, the next call raises."""
        if commands and not self._failure:
            self._queue(commands, None)

    async def call(self, *command: Word) -> Any:
        return (await self.send([command]))[0]

    def _queue(self, commands: Sequence[Command], replies: "asyncio.Future[Any] | None") -> None:
        packed = b"".join([_packed(command) for command in commands])
        self._waiting.append((len(commands), replies))
        if self.unanswered_since is None:
            self.unanswered_since = time.monotonic()
            self._transport.write(packed)
            if not self._timer:
                self._watch()
        else:
            if not self._unsent:
                self._loop.call_soon(self._send_unsent)
            self._unsent.append(packed)

    def _send_unsent(self) -> None:
        packed, self._unsent = b"".join(self._unsent), []
        if not self._failure:
            self._transport.write(packed)

    def _watch(self) -> None:
        """One timer serves many calls, since setting one costs more than reading a reply."""
        self._timer = None
        if self.unanswered_since is not None:
            left = self.unanswered_since + _reply_seconds(self._redis) - time.monotonic()
            if left > 0:
                self._timer = self._loop.call_later(left, self._watch)
            else:
                self._lose(TimeoutError())

    def _read(self) -> None:
        while (reply := self._reader.gets()) is not False:
            if isinstance(reply, RedisError):
                raise reply
            self._replies.append(reply)
            count, future = self._waiting[0]
            if len(self._replies) == count:
                self._waiting.popleft()
                if future and not future.done():
                    future.set_result(self._replies)
                self._replies = []
                self.unanswered_since = time.monotonic() if self._waiting else None

    def _fail(self, failure: Exception) -> None:
        super()._fail(failure)
        for _, future in self._waiting:
            if future and not future.done():
                future.set_exception(failure)
        self._waiting.clear()
        if self._timer:
            self._timer.cancel()


class Subscription(_Link):
    """A connection that receives the messages of some pub/sub channels."""

    def __init__(self, channels: Sequence[str]) -> None:
        super().__init__()
        self._unconfirmed = len(channels)
        self._on_message: Callable[[str, bytes], None] | None = None
        self._changed = asyncio.Event()  # It has been confirmed, or it has failed.

    @staticmethod
    @asynccontextmanager
    async def open(
        redis: RedisSettings, credential: Credential, *channels: str
    ) -> AsyncIterator["Subscription"]:
        """A channel that ends in `*` is a pattern. Nothing sent after this returns is missed."""
        opened = Subscription(channels)
        async with opened._connected(redis, credential):
            for channel in channels:
                verb = "PSUBSCRIBE" if channel[-1] == "*" else "SUBSCRIBE"
                opened._transport.write(_packed((verb, channel)))
            if channels:
                await opened._wait(_reply_seconds(redis))
            if opened._unconfirmed:
                raise _unavailable(redis, credential, TimeoutError())
            opened._transport.pause_reading()  # Until anyone listens, Redis keeps the messages.
            yield opened

    async def listen(self, on_message: Callable[[str, bytes], None]) -> NoReturn:
        """Calls `on_message` with each message's channel and data.

        It pings Redis now and then, since a connection that was cut only falls silent.
        """
        pause = _REPLICATED_PING_SECONDS if self._redis.replicated else PING_SECONDS
        patience = _REPLICATED_REPLY_SECONDS if self._redis.replicated else PING_SECONDS
        self._on_message = on_message
        try:
            self._take_replies()
            while not self.unanswered_since or time.monotonic() - self.unanswered_since < patience:
                if not self._failure:
                    self.unanswered_since = self.unanswered_since or time.monotonic()
                    self._transport.resume_reading()
                    self._transport.write(_packed(("PING",)))
                await self._wait(pause)
        finally:
            self._on_message = None
        raise _unavailable(self._redis, self._credential, TimeoutError())

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        if self._failure:
            raise self._failure
        self._changed.clear()

    def _read(self) -> None:
        on_message = self._on_message
        while (on_message or self._unconfirmed) and (reply := self._reader.gets()) is not False:
            self.unanswered_since = None
            if isinstance(reply, RedisError):
                raise reply
            if reply[0] in (b"subscribe", b"psubscribe"):
                self._unconfirmed -= 1
                if not self._unconfirmed:
                    self._changed.set()
            elif on_message and reply[0] in (b"message", b"pmessage"):
                on_message(reply[-2].decode(errors="replace"), reply[-1])

    def _fail(self, failure: Exception) -> None:
        super()._fail(failure)
        self._changed.set()


def _reply_seconds(redis: RedisSettings) -> float:
    return _REPLICATED_REPLY_SECONDS if redis.replicated else REPLY_SECONDS


def _packed(command: Command) -> bytes:
    """Packs with hiredis, which is ten times as fast as redis-py's loop over the words."""
    packed: bytes = pack_command(tuple(command))  # type: ignore[arg-type]  # typed as one word
    return packed
