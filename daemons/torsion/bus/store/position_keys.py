"""Reads and writes the store's position."""

import time
from functools import lru_cache
from typing import Any

import msgspec

from torsion.bus import redis_keys
from torsion.bus.connection import Command, RedisConnection
from torsion.bus.store.position import Epoch, Position

READ: tuple[Command, ...] = (
    ("HMGET", redis_keys.POSITION, "epochs", "commit", "confirmed", "forced", "restored"),
    ("GET", redis_keys.EPOCH),
)


async def read(connection: RedisConnection) -> Position:
    *_, replies = await connection.send([("MULTI",), *READ, ("EXEC",)])
    return await from_replies(connection, replies)


async def from_replies(connection: RedisConnection, replies: list[Any]) -> Position:
    """Takes the replies to `READ`."""
    (epochs, *numbers), epoch = replies
    commit, confirmed, forced, restored = (int(each or 0) for each in numbers)
    position = Position(_decode_epochs(epochs), commit, confirmed, forced, restored)
    if int(epoch or 0) in (0, position.epoch):
        return position
    return position._replace(unnumbered=(int(epoch), await last_event(connection)))


async def last_event(connection: RedisConnection) -> int:
    newest = await connection.call("XREVRANGE", redis_keys.EVENTS, "+", "-", "COUNT", 1)
    return event_number(newest[0][0]) if newest else 0


def event_number(entry_id: bytes) -> int:
    """Entries are numbered 0-1, 0-2 and so on, which makes a gap plain to see."""
    return int(entry_id.partition(b"-")[2])


async def last_commit_time(connection: RedisConnection) -> int:
    return int(await connection.call("HGET", redis_keys.POSITION, "at") or 0)


def record_commit(commit: int, confirmed: int) -> Command:
    fields = "commit", commit, "confirmed", confirmed, "at", int(time.time())
    return "HSET", redis_keys.POSITION, *fields


def record_epoch(position: Position) -> list[Command]:
    fields = "epochs", msgspec.msgpack.encode(position.epochs), "commit", position.commit
    marks = "forced", position.forced, "restored", position.restored
    return [
        ("HSET", redis_keys.POSITION, *fields, *marks),
        ("SET", redis_keys.EPOCH, position.epoch),
    ]


@lru_cache(maxsize=8)
def _decode_epochs(data: bytes | None) -> tuple[Epoch, ...]:
    return msgspec.msgpack.decode(data, type=tuple[Epoch, ...]) if data else ()
