"""Connections to Redis that never resend and never reconnect by themselves.

redis-py's client does both silently, which can run a write twice. Here a connection that fails
stays failed, and its owner decides what that means.
"""

import asyncio
import gc
import itertools
import ssl
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn

from hiredis import pack_command
from redis.asyncio.connection import SSLConnection
from redis.exceptions import AuthenticationError, RedisError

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


@asynccontextmanager
async def _connected(redis: RedisSettings, credential: Credential) -> AsyncIterator[SSLConnection]:
    connection = SSLConnection(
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
            connection.ssl_context.context = ssl.create_default_context(cafile=redis.ca_file)
            async with asyncio.timeout(CONNECT_SECONDS):
                await connection.connect()  # type: ignore[no-untyped-call]
        except (RedisError, OSError) as error:
            raise _unavailable(redis, credential, error) from error
        yield connection
    finally:
        await connection.disconnect(nowait=True)
        if next(_closings) % _CLOSINGS_PER_COLLECTION == 0:
            gc.collect()


class RedisConnection:
    """Sends commands. Those that many asyncio tasks send at once share one round trip."""

    def __init__(self) -> None:
        self.unanswered_since: float | None = None  # on the monotonic clock
        self._waiting: list[tuple[Sequence[Command], asyncio.Future[list[Any]]]] = []
        self._wake = asyncio.Event()
        self._failure: RedisUnavailable | None = None

    @staticmethod
    @asynccontextmanager
    async def open(
        redis: RedisSettings, credential: Credential
    ) -> AsyncIterator["RedisConnection"]:
        async with _connected(redis, credential) as connection:
            opened = RedisConnection()
            exchange = asyncio.create_task(opened._exchange(connection, redis, credential))
            try:
                yield opened
            finally:
                exchange.cancel()
                opened._fail(RedisUnavailable("the connection to Redis was closed"))

    def send(self, commands: Sequence[Command]) -> "asyncio.Future[list[Any]]":
        """Queues the commands at once, so that they reach Redis in the order of the calls."""
        replies: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()
        if self._failure:
            replies.set_exception(self._failure)
        elif commands:
            self._waiting.append((commands, replies))
            self._wake.set()
        else:
            replies.set_result([])
        return replies

    def post(self, commands: Sequence[Command]) -> None:
        """Sends commands that may be lost. If the connection fails, the next call raises."""
        if commands and not self._failure:
            self.send(commands).cancel()

    async def call(self, *command: Word) -> Any:
        return (await self.send([command]))[0]

    async def _exchange(
        self, connection: SSLConnection, redis: RedisSettings, credential: Credential
    ) -> None:
        timeout = _reply_seconds(redis)
        try:
            while True:
                await self._wake.wait()
                self._wake.clear()
                batch = self._waiting[:]
                packed = b"".join(_packed(c) for commands, _ in batch for c in commands)
                self.unanswered_since = time.monotonic()
                async with asyncio.timeout(timeout):
                    await connection.send_packed_command(packed, check_health=False)
                    for commands, future in batch:
                        replies = [await connection.read_response() for _ in commands]
                        if not future.done():
                            future.set_result(replies)
                self.unanswered_since = None
                del self._waiting[: len(batch)]
        except (RedisError, OSError) as error:
            self._fail(_unavailable(redis, credential, error))

    def _fail(self, failure: RedisUnavailable) -> None:
        self._failure = self._failure or failure
        for _, future in self._waiting:
            if not future.done():
                future.set_exception(self._failure)
        self._waiting.clear()


class Subscription:
    """A connection that receives the messages of some pub/sub channels."""

    def __init__(
        self, connection: SSLConnection, redis: RedisSettings, credential: Credential
    ) -> None:
        self.unanswered_since: float | None = None  # on the monotonic clock
        self._connection = connection
        self._redis = redis
        self._credential = credential

    @staticmethod
    @asynccontextmanager
    async def open(
        redis: RedisSettings, credential: Credential, *channels: str
    ) -> AsyncIterator["Subscription"]:
        """A channel that ends in `*` is a pattern. Nothing sent after this returns is missed."""
        async with _connected(redis, credential) as connection:
            try:
                async with asyncio.timeout(_reply_seconds(redis)):
                    for channel in channels:
                        verb = "PSUBSCRIBE" if channel[-1] == "*" else "SUBSCRIBE"
                        await connection.send_command(verb, channel)
                        await connection.read_response()
            except (RedisError, OSError) as error:
                raise _unavailable(redis, credential, error) from error
            yield Subscription(connection, redis, credential)

    async def listen(self, on_message: Callable[[str, bytes], None]) -> NoReturn:
        """Calls `on_message` with each message's channel and data.

        It pings Redis now and then, since a connection that was cut only falls silent.
        """
        pause = _REPLICATED_PING_SECONDS if self._redis.replicated else PING_SECONDS
        patience = _REPLICATED_REPLY_SECONDS if self._redis.replicated else PING_SECONDS
        while not self.unanswered_since or time.monotonic() - self.unanswered_since < patience:
            self.unanswered_since = self.unanswered_since or time.monotonic()
            # One timer serves many messages, since setting one costs more than reading a message.
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    reply = await self._read("PING")
                    self.unanswered_since = None
                    while True:
                        if reply[0] in (b"message", b"pmessage"):
                            on_message(reply[-2].decode(errors="replace"), reply[-1])
                        reply = await self._read()
        raise _unavailable(self._redis, self._credential, TimeoutError())

    async def _read(self, *command: str) -> Any:
        try:
            if command:
                await self._connection.send_command(*command)
            return await self._connection.read_response(disconnect_on_error=False)
        except (RedisError, OSError) as error:
            raise _unavailable(self._redis, self._credential, error) from error


def _reply_seconds(redis: RedisSettings) -> float:
    return _REPLICATED_REPLY_SECONDS if redis.replicated else REPLY_SECONDS


def _packed(command: Command) -> bytes:
    """Packs with hiredis, which is ten times as fast as redis-py's loop over the words."""
    packed: bytes = pack_command(tuple(command))  # type: ignore[arg-type]  # typed as one word
    return packed
