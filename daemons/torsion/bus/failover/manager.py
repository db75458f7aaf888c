"""The replication manager, which runs beside each Sentinel and gives its head's Redis its role.

Sentinel notices that the primary has failed, and chooses another. The manager lets its Redis follow
that one only if nothing is lost by it, and otherwise points Sentinel at the head that has more.
"""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, NoReturn, TypeVar

from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable, Subscription
from torsion.bus.failover import promotion, roles, sentinels
from torsion.bus.failover.promotion import Action, Decision, Reports
from torsion.bus.store.position import Position
from torsion.model.errors import listed
from torsion.runtime.settings import Credential, RedisSettings, Settings
from torsion.runtime.tasks import first_to_end

_STEADY_SECONDS = 0.5
_HURRIED_SECONDS = 0.05
_LONGEST_HURRY_SECONDS = 10.0
_RECONNECT_SECONDS = 0.25
_LINKING_SECONDS = 2.0  # how long a Redis is given to connect to its new primary
_DISAGREEMENT_SECONDS = 1.5  # how long the Sentinels are given to agree by themselves

Answer = TypeVar("Answer")


class Poller(Generic[Answer]):
    """Asks three servers the same again and again, so that a silent one holds up no decision."""

    def __init__(
        self,
        servers: list[RedisSettings],
        credential: Credential,
        ask: Callable[[RedisConnection], Awaitable[Answer]],
    ) -> None:
        self.pause = _HURRIED_SECONDS
        self._servers = servers
        self._credential = credential
        self._ask = ask
        self._answers: dict[str, tuple[float, Answer]] = {}

    @property
    def answers(self) -> dict[str, Answer]:
        """The recent answers, by address."""
        oldest = time.monotonic() - _STEADY_SECONDS - roles.ANSWER_SECONDS
        found = sorted(self._answers.items())
        return {address: answer for address, (at, answer) in found if at > oldest}

    async def run(self) -> None:
        await first_to_end(*map(self._poll, self._servers))

    async def _poll(self, server: RedisSettings) -> NoReturn:
        while True:
            answered = False
            with suppress(RedisUnavailable):
                async with RedisConnection.open(server, self._credential) as connection:
                    while True:
                        answer = await self._ask(connection)
                        self._answers[server.address], answered = (time.monotonic(), answer), True
                        await asyncio.sleep(self.pause)
            if not answered:  # A change of role also closes connections, and is no failure.
                self._answers.pop(server.address, None)
                await asyncio.sleep(max(self.pause, _RECONNECT_SECONDS))


class ReplicationManager:
    def __init__(self, settings: Settings, data: Path) -> None:
        redis, self._credential = settings.redis, settings.credential("peer")
        self._redis = redis
        self._data = data
        self._names = dict(zip(redis.addresses, settings.server_hosts, strict=True))
        self._own = redis.addresses[settings.server_hosts.index(settings.host)]
        self._reports = Poller(
            [redis.at(each) for each in redis.addresses], self._credential, roles.read_report
        )
        self._views = Poller(
            [sentinels.at(redis, each) for each in redis.addresses], self._credential, sentinels.ask
        )
        self._linking_to, self._linking_until = "", 0.0
        self._worked_at = self._agreed_at = time.monotonic()
        self._said = ""

    async def run(self) -> None:
        await first_to_end(
            self._reports.run(), self._views.run(), self._manage(), self._name_needed_heads()
        )

    async def _manage(self) -> NoReturn:
        await self._drop_login()
        await self._reload_certificates()
        while True:
            reports, now = roles.with_copies(self._reports.answers), time.monotonic()
            steady = bool(promotion.working_primary(reports))
            if steady:
                self._worked_at = now
            if self._own in reports:
                decision = self._decide(reports)
                try:
                    if decision.action is not Action.NONE:
                        await self._act(decision, list(reports))
                    await self._correct_sentinels(decision.primary == self._own)
                except (RedisUnavailable, OSError) as error:
                    self._say(f"cannot change the roles yet: {error}")
            hurried = not steady and now - self._worked_at < _LONGEST_HURRY_SECONDS
            self._reports.pause = _HURRIED_SECONDS if hurried else _STEADY_SECONDS
            self._views.pause = self._reports.pause
            await asyncio.sleep(_HURRIED_SECONDS if hurried else _STEADY_SECONDS / 2)

    async def _drop_login(self) -> None:
        """A Redis that the previous release started has a login that no primary gave it."""
        while True:
            with suppress(RedisUnavailable):
                async with RedisConnection.open(self._redis.at(self._own), self._credential) as own:
                    return await roles.drop_login(own)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _reload_certificates(self) -> None:
        """When the secret changes, a Redis must trust a peer that restarts before it does."""
        try:
            async with RedisConnection.open(self._redis.at(self._own), self._credential) as own:
                await own.call("CONFIG", "SET", "tls-ca-cert-file", self._redis.ca_file)
        except RedisUnavailable as error:
            self._say(f"Redis has not read its certificates again: {error}")

    def _decide(self, reports: Reports) -> Decision:
        choices = (view.choice for view in self._views.answers.values())
        return promotion.decide(self._own, reports, promotion.named_primary(choices, reports))

    async def _act(self, decision: Decision, addresses: list[str]) -> None:
        linking = decision.primary == self._linking_to and time.monotonic() < self._linking_until
        if linking and decision.action is Action.FOLLOW:
            return
        async with roles.connect(self._redis, self._credential, addresses) as connections:
            # The polled reports are of different ages, and a needless change pauses the service.
            reports = await roles.read_reports(connections)
            if self._own not in reports or self._decide(reports) != decision:
                return
            if decision.action is Action.PROMOTE:
                await roles.promote(connections[self._own])
                self._say("this head's Redis follows no other, and may become the primary")
            elif await roles.follow(
                self._redis,
                {address: connections[address] for address in reports},
                self._own,
                decision.primary,
                self._set_aside_if_overruled,
            ):
                self._linking_to = decision.primary
                self._linking_until = time.monotonic() + _LINKING_SECONDS
                self._say(f"this head's Redis follows that on {self._names[decision.primary]}")

    def _set_aside_if_overruled(self, own: Position, primary: Position) -> None:
        """Keeps a copy that an operator gave up. Redis only ever adds to a file or deletes it."""
        has_more = own.unnumbered or not primary.shares(own, own.commit)
        if has_more and promotion.overrules(primary, own):
            aside = self._data / f"set-aside-{own.epoch}-{own.commit}"
            aside.mkdir(exist_ok=True)
            for path in (self._data / "appendonlydir").iterdir():
                with suppress(FileExistsError):
                    os.link(path, aside / path.name)
            self._say(f"the cluster went on without this head's store, which is kept in {aside}")

    async def _correct_sentinels(self, is_primary: bool) -> None:
        views = self._views.answers
        if not is_primary or all(view.primary == self._own for view in views.values()):
            self._agreed_at = time.monotonic()
        elif time.monotonic() - self._agreed_at > _DISAGREEMENT_SECONDS:
            self._agreed_at = time.monotonic()
            servers = sentinels.at(self._redis, self._own)
            async with roles.connect(servers, self._credential, list(views)) as connections:
                await sentinels.announce(self._redis, connections, self._own)
            self._say("told the Sentinels that this head's Redis is the primary")

    async def _name_needed_heads(self) -> NoReturn:
        """Commands can read nothing in Redis, but they can see that a channel has a listener."""
        while True:
            await asyncio.sleep(_LINKING_SECONDS)
            if not (needed := self._needed()):
                continue
            names = listed(self._names[each] for each in needed)
            self._say(f"the heads that are up may lack commits, so the cluster waits for {names}")
            channels = map(redis_keys.needed_head, needed)
            with suppress(RedisUnavailable):
                own = self._redis.at(self._own)
                async with Subscription.open(own, self._credential, *channels) as subscription:
                    await first_to_end(subscription.listen(print), self._until_changed(needed))

    def _needed(self) -> list[str]:
        reports = roles.with_copies(self._reports.answers)
        return promotion.needed_heads(reports, self._redis.addresses) if len(reports) > 1 else []

    async def _until_changed(self, needed: list[str]) -> None:
        while self._needed() == needed:
            await asyncio.sleep(_STEADY_SECONDS)

    def _say(self, text: str) -> None:
        if text != self._said:
            print(text, file=sys.stderr, flush=True)
        self._said = text
