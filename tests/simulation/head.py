"""The real decisions of pbs_server and pbs_sched, around a store in memory."""

from itertools import count

import msgspec
from msgspec.structs import astuple

from tests.simulation.checker import require
from tests.simulation.world import Process
from tests.support.checked_state import CheckedState
from tests.support.history import FakeHistoryStore
from tests.support.server import SITE
from torsion.bus.store.event_log import decode_change
from torsion.protocol.client.requests import Request
from torsion.protocol.envelopes import ToClient, ToMom
from torsion.protocol.mom import Heartbeat, Order, StartRun
from torsion.protocol.scheduler import SCHEDULER_HEARTBEAT_SECONDS, PendingReasons, Proposal
from torsion.protocol.store.packs import PAGE_SIZE
from torsion.protocol.store.tables import FOLLOWED, ROW_TYPES, Change, Table
from torsion.sched.policy.cycle import run_cycle
from torsion.sched.state.cluster_view import ClusterView
from torsion.server import router
from torsion.server.core import packing, timers
from torsion.server.core.access import PrefetchedHistory
from torsion.server.core.depend import dependencies

_SYNC_SECONDS = 0.004


class Store:
    def __init__(self):
        self.rows = {table: {} for table in Table}
        self.history = {}
        self.rest = FakeHistoryStore(self.history)
        self.epoch = 0
        self.standby = None  # the state of a server that follows the commits, if there is one

    def commit(self, commit):
        for change in commit.changes:
            self.rows[change.table].pop(change.key, None)
            if change.row:
                self.rows[change.table][change.key] = msgspec.msgpack.encode(change.row)
            if self.standby:
                data = self.rows[change.table].get(change.key)
                self.standby.apply(*astuple(decode_change(change.table, change.key, data)))
        for write in commit.writes:
            self.rest.take(write)

    def load(self, tables, rng):
        """Redis returns a table's rows in no order."""
        for table in tables:
            for key, data in rng.sample(list(self.rows[table].items()), len(self.rows[table])):
                yield Change(table, key, msgspec.msgpack.decode(data, type=ROW_TYPES[table]))


def _loaded(changes):
    state = CheckedState(SITE)
    for change in changes:
        state.apply(change.table, change.key, change.row)
    return state


class Server(Process):
    def __init__(self, cluster):
        super().__init__(cluster.world)
        self._cluster, store = cluster, cluster.store
        store.epoch += 1
        self._epoch, self._serials = store.epoch, count(1)
        self._loaded_at = self.world.now
        self._inbox, self._busy, self._tick_due = [], False, False
        changes = list(store.load(Table, self.world.rng))
        self.state = store.standby or _loaded(changes)
        store.standby = _loaded(changes) if store.epoch % 2 else None
        self.state.now = cluster.wall_clock()
        timers.on_loaded(self.state)
        self.after(0, self.every, 2, self._tick)

    def receive(self, incoming):
        if isinstance(incoming.message, Heartbeat):
            self._cluster.nodes[incoming.host].was_heard()
        self._inbox.append(incoming)
        self._decide()

    def _tick(self):
        self._tick_due = True
        self._decide()

    def _decide(self):
        state, history = self.state, self._cluster.store.history
        if self._busy or not (self._inbox or self._tick_due):
            return
        state.now, state.seconds_since_load = (
            self._cluster.wall_clock(),
            self.world.now - self._loaded_at,
        )
        batch, self._inbox = self._inbox, []
        to_pack = self._read_for_packing() if self._tick_due else {}
        for incoming in batch:
            body = incoming.message.body if isinstance(incoming.message, Request) else None
            wanted = router.jobs_to_prefetch(state, body) if body else ()
            jobs = {each: history[each] for each in wanted if each in history}
            wanted = router.parents_to_prefetch(state, body, jobs) if body else ()
            jobs |= {each: history[each] for each in wanted if each in history}
            router.handle(state, incoming, PrefetchedHistory(jobs))
        dependencies.settle(state)
        if self._tick_due:
            self._tick_due = timers.tick(state) | timers.archive(state)
        for page, contents in to_pack.items():
            packing.pack_page(state, page, contents)
        if to_pack and state.receipts:
            packing.pack_receipts(state, list(state.receipts.values()))
        effects = state.take()
        require(not state.unlisted, "every change of state is in the tables", state.unlisted)
        assert not state.soft_state.set_aside, effects.log
        if effects.commit:
            self._busy = True
            self.after(_SYNC_SECONDS, self._commit, effects)
        else:
            self._send_outgoing(effects)

    def _read_for_packing(self):
        """The queue is short here, so any job that could be packed is, at half of the ticks."""
        state, by_page = self.state, {}
        for job in state.jobs.rows.values() if self.world.rng.random() < 0.5 else ():
            if packing.only_waits(job):
                contents = self._cluster.store.rest.contents(job)
                by_page.setdefault(job.number // PAGE_SIZE, []).append(contents)
        return by_page

    def _commit(self, effects):
        if self.world.fault_occurs("server crash before a commit", 0.002):
            self._cluster.server.crash()
            return
        self._cluster.commit(effects.commit)
        self._send_outgoing(effects)
        self._busy = False
        self.after(0, self._decide)

    def _send_outgoing(self, effects):
        for envelope in effects.outgoing:
            if self.world.fault_occurs("server crash before a reply or order", 0.002):
                self._cluster.server.crash()
                return
            if isinstance(envelope, ToClient):
                self.world.send(self._cluster.users, envelope.reply)
            elif isinstance(envelope, ToMom):
                if isinstance(start := envelope.instruction, StartRun):
                    script = start.launch.task.script or start.launch.task.definition
                    uses = self._cluster.store.rest.blob_uses[script]
                    require(uses > 0, "a job that starts has its script", start.launch.job_id)
                order = Order(self._epoch, next(self._serials), envelope.instruction)
                self._cluster.nodes[envelope.node].deliver(order)


class Scheduler(Process):
    def __init__(self, cluster):
        super().__init__(cluster.world)
        self._cluster = cluster
        self._view = ClusterView(cluster.store.load(FOLLOWED, self.world.rng))
        self._unread = []
        self.after(0, self.every, SCHEDULER_HEARTBEAT_SECONDS, self._beat)

    def follow(self, commit):
        """The event log loses nothing and keeps its order, but may be read late."""
        if changes := [change for change in commit.changes if change.table in FOLLOWED]:
            self._unread.append(changes)
            if len(self._unread) == 1:
                behind = self.world.fault_occurs("scheduler behind", 0.02)
                self.after(self.world.rng.uniform(0, 10) if behind else 0.001, self._read)

    def _read(self):
        unread, self._unread = self._unread, []
        for changes in unread:
            self._view.apply(changes)
        self._propose()

    def _beat(self):
        self._cluster.send_to_server("", PendingReasons())
        self._propose()

    def _propose(self):
        if self.world.fault_occurs("scheduler crash", 0.002):
            self._cluster.scheduler.crash()
        elif (
            cycle := run_cycle(self._view, self._cluster.wall_clock())
        ).placements or cycle.recalls:
            proposal = Proposal(str(self.world.steps), cycle.placements, cycle.recalls)
            self._cluster.send_to_server("", proposal)
        assert not self._view.job_queue.faults
