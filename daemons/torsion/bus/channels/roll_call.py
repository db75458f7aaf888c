"""Asks the nodes for the highest commit that each has seen, with no lease and no write."""

import asyncio
import time
from contextlib import suppress

import msgspec

from torsion.bus import redis_keys
from torsion.bus.channels import DECODE_ERRORS
from torsion.bus.connection import RedisConnection, Subscription
from torsion.bus.store.event_log import scan
from torsion.model.cluster.node import Node
from torsion.protocol.mom import Heartbeat, Order, Report, RequestHeartbeat
from torsion.protocol.store.tables import Table
from torsion.runtime.settings import Credential, RedisSettings
from torsion.runtime.tasks import first_to_end

ROLL_CALL = Order(0, 0, RequestHeartbeat())  # An earlier release's pbs_mom drops it as outdated.
_RECONNECTING_SECONDS = 1.5  # A node that is running has found Redis again by then.
_LONGEST_SECONDS = 3.0
_REPEAT_SECONDS = 0.5
_POLL_SECONDS = 0.02


async def call_the_roll(
    redis: RedisSettings, credential: Credential, connection: RedisConnection
) -> dict[str, bytes]:
    """Returns the mark of each node that answers."""
    marks: dict[str, bytes] = {}
    nodes = [
        change.row
        async for changes in scan(connection, [Table.NODES])
        for change in changes
        if isinstance(change.row, Node)
    ]
    began, order = time.monotonic(), msgspec.msgpack.encode(ROLL_CALL)
    decode = msgspec.msgpack.Decoder(Report).decode

    def receive(channel: str, data: bytes) -> None:
        with suppress(*DECODE_ERRORS):
            if isinstance(report := decode(data), Heartbeat):
                marks[channel.removeprefix(redis_keys.UP_PREFIX)] = report.commit

    def awaited() -> list[Node]:
        waited = time.monotonic() - began
        return [
            node
            for node in nodes
            if node.name not in marks
            and waited < (_RECONNECTING_SECONDS if node.down else _LONGEST_SECONDS)
        ]

    async def ask() -> None:
        asked_at = began - _REPEAT_SECONDS
        while silent := awaited():
            if time.monotonic() - asked_at >= _REPEAT_SECONDS:
                asked_at = time.monotonic()
                await connection.send(
                    [("PUBLISH", redis_keys.to_mom(node.name), order) for node in silent]
                )
            await asyncio.sleep(_POLL_SECONDS)

    # With three heads, nodes connect only to a Redis on which the second channel has a listener.
    channels = redis_keys.up("*"), redis_keys.FROM_SCHEDULER
    async with Subscription.open(redis, credential, *channels) as subscription:
        await first_to_end(subscription.listen(receive), ask())
    return marks
