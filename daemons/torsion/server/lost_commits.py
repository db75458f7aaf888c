"""Finds out whether the store has gone back in time, from the marks that heads and nodes keep.

That happens when a disk is put back from a snapshot. The store then looks sound, and would give
job numbers again and start jobs that have already run.
"""

import asyncio
import time
from math import inf
from pathlib import Path

from torsion.bus import redis_keys
from torsion.bus.channels.roll_call import call_the_roll
from torsion.bus.connection import RedisConnection, Subscription
from torsion.bus.failover import discovery
from torsion.bus.store import position_keys
from torsion.bus.store.commit_marks import Mark, Witnesses
from torsion.bus.store.lease import Lease
from torsion.model.errors import listed
from torsion.runtime.logs import Log
from torsion.runtime.settings import RedisSettings, Settings

_WAIT_SECONDS = 1.0
_RECENT_SECONDS = 10
_FORCE_SECONDS = 600  # A copy may be forced, and return long after the others have gone on.


class LossCheck:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings = settings
        self._credential = settings.credential("server")
        self._log = log
        self._served_at = self._asked_at = -inf  # on the monotonic clock
        self._logged = ""
        self.witnesses = Witnesses(
            settings.host, self._credential, Path(settings.home, "server_priv")
        )

    def note_service(self, next_job: int) -> None:
        """Notes that a server is serving, and so hears the nodes."""
        self._served_at, self._asked_at = time.monotonic(), -inf
        self.witnesses.note_next_job(next_job)

    def note_other_server(self, lease: Lease, next_job: int) -> None:
        position = lease.position
        if lease.same_redis and position.epoch_of(position.confirmed) and not position.unnumbered:
            self.note_service(next_job)
            self.witnesses.remember(Mark.of(position, position.confirmed))

    async def may_serve(
        self, connection: RedisConnection, redis: RedisSettings, lease: Lease
    ) -> bool:
        """Returns False, after a pause, while a head that is away may have what the store lacks."""
        position, present = lease.position, {redis.address}
        if redis.replicated:
            role, *_, replicas = await connection.call("ROLE")
            if role == b"master":
                present |= {address.decode() for address, *_ in replicas} & {*redis.addresses}
        loss = self.witnesses.loss(position)
        asked = time.monotonic() - self._asked_at < (inf if loss else _RECENT_SECONDS)
        if not asked and (
            loss or await self._may_have_gone_back(connection, redis, lease, present)
        ):
            marks = await call_the_roll(redis, self._credential, connection)
            for host, signed in marks.items():
                self.witnesses.note(host, signed, position)
            self._asked_at = time.monotonic()
        loss = self.witnesses.loss(position)
        forced = lease.milliseconds - position.forced < _FORCE_SECONDS * 1000
        if not loss or (position.awaits_restore and forced) or not redis.replicated:
            return True
        heads = dict(zip(redis.addresses, self._settings.server_hosts, strict=True))
        if not (away := [address for address in heads if address not in present]):
            return True
        text = f"{loss}, so the cluster waits for {listed(heads[a] for a in away)}"
        if text != self._logged:
            self._logged = text
            self._log.error(text)
        channels = map(redis_keys.needed_head, away)
        async with Subscription.open(redis, self._credential, *channels):
            await asyncio.sleep(_WAIT_SECONDS)
        return False

    async def _may_have_gone_back(
        self, connection: RedisConnection, redis: RedisSettings, lease: Lease, present: set[str]
    ) -> bool:
        """A disk goes back only while its Redis is down, or with its whole machine's memory."""
        if lease.position.unnumbered:  # The first release's nodes would not answer.
            return False
        last_commit = await position_keys.last_commit_time(connection)
        recent = lease.milliseconds / 1000 - last_commit < _RECENT_SECONDS
        unseen = time.monotonic() - self._served_at
        if not redis.replicated:  # If this server has served, its own mark is the highest.
            return unseen == inf and not (lease.same_redis and recent)
        if not recent:
            return True
        # One of the replicas may be frozen, so this waits only for the first two that have run on.
        asking = [
            asyncio.create_task(
                discovery.info_of(connection, "server")
                if each == redis.address
                else discovery.read_info(redis.at(each), self._credential, "server")
            )
            for each in present
        ]
        running = 0
        try:
            for facts in asyncio.as_completed(asking):
                running += int((await facts).get("uptime_in_seconds", 0)) > unseen + 1
                if running == 2:
                    return False
            return True
        finally:
            for each in asking:
                each.cancel()
