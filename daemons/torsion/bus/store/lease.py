"""The server's lease. Taking it begins an epoch, whose first commit is empty."""

import secrets
from typing import NamedTuple

from torsion.bus import redis_keys
from torsion.bus.connection import Command, RedisConnection, RedisUnavailable, parse_info
from torsion.bus.store import position_keys
from torsion.bus.store.position import Position
from torsion.runtime.settings import RedisSettings

LEASE_SECONDS = 6
_REPLICATED_LEASE_SECONDS = 3
_TAKEN_ON = "taken-on"  # a field of the position: the holder, and the Redis that it wrote to


class LeaseLost(RedisUnavailable):
    pass


class Lease(NamedTuple):
    holder: str  # the host, or nothing if the lease is free
    position: Position
    same_redis: bool  # The last epoch began on this Redis, which has stayed the primary since.
    replication_id: str
    milliseconds: int  # Redis's time of day


def length_in_seconds(redis: RedisSettings) -> int:
    return _REPLICATED_LEASE_SECONDS if redis.replicated else LEASE_SECONDS


async def read(connection: RedisConnection, redis: RedisSettings) -> Lease:
    """This is no transaction, which would end the WATCH of `take`."""
    value, left, taken_on, info, (seconds, microseconds), *replies = await connection.send(
        [
            ("GET", redis_keys.LEASE),
            ("PTTL", redis_keys.LEASE),
            ("HGET", redis_keys.POSITION, _TAKEN_ON),
            ("INFO", "replication"),
            ("TIME",),
            *position_keys.READ,
        ]
    )
    facts = parse_info(info)
    if facts["role"] != "master":
        raise RedisUnavailable(f"Redis at {redis.address} has stopped being the primary")
    # Redis stores the expiry as a time of day, perhaps by a clock that was hours ahead.
    if left > length_in_seconds(redis) * 1000:
        await connection.call("EXPIRE", redis_keys.LEASE, length_in_seconds(redis))
    holder = (value or b"").decode()
    taker, _, replication_id = (taken_on or b"").decode().rpartition(" ")
    same_redis = replication_id == facts["master_replid"]
    # An epoch ends with its connection, so after a failover nobody need wait for it to run out.
    void = holder == taker and not same_redis and redis.replicated
    return Lease(
        "" if void else holder.partition(" ")[0],
        await position_keys.from_replies(connection, replies),
        same_redis,
        facts["master_replid"],
        int(seconds) * 1000 + int(microseconds) // 1000,
    )


async def take(
    connection: RedisConnection, redis: RedisSettings, host: str, after_epoch: int
) -> Position | None:
    """Returns the new position, or None if another host holds the lease.

    A lock file allows one server a host, so a holder on this same host is dead.
    """
    await connection.call("WATCH", redis_keys.LEASE, redis_keys.POSITION)
    lease = await read(connection, redis)
    if lease.holder not in ("", host):
        await connection.call("UNWATCH")
        return None
    position = next_epoch(lease.position, max(lease.milliseconds, after_epoch + 1))
    holder = holder_text(host, position.epoch)
    commands: list[Command] = [
        ("SET", redis_keys.LEASE, holder, "EX", length_in_seconds(redis)),
        ("HSET", redis_keys.POSITION, _TAKEN_ON, f"{holder} {lease.replication_id}"),
        *position_keys.record_epoch(position),
    ]
    *_, done = await connection.send([("MULTI",), *commands, ("EXEC",)])
    return position if done else None


def next_epoch(position: Position, milliseconds: int) -> Position:
    """The epoch is never below the clock, so that nodes obey a server whose store went back."""
    return position.in_new_epoch(milliseconds, secrets.randbits(63))


def holder_text(host: str, epoch: int) -> str:
    return f"{host} {epoch}"
