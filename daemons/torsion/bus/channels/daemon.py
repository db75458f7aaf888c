"""A daemon's two-way channel to the server. It reconnects by itself, and may lose messages."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, NoReturn, TypeVar

import msgspec

from torsion.bus import redis_keys
from torsion.bus.channels import DECODE_ERRORS
from torsion.bus.channels.node_memory import NodeMemory
from torsion.bus.channels.roll_call import ROLL_CALL
from torsion.bus.connection import RedisConnection, RedisUnavailable, Subscription
from torsion.bus.failover import discovery
from torsion.bus.reconnect import Reconnector
from torsion.model.record import Message
from torsion.protocol.capabilities import missing_capability
from torsion.protocol.mom import Heartbeat, Order, UnreadableOrder
from torsion.protocol.scheduler import SchedulerQuery
from torsion.runtime.logs import Log
from torsion.runtime.settings import RedisSettings, Settings
from torsion.runtime.tasks import first_to_end

Incoming = TypeVar("Incoming")


class DaemonChannel(Generic[Incoming]):
    """Publishes on the channel `up`, and decodes what arrives on the channel `down`."""

    def __init__(
        self, settings: Settings, log: Log, role: str, up: str, down: str, incoming: type[Incoming]
    ) -> None:
        self._replicated = settings.redis.replicated
        self._credential = settings.credential(role)
        self._log = log
        self._up = up
        self._down = down
        self._decoder = msgspec.msgpack.Decoder(incoming)
        self._reconnector = Reconnector(
            settings.redis, self._credential, log, discovery.has_a_server, settings.server_hosts
        )
        self._connection: RedisConnection | None = None
        self._broken: asyncio.Future[NoReturn] | None = None
        self._background_sends: set[asyncio.Task[None]] = set()

    @property
    def outage(self) -> str:
        """Says why the channel is down. It is empty while the channel is up."""
        if self._connection:
            return ""
        return self._reconnector.last_error or "Redis is not yet connected"

    async def run(
        self, on_message: Callable[[Incoming], None], on_connect: Callable[[], None] = lambda: None
    ) -> None:
        """Receives messages until it is cancelled."""

        def receive(_channel: str, data: bytes) -> None:
            try:
                message = self._decoder.decode(data)
            except DECODE_ERRORS as error:
                self._on_unreadable(data, error)
            else:
                on_message(message)

        async def listen(redis: RedisSettings) -> None:
            try:
                async with (
                    Subscription.open(redis, self._credential, self._down) as subscription,
                    RedisConnection.open(redis, self._credential) as self._connection,
                ):
                    self._reconnector.connected(subscription, self._connection)
                    self._broken = asyncio.get_running_loop().create_future()
                    on_connect()
                    await first_to_end(subscription.listen(receive), self._broken)
            finally:
                self._connection = None

        await self._reconnector.run(listen)

    async def send(self, message: Message) -> bool:
        """Returns whether a server was listening. Raises RedisUnavailable."""
        connection, broken = self._connection, self._broken
        if connection is None:
            raise RedisUnavailable(self.outage)

        def reconnect(error: RedisUnavailable) -> None:
            if broken and not broken.done():
                broken.set_exception(error)

        try:
            listeners = await connection.call("PUBLISH", self._up, msgspec.msgpack.encode(message))
        except RedisUnavailable as error:
            reconnect(error)
            raise
        if not listeners and self._replicated:
            reconnect(RedisUnavailable("pbs_server has stopped serving, and a standby is about to"))
        return bool(listeners)

    def post(self, message: Message) -> None:
        """Sends in the background and in order. It is for messages that are repeated if lost."""

        async def send_or_lose() -> None:
            with suppress(RedisUnavailable):
                await self.send(message)

        task = asyncio.create_task(send_or_lose())
        self._background_sends.add(task)
        task.add_done_callback(self._background_sends.discard)

    def _on_unreadable(self, data: bytes, error: Exception) -> None:
        self._log.error(f"ignored a message that this version cannot read: {error}")


class _OrderHeader(msgspec.Struct):
    """The part of an Order that can be read whatever its instruction is."""

    capabilities: tuple[str, ...] = ()


class _MomChannel(DaemonChannel[Order]):
    """Also answers a roll call, and adds what the node remembers of its orders to heartbeats."""

    def __init__(self, settings: Settings, log: Log) -> None:
        up, down = redis_keys.up(settings.host), redis_keys.to_mom(settings.host)
        super().__init__(settings, log, "host", up, down, Order)
        self._memory = NodeMemory(Path(settings.home, "mom_priv").absolute(), settings.host)

    async def run(
        self, on_message: Callable[[Order], None], on_connect: Callable[[], None] = lambda: None
    ) -> None:
        def receive(order: Order) -> None:
            if order.epoch == ROLL_CALL.epoch:
                on_connect()  # It sends a heartbeat.
            else:
                self._memory.note(order)
                on_message(order)

        await super().run(receive, on_connect)

    async def send(self, message: Message) -> bool:
        if isinstance(message, Heartbeat):
            message = self._memory.add_to(message)
        return await super().send(message)

    def _on_unreadable(self, data: bytes, error: Exception) -> None:
        """Also reports it to the server, whose log is where an operator looks first."""
        super()._on_unreadable(data, error)
        report = UnreadableOrder(str(error))
        with suppress(*DECODE_ERRORS):
            header = msgspec.msgpack.decode(data, type=_OrderHeader)
            if not missing_capability(report, header.capabilities):
                self.post(report)


def mom_channel(settings: Settings, log: Log) -> DaemonChannel[Order]:
    return _MomChannel(settings, log)


def scheduler_channel(settings: Settings, log: Log) -> DaemonChannel[SchedulerQuery]:
    up, down = redis_keys.FROM_SCHEDULER, redis_keys.TO_SCHEDULER
    return DaemonChannel(settings, log, "scheduler", up, down, SchedulerQuery)
