"""Finds out whether the store has gone back in time, from the marks that heads and nodes keep.

That happens when a disk is put back from a snapshot. The store then looks sound, and would give
job numbers again and start jobs that have already run.
"""

import asyncio
from pathlib import Path

from torsion.bus import redis_keys
from torsion.bus.channels.roll_call import call_the_roll
from torsion.bus.connection import RedisConnection, Subscription
from torsion.bus.store.commit_marks import Mark, Witnesses
from torsion.bus.store.lease import Lease
from torsion.model.errors import listed
from torsion.runtime.logs import Log
from torsion.runtime.settings import RedisSettings, Settings

_WAIT_SECONDS = 1.0


class LossCheck:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings = settings
        self._credential = settings.credential("server")
        self._log = log
        self._nodes_were_asked = False
        self._logged = ""
        self.witnesses = Witnesses(
            settings.host, self._credential, Path(settings.home, "server_priv")
        )

    def note_service(self, lease: Lease) -> None:
        """Notes how far another head's server has come. That one hears the nodes."""
        position = lease.position
        if lease.same_redis and position.epoch_of(position.confirmed) and not position.unnumbered:
            self._nodes_were_asked = True
            self.witnesses.remember(Mark.of(position, position.confirmed))

    async def may_serve(
        self, connection: RedisConnection, redis: RedisSettings, lease: Lease
    ) -> bool:
        """Returns False, after a pause, while a head that is away may have what the store lacks."""
        position = lease.position
        # A disk goes back only while its Redis is down.
        numbered = position.epochs and not position.unnumbered
        if numbered and not (self._nodes_were_asked or lease.same_redis):
            marks = await call_the_roll(redis, self._credential, connection)
            for host, signed in marks.items():
                self.witnesses.note(host, signed, position)
        self._nodes_were_asked = True
        loss = self.witnesses.loss(position)
        if not loss or position.awaits_restore or not redis.replicated:
            return True
        *_, replicas = await connection.call("ROLE")
        present = {redis.address, *(address.decode() for address, *_ in replicas)}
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
