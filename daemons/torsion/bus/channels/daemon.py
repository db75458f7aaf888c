"""A daemon's two-way line to the server, which mends itself. Messages may be lost."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NoReturn, TypeVar

import msgspec

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable, Subscription
from torsion.bus.failover import discovery
from torsion.model.record import Message
from torsion.protocol.mom import Order
from torsion.protocol.scheduler import SchedulerQuery
from torsion.runtime.logs import Log
from torsion.runtime.settings import Settings
from torsion.runtime.tasks import first_to_end

Incoming = TypeVar("Incoming")


class Backoff:
    """Paces attempts to reach Redis, and logs an outage once."""

    def __init__(self, log: Log | None) -> None:
        self._log = log
        self._delay = 0.0
        self.trouble = ""

    def succeeded(self) -> None:
        if self.trouble and self._log:
            self._log.system("connected to Redis")
        self._delay, self.trouble = 0.0, ""

    def note(self, trouble: str) -> None:
        if trouble != self.trouble and self._log:
            self._log.error(f"{trouble}; retrying")
        self.trouble = trouble

    async def failed(self, error: RedisUnavailable) -> None:
        self.note(str(error))
        self._delay = min(1.0, self._delay * 2 + 0.02)
        await asyncio.sleep(self._delay)


class DaemonChannel(Generic[Incoming]):
    def __init__(
        self, settings: Settings, log: Log, role: str, up: str, down: str, incoming: type[Incoming]
    ) -> None:
        self._redis = settings.redis
        self._credential = settings.credential(role)
        self._log = log
        self._up = up
        self._down = down
        self._decoder = msgspec.msgpack.Decoder(incoming)
        self._reconnection = Backoff(log)
        self._link: RedisConnection | None = None
        self._broken: asyncio.Future[NoReturn] | None = None
        self._posts: set[asyncio.Task[None]] = set()

    @property
    def trouble(self) -> str:
        """Why the line is down; empty while it is up."""
        return "" if self._link else self._reconnection.trouble or "Redis is not yet connected"

    async def run(
        self, on_message: Callable[[Incoming], None], on_connect: Callable[[], None] = lambda: None
    ) -> NoReturn:
        while True:
            redis = await discovery.find(
                self._redis, self._credential, discovery.has_a_server, self._reconnection.note
            )
            try:
                async with (
                    Subscription.open(redis, self._credential, self._down) as subscription,
                    RedisConnection.open(redis, self._credential) as self._link,
                ):
                    self._reconnection.succeeded()
                    self._broken = asyncio.get_running_loop().create_future()
                    on_connect()
                    await first_to_end(self._listen(subscription, on_message), self._broken)
            except RedisUnavailable as error:
                self._link = None
                await self._reconnection.failed(error)

    async def send(self, message: Message) -> bool:
        """Whether a server was listening. Raises BusDown."""
        link, broken = self._link, self._broken
        if link is None:
            raise RedisUnavailable(self.trouble)

        def hang_up(error: RedisUnavailable) -> None:
            if broken and not broken.done():
                broken.set_exception(error)

        try:
            heard = bool(await link.call("PUBLISH", self._up, msgspec.msgpack.encode(message)))
        except RedisUnavailable as error:
            hang_up(error)
            raise
        if not heard and self._redis.replicated:
            hang_up(RedisUnavailable("pbs_server has stopped serving, and a standby is about to"))
        return heard

    def post(self, message: Message) -> None:
        """Sends in the background and in order, for messages that are repeated anyway."""

        async def send_or_lose() -> None:
            with suppress(RedisUnavailable):
                await self.send(message)

        task = asyncio.create_task(send_or_lose())
        self._posts.add(task)
        task.add_done_callback(self._posts.discard)

    async def _listen(
        self, subscription: Subscription, on_message: Callable[[Incoming], None]
    ) -> NoReturn:
        def hear(_: str, data: bytes) -> None:
            try:
                message = self._decoder.decode(data)
            except msgspec.DecodeError as error:
                self._log.error(f"ignored a message that this version cannot read: {error}")
            else:
                on_message(message)

        await subscription.listen(hear)


def mom_channel(settings: Settings, log: Log) -> DaemonChannel[Order]:
    host = settings.host
    return DaemonChannel(settings, log, "host", redis_keys.up(host), redis_keys.to_mom(host), Order)


def scheduler_channel(settings: Settings, log: Log) -> DaemonChannel[SchedulerQuery]:
    return DaemonChannel(
        settings,
        log,
        "scheduler",
        redis_keys.FROM_SCHEDULER,
        redis_keys.TO_SCHEDULER,
        SchedulerQuery,
    )
