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
from torsion.bus.store import store_format
from torsion.bus.store.history import HistoryStore
from torsion.bus.store.migration import migrate
from torsion.bus.store.outbox import AccountingOutbox, MailOutbox
from torsion.bus.store.store import LEASE_SECONDS, LeaseHeld, Store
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
from torsion.server.mailer import Mailer
from torsion.server.main_loop import MainLoop
from torsion.server.memory import head_memory

_STANDBY_SECONDS = 0.25
_RELEASE_SECONDS = 1.0


class ServerDaemon:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings = settings
        self._log = log
        self._credential = settings.credential("server")
        self._private_directory = Path(settings.home, "server_priv")
        self._accounting_writer = AccountingWriter(self._private_directory / "accounting", log)

    async def run(self) -> None:
        notify_ready()
        await first_to_end(
            self._with_reconnection(self._serve, self._log),
            self._with_reconnection(self._write_accounting, None),
        )

    async def _with_reconnection(
        self, work: Callable[[ReplicatedWriter], Awaitable[None]], log: Log | None
    ) -> None:
        """Starts `work` again on a new connection to the primary whenever that fails."""
        reconnector = Reconnector(self._settings.redis, self._credential, log)

        async def connect_and_work(redis: RedisSettings) -> None:
            async with RedisConnection.open(redis, self._credential) as connection:
                await connection.call("PING")  # This fails while Redis is still loading its data.
                reconnector.connected()
                await work(ReplicatedWriter(connection, redis, self._credential, log))

        await reconnector.run(connect_and_work)

    async def _write_accounting(self, writer: ReplicatedWriter) -> None:
        await store_format.wait_until_current(writer.connection)
        await self._accounting_writer.run(AccountingOutbox(writer, self._settings.host))

    async def _serve(self, writer: ReplicatedWriter) -> None:
        store = await self._await_lease(writer)
        try:
            await first_to_end(
                _keep_lease(store), self._run_as_leader(writer.redis, writer.connection, store)
            )
        except asyncio.CancelledError:
            await _release_lease(store)
            raise
        await _release_lease(store)

    async def _await_lease(self, writer: ReplicatedWriter) -> Store:
        logged = ""
        while True:
            try:
                return await Store.acquire(writer, self._settings.host, self._settings.server_hosts)
            except LeaseHeld as held:
                if str(held) != logged:
                    self._log.system(f"standing by: {(logged := str(held))}")
                await asyncio.sleep(_STANDBY_SECONDS)

    async def _run_as_leader(
        self, redis: RedisSettings, connection: RedisConnection, store: Store
    ) -> None:
        log = self._log
        await migrate(connection, store, log)
        state = await self._load(store)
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
            main_loop = MainLoop(state, store, HistoryStore(connection), channels, log, on_commit)
            await first_to_end(main_loop.run(), mailer.run())

    async def _load(self, store: Store) -> ServerState:
        settings = self._settings
        site = ServerIdentity(
            settings.server_name, settings.host, settings.server_hosts, settings.superusers
        )
        state = ServerState(site)
        async for changes in store.load():
            for change in changes:
                timers.load_row(state, change)
        state.now = time.time()
        if (marker := self._private_directory / "restored").exists():
            if (text := marker.read_text(errors="replace")) != state.settings.restored:
                self._log.system(restore.restore(state, text))
                await store.commit(state.take().commit)
            with suppress(OSError):
                marker.unlink()
        timers.on_loaded(state)
        return state


async def serve(settings: Settings, log: Log) -> None:
    await ServerDaemon(settings, log).run()


async def _keep_lease(store: Store) -> NoReturn:
    while True:
        await asyncio.sleep(LEASE_SECONDS / 4)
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
