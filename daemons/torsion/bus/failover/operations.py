"""What an operator can do to three heads: move the service off one, or go on without one."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from torsion.bus import redis_keys
from torsion.bus.connection import Command, RedisConnection, RedisUnavailable
from torsion.bus.failover import discovery, promotion, roles
from torsion.bus.failover.promotion import Reports
from torsion.bus.store import lease, position_keys
from torsion.bus.store.position import Position
from torsion.model.errors import Failure
from torsion.runtime.settings import RedisSettings

_RESERVED_MILLISECONDS = 2000  # If the chosen standby has not taken over by then, any may.
_PAUSE_MILLISECONDS = 1500  # Sentinel would take a longer pause for a failure.
_POLL_SECONDS = 0.01
_SERVICE_SECONDS = 60.0
_RUSH_SECONDS = 0.7


class Leaders(NamedTuple):
    """The heads that have each role, by name."""

    primary: str
    server: str
    scheduler: str


class Heads:
    def __init__(
        self, redis: RedisSettings, names: dict[str, str], connections: roles.Connections
    ) -> None:
        self.names = names  # by address
        self.connections = connections
        self._redis = redis
        self._demoted: set[str] = set()

    async def leaders(self, reports: Reports) -> Leaders:
        if not (primary := promotion.working_primary(reports)):
            return Leaders("", "", "")
        holders = await self.connections[primary].send(
            [("GET", redis_keys.LEASE), ("GET", redis_keys.SCHEDULER_LEASE)]
        )
        server, scheduler = ((each or b"").decode().partition(" ")[0] for each in holders)
        return Leaders(self.names[primary], server, scheduler)

    async def move_off(self, leaving: str, reports: Reports) -> str:
        """Gives other heads the roles of the head at this address. Returns the new primary."""
        primary, leaders = promotion.working_primary(reports), await self.leaders(reports)
        staying = [
            address
            for address, report in reports.items()
            if address != leaving and (address == primary or report.linked)
        ]
        if not primary or not staying:
            raise Failure("no other head has the store; see `torsion heads status`")
        commands: list[Command] = []
        # A change of the primary ends the server's epoch, and only a standby has nothing to load.
        standbys = [name for each in staying if (name := self.names[each]) != leaders.server]
        if standbys and self.names[leaving] in (leaders.primary, leaders.server):
            holder = lease.holder_text(standbys[0], 0)
            commands.append(("SET", redis_keys.LEASE, holder, "PX", _RESERVED_MILLISECONDS))
        if leaders.scheduler == self.names[leaving]:
            successor = self.names[staying[0]]
            commands.append(
                ("SET", redis_keys.SCHEDULER_LEASE, successor, "PX", _RESERVED_MILLISECONDS)
            )
        if leaving != primary:
            await self.connections[primary].send(commands)
            return primary
        await self._hand_over(primary, staying[0], commands)
        return staying[0]

    async def _hand_over(self, primary: str, successor: str, commands: list[Command]) -> None:
        old, new = self.connections[primary], self.connections[successor]
        *_, (_, offset, _) = await old.send(
            [*commands, ("CLIENT", "PAUSE", _PAUSE_MILLISECONDS, "WRITE"), ("ROLE",)]
        )

        async def caught_up() -> bool:
            role = await new.call("ROLE")
            return bool(role[0] == b"slave" and role[-1] >= offset)

        if not await _within(_PAUSE_MILLISECONDS / 2000, caught_up):
            raise Failure(f"Redis on {self.names[successor]} is lagging; try again in a moment")
        await roles.promote(new)
        pair = {primary: old, successor: new}
        # If all clients came at once, their handshakes would hold up the link and the new server.
        # Those that have something to say find the new primary by themselves.
        self._demoted.add(primary)
        if not await roles.follow(self._redis, pair, primary, successor, keep_clients=True):
            raise Failure("the heads changed roles meanwhile; see `torsion heads status`")

    async def send_clients_on(self) -> None:
        """Closes the connections that are left on a former primary, once the rush is over."""
        for address in self._demoted:
            await asyncio.sleep(_RUSH_SECONDS)
            with suppress(RedisUnavailable):
                if (await roles.read_report(self.connections[address])).follows:
                    await self.connections[address].send(roles.CLOSE_CLIENTS)

    async def await_service(self, primary: str) -> bool:
        connection = self.connections[primary]

        async def serving() -> bool:
            holder = await connection.call("GET", redis_keys.LEASE) or b" 0"
            return not holder.endswith(b" 0") and await discovery.has_a_server(connection)

        return await _within(_SERVICE_SECONDS, serving)

    async def force(self, chosen: str, reports: Reports) -> None:
        """Makes this head's copy the store, whatever the others hold."""
        connection = self.connections[chosen]
        await roles.promote(connection)
        latest = max(report.position.epoch for report in reports.values())
        await _write_alone(connection, ("DEL", redis_keys.LEASE))  # This stops a server's commits.
        at_least = max(latest + 1, int(time.time() * 1000))
        position = forced(await position_keys.read(connection), at_least)
        await _write_alone(
            connection, ("DEL", redis_keys.LEASE), *position_keys.record_epoch(position)
        )


async def _write_alone(connection: RedisConnection, *commands: Command) -> None:
    """With no replica, Redis takes no write. All is sent at once, so the setting is put back."""
    setting = "CONFIG", "SET", "min-replicas-to-write"
    await connection.send([(*setting, 0), ("MULTI",), *commands, ("EXEC",), (*setting, 1)])


def forced(position: Position, at_least: int) -> Position:
    following = lease.next_epoch(position, at_least)
    return following._replace(forced=following.epoch, restored=position.restored)


async def _within(seconds: float, condition: Callable[[], Awaitable[bool]]) -> bool:
    deadline = time.monotonic() + seconds
    while not await condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(_POLL_SECONDS)
    return True
