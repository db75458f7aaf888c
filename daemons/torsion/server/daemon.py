"""pbs_server from start to stop: it takes the lease, migrates and loads the store, and serves.

Whenever the outcome of a write is in doubt, it starts again from the lease.
"""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from torsion.bus.channels.server import ServerChannels
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.failover.replication import ReplicatedWriter
from torsion.bus.reconnect import Reconnector
from torsion.bus.store import lease, store_format
from torsion.bus.store.history import HistoryStore
from torsion.bus.store.migration import migrate
from torsion.bus.store.outbox import AccountingOutbox, MailOutbox
from torsion.bus.store.pack_store import announce_reader
from torsion.bus.store.store import Store
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.model.errors import Refused
from torsion.model.job.spec import Identity
from torsion.runtime.daemon import notify_ready
from torsion.runtime.logs import Log
from torsion.runtime.settings import RedisSettings, Settings
from torsion.runtime.tasks import first_to_end
from torsion.server.accounting_writer import AccountingWriter
from torsion.server.core import timers
from torsion.server.core.access import PrefetchedHistory, Requestor, Role
from torsion.server.core.config import qmgr
from torsion.server.core.nodes import restore
from torsion.server.core.state import ServerIdentity, ServerState
from torsion.server.core.submit import quota
from torsion.server.lost_commits import LossCheck
from torsion.server.mailer import Mailer
from torsion.server.main_loop import MainLoop
from torsion.server.memory import head_memory
from torsion.server.standby import Standby

_STANDBY_SECONDS = 0.1
_NOTE_SECONDS = 1.0
_RENEWALS_PER_LEASE = 5
_CONNECTING_SECONDS = 2.0
_LONGEST_START_SECONDS = 60.0  # systemd waits for 90 s
_RELEASE_SECONDS = 1.0
_MAKING_WAY_SECONDS = 1.5


class ServerDaemon:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings = settings
        self._log = log
        self._credential = settings.credential("server")
        self._private_directory = Path(settings.home, "server_priv")
        self._accounting_writer = AccountingWriter(self._private_directory / "accounting", log)
        self._site = ServerIdentity(
            settings.server_name, settings.host, settings.server_hosts, settings.superusers
        )
        self._standby = Standby(self._site, log)
        self._loss_check = LossCheck(settings, log)
        self._has_served = False

    async def run(self) -> None:
        await first_to_end(
            self._with_reconnection(self._serve, self._log, urgent=True),
            self._with_reconnection(self._write_accounting, None, urgent=False),
            self._report_readiness(),
            announce_reader(self._settings, "server"),
        )

    async def _report_readiness(self) -> None:
        """A standby is ready once it has loaded, so that the next head may then be restarted."""
        if self._settings.redis.replicated:
            deadline = time.monotonic() + _LONGEST_START_SECONDS
            await asyncio.sleep(_CONNECTING_SECONDS)
            while self._standby.loading and time.monotonic() < deadline:
                await asyncio.sleep(_STANDBY_SECONDS)
        notify_ready()
        await asyncio.Event().wait()

    async def _with_reconnection(
        self, work: Callable[[ReplicatedWriter], Awaitable[None]], log: Log | None, urgent: bool
    ) -> None:
        """Starts `work` again on a new connection to the primary whenever that fails."""
        redis, heads = self._settings.redis, self._settings.server_hosts
        reconnector = Reconnector(redis, self._credential, log, heads=heads, urgent=urgent)

        async def connect_and_work(redis: RedisSettings) -> None:
            async with RedisConnection.open(redis, self._credential) as connection:
                await connection.call("PING")  # This fails while Redis is still loading its data.
                reconnector.connected(connection)
                await work(ReplicatedWriter(connection, redis, self._credential))

        await reconnector.run(connect_and_work)

    async def _write_accounting(self, writer: ReplicatedWriter) -> None:
        await store_format.wait_until_current(writer.connection)
        await self._accounting_writer.run(AccountingOutbox(writer, self._settings.host))

    async def _serve(self, writer: ReplicatedWriter) -> None:
        if self._has_served and writer.redis.replicated:
            holder = (await lease.read(writer.connection, writer.redis)).holder
            if holder not in ("", self._settings.host):  # Loading would slow its takeover.
                await asyncio.sleep(_MAKING_WAY_SECONDS)
        self._has_served = False
        store = await self._await_lease(writer)
        self._has_served = True
        try:
            await first_to_end(
                _keep_lease(store, writer.redis),
                self._run_as_leader(writer.redis, writer.connection, store),
            )
        except asyncio.CancelledError:
            await _release_lease(store)
            raise
        await _release_lease(store)

    async def _await_lease(self, writer: ReplicatedWriter) -> Store:
        connection, redis, settings = writer.connection, writer.redis, self._settings
        holder = ""
        while True:
            if redis.replicated:
                await self._standby.follow(connection)
            found = await lease.read(connection, redis)
            if found.holder in ("", settings.host):
                if await self._loss_check.may_serve(connection, redis, found) and (
                    store := await Store.acquire(writer, settings, self._loss_check.witnesses)
                ):
                    return store
                continue
            if found.holder != holder:
                holder = found.holder
                self._log.system(f"standing by: pbs_server on {holder} holds the lease")
            self._loss_check.note_other_server(found, self._standby.next_job_number)
            await asyncio.sleep(_STANDBY_SECONDS)

    async def _run_as_leader(
        self, redis: RedisSettings, connection: RedisConnection, store: Store
    ) -> None:
        log = self._log
        await migrate(connection, store, log)
        state = await self._load(connection, store)
        size = f"{len(state.jobs)} jobs, {len(state.nodes)} nodes"
        log.system(f"serving as epoch {store.epoch}: {size}")
        memory = state.memory_bytes = head_memory()
        state.loaded_history_bytes = (
            await HistoryStore(connection).used_bytes() + state.index.kept_bytes
        )
        room = quota.memory_for_jobs(state, memory)
        log.system(f"jobs may take {room >> 20} MB of the head's {memory >> 20} MB of memory")
        # A standby's file may be from before the last change to the inventory.
        if not redis.replicated:
            _apply_nodes_file(state, self._private_directory / "nodes", log)
        mailer = Mailer(MailOutbox(connection, store), self._settings.sendmail, log)

        def on_commit() -> None:
            self._accounting_writer.wake.set()
            mailer.wake.set()

        async with ServerChannels.open(redis, self._credential, connection, store, log) as channels:
            main_loop = MainLoop(state, store, connection, channels, log, on_commit)
            await first_to_end(main_loop.run(), mailer.run(), self._note_service(state))

    async def _note_service(self, state: ServerState) -> NoReturn:
        while True:
            self._loss_check.note_service(state.next_job_number)
            await asyncio.sleep(_NOTE_SECONDS)

    async def _load(self, connection: RedisConnection, store: Store) -> ServerState:
        if not (state := await self._standby.take(connection)):
            state = ServerState(self._site)
            async for changes in store.load():
                for change in changes:
                    timers.load_row(state, change)
        state.now = time.time()
        await self._allow_for_lost_commits(state, store)
        timers.on_loaded(state)
        return state

    async def _allow_for_lost_commits(self, state: ServerState, store: Store) -> None:
        marker, text = self._private_directory / "restored", state.settings.restored
        if marked := marker.exists():
            text = marker.read_text(errors="replace")
        if from_backup := text != state.settings.restored:
            cause = "restored from a backup"
        elif store.position.awaits_restore:
            cause = "an operator has told the cluster to go on without what a head may hold"
        else:
            cause = self._loss_check.witnesses.loss(store.position)
        if cause:
            witnesses = self._loss_check.witnesses
            done = restore.restore(state, text, not from_backup, witnesses.next_job)
            self._log.error(f"{cause}: {done}")
            witnesses.note_next_job(state.next_job_number)
            await store.commit(state.take().commit, restored=True)
        while restore.hold_more_jobs(state):
            await store.commit(state.take().commit)
        if marked:
            with suppress(OSError):
                marker.unlink()


async def serve(settings: Settings, log: Log) -> None:
    await ServerDaemon(settings, log).run()


async def _keep_lease(store: Store, redis: RedisSettings) -> NoReturn:
    while True:
        await asyncio.sleep(lease.length_in_seconds(redis) / _RENEWALS_PER_LEASE)
        await store.renew()


async def _release_lease(store: Store) -> None:
    """Gives up the lease, so that a standby need not wait for it to expire."""
    with suppress(RedisUnavailable, TimeoutError):
        await asyncio.wait_for(store.release(), _RELEASE_SECONDS)


def _apply_nodes_file(state: ServerState, path: Path, log: Log) -> None:
    """Applies the file only if it has changed, so that a restart does not undo qmgr's changes."""
    server_itself = Requestor(
        Identity("pbs_server", 0, ""), state.site.host, Role.MANAGER, True, PrefetchedHistory()
    )
    try:
        directives = parse_nodes_file(path.read_bytes(), str(path))
        if qmgr.nodes_digest(directives) != state.settings.nodes_file:
            with state.atomic():
                qmgr.declare(state, server_itself, directives, only_nodes=True)
    except FileNotFoundError:
        pass
    except (OSError, Refused) as error:
        log.error(f"kept the nodes as they were: {error}")
    except Exception:
        log.error(f"kept the nodes as they were, and not as in {path}: {traceback.format_exc()}")
