"""The pbs_sched daemon. It adds Redis and the clock to the policy, which does no I/O."""

import asyncio
import time
import traceback
import uuid
from contextlib import suppress
from math import inf
from typing import NoReturn

from msgspec.structs import replace

from torsion.bus.channels.daemon import scheduler_channel
from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.failover.scheduler_lease import while_holding_lease
from torsion.bus.reconnect import Reconnector
from torsion.bus.store.event_log import EventLogReader, FellBehind
from torsion.bus.store.pack_store import announce_reader
from torsion.bus.store.store_format import AwaitingMigration
from torsion.model.errors import Code
from torsion.protocol.capabilities import OWN_CAPABILITIES
from torsion.protocol.client.replies import Refusal
from torsion.protocol.scheduler import (
    SCHEDULER_HEARTBEAT_SECONDS,
    PendingReasons,
    Proposal,
    SchedulerQuery,
    SchedulerReply,
)
from torsion.protocol.store.tables import LogEvent
from torsion.runtime.daemon import notify_ready
from torsion.runtime.logs import Log
from torsion.runtime.settings import RedisSettings, Settings
from torsion.runtime.tasks import first_to_end
from torsion.sched.explain.publisher import ReasonPublisher
from torsion.sched.explain.queries import answer
from torsion.sched.policy.cycle import Cycle, run_cycle
from torsion.sched.state.cluster_view import ClusterView

_ANSWER_SECONDS = 1.0  # A proposal with no answer by then counts as lost.
_RETRY_SECONDS = 0.25  # The time between attempts while no server listens.
_PUT_OFF_SECONDS = 0.25  # The time until reasons that were put off are looked at again.
_FULL_UPDATE_SECONDS = 20.0
_BLOCK_MILLISECONDS = 2000
_REPLICATED_BLOCK_MILLISECONDS = 500  # A longer silence is taken for a sign of a failover.
# After working out a batch of reasons, the scheduler pauses for this many times as long as that
# took, so that starting jobs comes first.
_REASONS_PAUSE_FACTOR = 4
# It pauses longer before it only refreshes reasons, which each start and end may change again.
_REFRESH_PAUSE_FACTOR = 20
_LEAST_REFRESH_SECONDS, _MOST_REFRESH_SECONDS = 0.1, 1.0


class Scheduler:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings = settings
        self._log = log
        self._channel = scheduler_channel(settings, log)
        self._wake = asyncio.Event()
        self._view: ClusterView | None = None
        self._cycle: Cycle | None = None  # None once the view has changed
        self._publisher = ReasonPublisher()
        self._logged: set[str] = set()
        self._epoch = 0
        self._proposal = ""  # the id of the proposal that awaits an answer
        # These say when each activity is next due, on the monotonic clock.
        self._cycle_at = self._reasons_at = self._heartbeat_at = self._full_update_at = 0.0
        self._refresh_at = 0.0

    async def schedule(self) -> None:
        channel = asyncio.create_task(self._channel.run(self._on_query, self._resend_everything))
        try:
            await first_to_end(asyncio.shield(channel), self._work())
        finally:
            # With three heads, a standby is about to schedule, and should not wait for this.
            if not self._settings.redis.replicated:
                with suppress(TimeoutError):
                    leaving = self._send(PendingReasons(leaving=True))
                    await asyncio.wait_for(leaving, _ANSWER_SECONDS)
            channel.cancel()

    async def follow(self) -> None:
        """Keeps the view current, also in a standby and through a change of the primary."""
        credential = self._settings.credential("scheduler")
        reconnector = Reconnector(self._settings.redis, credential, self._log)
        replicated = self._settings.redis.replicated
        block = _REPLICATED_BLOCK_MILLISECONDS if replicated else _BLOCK_MILLISECONDS
        followed: tuple[EventLogReader, ClusterView] | None = None

        async def load_and_follow(redis: RedisSettings) -> None:
            nonlocal followed
            try:
                async with RedisConnection.open(redis, credential) as connection:
                    if not (followed and await followed[0].resume(connection)):
                        followed, reader = None, EventLogReader(connection)
                        followed = reader, await self._load(reader)
                    self._view = followed[1]
                    self._resend_everything()
                    reconnector.connected(connection)
                    while True:
                        for event in await followed[0].next_events(block):
                            self._on_event(followed[1], event)
            except (FellBehind, AwaitingMigration):
                followed = None
                raise
            finally:
                self._view = self._cycle = None

        await reconnector.run(load_and_follow)

    async def _load(self, event_log: EventLogReader) -> ClusterView:
        view = ClusterView()
        # A thread loads the jobs, since a million would block the event loop for longer than the
        # connection to Redis may stay silent.
        await asyncio.to_thread(view.load, await event_log.read_rows(view.keep))
        self._publisher = ReasonPublisher()
        self._log.system(f"loaded {len(view.jobs)} jobs, {len(view.cluster.nodes)} nodes")
        return view

    def _on_event(self, view: ClusterView, event: LogEvent) -> None:
        if event.epoch != self._epoch:
            self._epoch = event.epoch
            self._resend_everything()
        answered = bool(self._proposal) and event.answered == self._proposal
        if event.changes and view.apply(event.changes):
            self._cycle = None
        if answered:
            self._proposal = ""
        # If the server refused everything and nothing changed, asking again at once would spin.
        if not self._proposal and self._cycle is None:
            self._cycle_at = 0.0
            self._wake.set()

    def _resend_everything(self) -> None:
        self._proposal = ""
        self._cycle_at = self._heartbeat_at = self._full_update_at = 0.0
        self._wake.set()

    def _on_query(self, query: SchedulerQuery) -> None:
        if self._view:
            try:
                self._cycle = self._cycle or run_cycle(self._view, time.time())
                result = answer(self._cycle, query)
            except Exception:
                self._log_once("answering a question", traceback.format_exc())
                result = Refusal(Code.INTERNAL, "the scheduler's log has the details")
            self._channel.post(SchedulerReply(query.ticket, result))

    def _log_once(self, activity: str, details: str) -> None:
        if details not in self._logged:
            self._logged.add(details)
            self._log.error(f"an internal error came up while {activity}: {details}")

    async def _work(self) -> NoReturn:
        while True:
            self._wake.clear()
            delay = (
                await self._step() - time.monotonic() if self._view else SCHEDULER_HEARTBEAT_SECONDS
            )
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self._wake.wait()

    async def _step(self) -> float:
        """Does what is due, and returns the time at which the next thing is due."""
        if self._view and time.monotonic() >= self._cycle_at:
            await self._propose(self._view)
        began = time.monotonic()
        changes = PendingReasons()
        if self._cycle and began >= self._reasons_due():
            changes = self._update_reasons(self._cycle, began)
        for details in self._view.job_queue.faults.values() if self._view else ():
            self._log_once("placing a job, so it and its like are passed over", details)
        if began >= self._full_update_at:
            changes = replace(self._publisher.complete(), capabilities=OWN_CAPABILITIES)
            self._full_update_at = began + _FULL_UPDATE_SECONDS
        if changes != PendingReasons() or began >= self._heartbeat_at:
            self._heartbeat_at = began + SCHEDULER_HEARTBEAT_SECONDS
            # A new server announces its epoch before it has loaded and begun to listen.
            if not await self._send(changes):
                self._full_update_at = began + _RETRY_SECONDS
        return min(self._cycle_at, self._heartbeat_at, self._full_update_at, self._reasons_due())

    def _reasons_due(self) -> float:
        if not self._cycle or self._publisher.current:
            return inf
        if self._publisher.can_wait(self._cycle):
            return max(self._reasons_at, self._refresh_at)
        return self._reasons_at

    def _update_reasons(self, cycle: Cycle, began: float) -> PendingReasons:
        """A bug in the reasons must not keep any job from starting."""
        try:
            changes = self._publisher.update(cycle)
        except Exception:
            self._log_once("working out why jobs wait", traceback.format_exc())
            self._reasons_at, self._full_update_at = began + SCHEDULER_HEARTBEAT_SECONDS, 0.0
            return PendingReasons()
        took = (now := time.monotonic()) - began
        self._reasons_at = now + _REASONS_PAUSE_FACTOR * took
        pause = max(_REFRESH_PAUSE_FACTOR * took, _LEAST_REFRESH_SECONDS)
        self._refresh_at = now + min(pause, _MOST_REFRESH_SECONDS)
        if self._publisher.has_put_off and not self._proposal:
            self._cycle_at = min(self._cycle_at, began + _PUT_OFF_SECONDS)
        return changes

    async def _send(self, message: PendingReasons | Proposal) -> bool:
        """Returns whether a server was listening."""
        try:
            return await self._channel.send(message)
        except RedisUnavailable:
            return False

    async def _propose(self, view: ClusterView) -> None:
        now = time.time()
        cycle = self._cycle = run_cycle(view, now)
        self._publisher.outdate()
        if not (cycle.placements or cycle.recalls):
            # Time alone changes priorities, and begins and ends reservations.
            reservations = view.cluster.reservations.values()
            edges = (at - now for r in reservations for at in (r.start, r.end or 0) if at > now)
            self._proposal = ""
            self._cycle_at = time.monotonic() + min([SCHEDULER_HEARTBEAT_SECONDS, *edges])
            return
        self._proposal = uuid.uuid4().hex
        self._cycle_at = time.monotonic() + _ANSWER_SECONDS
        if not await self._send(Proposal(self._proposal, cycle.placements, cycle.recalls)):
            self._cycle_at = min(self._cycle_at, time.monotonic() + _RETRY_SECONDS)


async def serve(settings: Settings, log: Log) -> None:
    settings.credential("scheduler")
    notify_ready()
    scheduler = Scheduler(settings, log)
    await first_to_end(
        scheduler.follow(),
        while_holding_lease(settings, log, scheduler.schedule),
        announce_reader(settings, "scheduler"),
    )
