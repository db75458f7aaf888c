"""Reads the role of a head's Redis, and changes it.

No Redis has a standing login for replication, so being pointed at a primary, as Sentinel does,
overwrites nothing. A replica gets its login from the primary that it has checked. The login dies
with that primary's process, whose disk may be another at its next start. A Redis never both holds
a login and has given one out, so it cannot go back to an old primary after it has been one itself.
"""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from torsion.bus import redis_keys
from torsion.bus.connection import Command, RedisConnection, RedisUnavailable, parse_info
from torsion.bus.failover.promotion import RedisReport, Reports, may_follow
from torsion.bus.store import position_keys
from torsion.bus.store.position import Position
from torsion.runtime.settings import Credential, RedisSettings

Connections = Mapping[str, RedisConnection]  # by address

ANSWER_SECONDS = 1.0
_REPLICA = re.compile(r"^slave\d+:ip=([^,]+),", re.MULTILINE)
_DROP_LOGIN: Command = "CONFIG", "SET", "masterauth", ""
# This sends a former primary's clients, and its server, to look for the next.
CLOSE_CLIENTS: tuple[Command, ...] = (
    ("CLIENT", "KILL", "TYPE", "normal"),
    ("CLIENT", "KILL", "TYPE", "pubsub"),
)


@asynccontextmanager
async def connect(
    redis: RedisSettings, credential: Credential, addresses: Sequence[str]
) -> AsyncIterator[Connections]:
    """Connects to each Redis that answers promptly."""
    connections: dict[str, RedisConnection] = {}

    async def add(address: str) -> None:
        with suppress(RedisUnavailable, TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                opening = RedisConnection.open(redis.at(address), credential)
                connections[address] = await stack.enter_async_context(opening)

    async with AsyncExitStack() as stack:
        await asyncio.gather(*map(add, addresses))
        yield {address: connections[address] for address in addresses if address in connections}


async def read_report(connection: RedisConnection, *commands: Command) -> RedisReport:
    """Runs the commands in the same transaction. Raises if Redis is loading its data."""
    info, *replies = await transaction(
        connection, ("INFO", "replication"), *position_keys.READ, *commands
    )
    position = await position_keys.from_replies(connection, replies[: len(position_keys.READ)])
    facts = parse_info(info)
    return RedisReport(
        position,
        facts.get("master_host", ""),
        facts.get("master_link_status") == "up",
        int(facts.get("master_link_down_since_seconds", 0)),
        facts.get("master_sync_in_progress") == "1",
        tuple(_REPLICA.findall(info.decode())),
    )


def with_copies(reports: Reports) -> dict[str, RedisReport]:
    """Counts a copy that is under way as a link, if the primary agrees.

    Valkey also says that it is copying while the primary refuses its login.
    """
    return {
        address: each._replace(linked=True)
        if each.copying and each.follows in reports and address in reports[each.follows].replicas
        else each
        for address, each in reports.items()
    }


async def read_reports(connections: Connections) -> dict[str, RedisReport]:
    """Leaves out each Redis that does not answer promptly."""

    async def read(connection: RedisConnection) -> RedisReport | None:
        with suppress(RedisUnavailable, TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                return await read_report(connection)
        return None

    found = await asyncio.gather(*map(read, connections.values()))
    return with_copies({a: each for a, each in zip(connections, found, strict=True) if each})


async def drop_login(connection: RedisConnection) -> None:
    """A link that is up stays up."""
    await connection.call(*_DROP_LOGIN)


async def promote(connection: RedisConnection) -> None:
    await transaction(connection, ("REPLICAOF", "NO", "ONE"), _DROP_LOGIN)


async def follow(
    redis: RedisSettings,
    connections: Connections,
    own: str,
    primary: str,
    before_copying: Callable[[Position, Position], None] = lambda own, primary: None,
    keep_clients: bool = False,
) -> bool:
    """Makes `own` a replica of `primary`, if that loses nothing. Returns whether it did."""
    connection = connections[own]
    # First this Redis stops taking and giving writes, so that what is checked stays true. It is
    # pointed at no port, since only a change of the address makes it connect at once later.
    withdrawing = "ACL", "DELUSER", *map(redis_keys.replica_login, redis.addresses)
    was_replica = (await read_report(connection)).follows
    await transaction(
        connection,
        _DROP_LOGIN,
        withdrawing,
        ("REPLICAOF", primary, 0),
        *(() if was_replica or keep_clients else CLOSE_CLIENTS),
        ("CLIENT", "UNPAUSE"),
    )
    position = (await read_report(connection)).position
    others = {each: other for each, other in connections.items() if each not in (own, primary)}
    third = next((each.position for each in (await read_reports(others)).values()), None)
    if (await read_report(connections[primary])).follows:
        return False
    login, password = redis_keys.replica_login(own), secrets.token_hex(32)
    rights = "reset", "on", f">{password}", "+ping", "+psync", "+replconf"
    theirs = await read_report(
        connections[primary], _DROP_LOGIN, ("ACL", "SETUSER", login, *rights)
    )
    if theirs.follows or not may_follow(position, theirs.position, third):
        return False
    before_copying(position, theirs.position)
    # Sentinel may have promoted this Redis meanwhile, and it may even have served.
    return await transaction_at(
        connection,
        position,
        withdrawing,
        ("CONFIG", "SET", "masteruser", login, "masterauth", password),
        ("REPLICAOF", primary, redis.port),
    )


async def transaction_at(
    connection: RedisConnection, position: Position, *commands: Command
) -> bool:
    """Runs the commands only if the store is still at this position. Returns whether it was."""
    watch = "WATCH", redis_keys.POSITION, redis_keys.EPOCH
    _, *replies = await connection.send([watch, *position_keys.READ])
    if await position_keys.from_replies(connection, replies) != position:
        await connection.call("UNWATCH")
        return False
    return bool(await transaction(connection, *commands))


async def transaction(connection: RedisConnection, *commands: Command) -> list[Any]:
    replies: list[Any] = (await connection.send([("MULTI",), *commands, ("EXEC",)]))[-1] or []
    if errors := [reply for reply in replies if isinstance(reply, Exception)]:
        raise RedisUnavailable(f"Redis refused a command: {errors[0]}")
    return replies
