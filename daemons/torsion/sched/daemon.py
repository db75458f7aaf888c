"""pbs_sched's shell: Redis and the clock, around the pure policy."""

import asyncio
import time
import traceback
import uuid
from contextlib import suppress
from math import inf
from typing import NoReturn

from torsion.bus.channels.daemon import Backoff, scheduler_channel
from torsion.bus.connection import RedisUnavailable
from torsion.bus.failover.scheduler_lease import in_turn
from torsion.bus.store.event_log import EventLogReader
from torsion.model.errors import Code
from torsion.protocol.client.replies import Refusal
from torsion.protocol.scheduler import (
    OUTLOOK_SECONDS,
    PendingReasons,
    Proposal,
    SchedulerQuery,
    SchedulerReply,
)
from torsion.protocol.store.tables import LogEvent
from torsion.runtime.daemon import notify_ready
from torsion.runtime.logs import Log
from torsion.runtime.settings import Settings
from torsion.runtime.tasks import first_to_end
from torsion.sched.explain.publisher import ReasonPublisher
from torsion.sched.explain.queries import answer
from torsion.sched.policy.cycle import Cycle
from torsion.sched.state.cluster_view import ClusterView
from torsion.sched.state.sched_job import SchedJobs

_ANSWER_SECONDS = 1.0  # after which a proposal counts as lost
_UNHEARD_SECONDS = 0.25  # between attempts while no server listens
_COMPLETE_OUTLOOK_SECONDS = 20.0
_COMMENTARY_REST = 4  # times what the last slice took, so that starting jobs comes first


class Scheduler:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings = settings
        self._log = log
        self._line = scheduler_channel(settings, log)
        self._wake = asyncio.Event()
        self._view: ClusterView | None = None
        self._plan: Cycle | None = None  # while it is still true of the view
        self._commentary = ReasonPublisher()
        self._logged: set[str] = set()
        self._epoch = 0
        self._proposal = ""  # the id of the one in flight
        # When each is next due, on the monotonic clock.
        self._plan_at = self._comment_at = self._beat_at = self._complete_at = 0.0

    async def run(self) -> None:
        line = asyncio.create_task(self._line.run(self._on_inquiry, self._on_new_listener))
        try:
            await first_to_end(asyncio.shield(line), self._follow(), self._work())
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._send(PendingReasons(leaving=True)), _ANSWER_SECONDS)
            line.cancel()

    async def _follow(self) -> NoReturn:
        reconnection = Backoff(self._log)
        while True:
            try:
                async with EventLogReader.open(self._settings) as feed:
                    # In a thread, since a million jobs take longer than Redis may go unheard.
                    self._view = await asyncio.to_thread(
                        ClusterView, await feed.snapshot(SchedJobs().of)
                    )
                    self._commentary = ReasonPublisher()
                    reconnection.succeeded()
                    cluster = self._view.cluster
                    self._log.system(f"loaded {len(cluster.jobs)} jobs, {len(cluster.nodes)} nodes")
                    self._on_new_listener()
                    while True:
                        for event in await feed.next_events():
                            self._on_event(self._view, event)
            except RedisUnavailable as error:
                self._view = self._plan = None
                await reconnection.failed(error)

    def _on_event(self, view: ClusterView, event: LogEvent) -> None:
        if event.epoch != self._epoch:
            self._epoch = event.epoch
            self._on_new_listener()
        answered = bool(self._proposal) and event.answered == self._proposal
        if event.changes:
            view.apply(event.changes)
            self._plan = None
        if answered:
            self._proposal = ""
        # If the server refused everything and nothing changed, asking again at once would spin.
        if not self._proposal and self._plan is None:
            self._plan_at = 0.0
            self._wake.set()

    def _on_new_listener(self) -> None:
        self._proposal = ""
        self._plan_at = self._beat_at = self._complete_at = 0.0
        self._wake.set()

    def _on_inquiry(self, inquiry: SchedulerQuery) -> None:
        if self._view:
            try:
                self._plan = self._plan or Cycle(self._view, time.time())
                result = answer(self._plan, inquiry)
            except Exception:
                self._log_once("answering a question", traceback.format_exc())
                result = Refusal(Code.INTERNAL, "the scheduler's log has the details")
            self._line.post(SchedulerReply(inquiry.ticket, result))

    def _log_once(self, activity: str, details: str) -> None:
        if details not in self._logged:
            self._logged.add(details)
            self._log.error(f"an internal error came up while {activity}: {details}")

    async def _work(self) -> NoReturn:
        while True:
            self._wake.clear()
            delay = await self._step() - time.monotonic() if self._view else OUTLOOK_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self._wake.wait()

    async def _step(self) -> float:
        """Does what is due, and returns when the next thing is."""
        if self._view and time.monotonic() >= self._plan_at:
            await self._propose(self._view)
        began = time.monotonic()
        changes = PendingReasons()
        if self._plan and not self._commentary.current and began >= self._comment_at:
            changes = self._comment(self._plan, began)
        for details in self._view.backlog.faults.values() if self._view else ():
            self._log_once("placing a job, so it and its like are passed over", details)
        if began >= self._complete_at:
            changes = self._commentary.complete()
            self._complete_at = began + _COMPLETE_OUTLOOK_SECONDS
        if changes != PendingReasons() or began >= self._beat_at:
            self._beat_at = began + OUTLOOK_SECONDS
            # A new server announces its epoch before it has loaded and begun to listen.
            if not await self._send(changes):
                self._complete_at = began + _UNHEARD_SECONDS
        behind = self._plan and not self._commentary.current
        return min(
            self._plan_at, self._beat_at, self._complete_at, self._comment_at if behind else inf
        )

    def _comment(self, plan: Cycle, began: float) -> PendingReasons:
        """A bug in the reasons must not keep any job from starting."""
        try:
            changes = self._commentary.update(plan)
        except Exception:
            self._log_once("working out why jobs wait", traceback.format_exc())
            self._comment_at, self._complete_at = began + OUTLOOK_SECONDS, 0.0
            return PendingReasons()
        self._comment_at = time.monotonic() + _COMMENTARY_REST * (time.monotonic() - began)
        return changes

    async def _send(self, message: PendingReasons | Proposal) -> bool:
        """Whether a server was listening."""
        try:
            return await self._line.send(message)
        except RedisUnavailable:
            return False

    async def _propose(self, view: ClusterView) -> None:
        now = time.time()
        plan = self._plan = Cycle(view, now)
        self._commentary.outdate()
        if not plan.placements:
            # Time alone changes priorities, and begins and ends reservations.
            reservations = view.cluster.reservations.values()
            edges = (at - now for r in reservations for at in (r.start, r.end or 0) if at > now)
            self._proposal = ""
            self._plan_at = time.monotonic() + min([OUTLOOK_SECONDS, *edges])
            return
        self._proposal = uuid.uuid4().hex
        self._plan_at = time.monotonic() + _ANSWER_SECONDS
        if not await self._send(Proposal(self._proposal, plan.placements)):
            self._plan_at = min(self._plan_at, time.monotonic() + _UNHEARD_SECONDS)


async def serve(settings: Settings, log: Log) -> None:
    settings.credential("scheduler")
    notify_ready()
    await in_turn(settings, log, lambda: Scheduler(settings, log).run())
