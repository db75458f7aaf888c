"""The server's end of every channel: it decodes what arrives, and publishes what is sent."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import NoReturn

import msgspec

from torsion.bus import redis_keys
from torsion.bus.channels import DECODE_ERRORS
from torsion.bus.connection import Command, RedisConnection, RedisUnavailable, Subscription
from torsion.bus.store.store import Store
from torsion.model.errors import Code
from torsion.protocol.capabilities import OWN_CAPABILITIES
from torsion.protocol.client.replies import Refusal, Reply
from torsion.protocol.client.requests import Request
from torsion.protocol.envelopes import Incoming, ToClient, ToMom, ToScheduler
from torsion.protocol.mom import Heartbeat, Order, Report, UnreadableOrder
from torsion.protocol.scheduler import SchedulerMessage
from torsion.runtime.logs import Log
from torsion.runtime.settings import Credential, RedisSettings

_LONGEST_ERROR = 500

_encode = msgspec.msgpack.Encoder().encode
_from_host = msgspec.msgpack.Decoder(Request | Report).decode
_from_scheduler = msgspec.msgpack.Decoder(SchedulerMessage).decode


class _ReturnAddress(msgspec.Struct):
    id: str
    client: str


class ServerChannels:
    def __init__(
        self, connection: RedisConnection, subscription: Subscription, store: Store, log: Log
    ) -> None:
        self._connection = connection
        self._subscription = subscription
        self._store = store
        self._log = log
        self._serial = 0
        self._checked_marks: dict[str, bytes] = {}  # by host, the last that the store did not lack

    @staticmethod
    @asynccontextmanager
    async def open(
        redis: RedisSettings,
        credential: Credential,
        connection: RedisConnection,
        store: Store,
        log: Log,
    ) -> AsyncIterator["ServerChannels"]:
        channels = redis_keys.up("*"), redis_keys.FROM_SCHEDULER
        async with Subscription.open(redis, credential, *channels) as subscription:
            yield ServerChannels(connection, subscription, store, log)

    async def listen(self, on_message: Callable[[Incoming, int], None]) -> NoReturn:
        """Calls `on_message` with each message and its size in bytes."""

        def receive(channel: str, data: bytes) -> None:
            host = channel.removeprefix(redis_keys.UP_PREFIX)
            try:
                if channel == redis_keys.FROM_SCHEDULER:
                    incoming = Incoming("", _from_scheduler(data))
                else:
                    incoming = Incoming(host, _from_host(data))
            except DECODE_ERRORS as error:
                self._log.error(f"cannot read a message on {channel}: {error}")
                self._refuse_unreadable(host, data, error)
                return
            message = incoming.message
            if isinstance(message, Heartbeat) and message.commit != self._checked_marks.get(host):
                if self._store.lacks(host, message.commit):
                    raise RedisUnavailable(f"{host} has seen a commit that the store lacks")
                self._checked_marks[host] = message.commit
            if isinstance(message, UnreadableOrder):
                self._log.error(
                    f"pbs_mom on {host} ignored an order that it cannot read: "
                    f"{message.error[:_LONGEST_ERROR]}; upgrade that node"
                )
            else:
                on_message(incoming, len(data))

        await self._subscription.listen(receive)

    async def send(self, envelopes: Iterable[ToClient | ToMom | ToScheduler]) -> None:
        orders: list[Command] = []
        others: list[Command] = []
        for envelope in envelopes:
            match envelope:
                case ToClient():
                    others.append(_reply(envelope))
                case ToMom(node, instruction):
                    self._serial += 1
                    store = self._store
                    order = Order(
                        store.epoch, self._serial, instruction, OWN_CAPABILITIES, store.mark
                    )
                    orders.append(("PUBLISH", redis_keys.to_mom(node), _encode(order)))
                case ToScheduler(query):
                    others.append(("PUBLISH", redis_keys.TO_SCHEDULER, _encode(query)))
        await self._store.publish(others, orders)

    def _refuse_unreadable(self, host: str, data: bytes, error: Exception) -> None:
        try:
            address = msgspec.msgpack.decode(data, type=_ReturnAddress)
        except DECODE_ERRORS:
            return
        refusal = Refusal(Code.INVALID_REQUEST, f"{error}; is the server an older version?")
        self._connection.post([_reply(ToClient(host, address.client, Reply(address.id, refusal)))])


def _reply(envelope: ToClient) -> Command:
    return "PUBLISH", redis_keys.to_client(envelope.host, envelope.client), _encode(envelope.reply)
