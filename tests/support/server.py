"""Runs the server's handlers on a virtual clock, with a dictionary for a store."""

import asyncio
from itertools import count

import msgspec

from tests.support.history import FakeHistoryStore
from torsion.formats.reasons import sentence
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.cluster.node import Hardware
from torsion.model.job.ids import JobRef
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind, Obit, PartState
from torsion.model.job.spec import Array, Identity, JobSpec
from torsion.model.resources.placement import place
from torsion.protocol.capabilities import OWN_CAPABILITIES
from torsion.protocol.client import requests
from torsion.protocol.client.replies import Refusal
from torsion.protocol.client.task_requests import CreateJob, ListSubtasks, ViewJob
from torsion.protocol.envelopes import Incoming, ToClient, ToMom, ToScheduler
from torsion.protocol.mom import Heartbeat, PartReport, StartRun
from torsion.protocol.scheduler import PendingReasons, Placement, Proposal
from torsion.protocol.store import commits
from torsion.protocol.store.tables import FOLLOWED, ROW_TYPES, Change, Table
from torsion.sched.policy.cycle import run_cycle
from torsion.sched.state.cluster_view import ClusterView
from torsion.server import router
from torsion.server.core import access, guard, timers
from torsion.server.core.earlier_rows import upgraded_jobs
from torsion.server.core.nodes import restore
from torsion.server.core.queries import job_queries
from torsion.server.core.state import FAULT, ServerIdentity, ServerState
from torsion.server.queries.answers import answer_query

ROOT = Identity("root", 0, "root")
ANA = Identity("ana", 1001, "lab", ("lab", "imaging"))
BEN = Identity("ben", 1002, "guests", ("guests",))
SITE = ServerIdentity("head", "head", ("head",), ("root",))
BATCH = """
create queue batch queue_type=e,enabled=t,started=t
set server scheduling=t,default_queue=batch
"""


def ref(text):
    return JobRef.parse(str(text))


def directives(qmgr="", nodes=""):
    return (*parse_nodes_file(nodes.encode(), "nodes"), *parse_declaration(qmgr.encode(), "qmgr"))


class Server:
    def __init__(self, nodes="n1 np=4\nn2 np=4", qmgr=BATCH, state_type=ServerState):
        self.state = state_type(SITE)
        self.state.now = 1_800_000_000.0
        self.rows = {table: {} for table in Table}
        self.history = {}
        self.history_store = FakeHistoryStore(self.history)
        self.view = ClusterView()
        self.writes = []
        self.orders = []
        self.replies = []
        self.scheduler_queries = []
        self.commits = 0
        self.faults = None  # a list, in a test that expects the guard to catch some
        self._ids = count()
        self.ok(requests.Declare(directives(qmgr, nodes)), ROOT)
        for node in self.state.nodes:
            self.beat(node)
        self.tell("", PendingReasons())
        self.orders.clear()

    def tell(self, host, message):
        wire = msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=type(message))
        prefetched = router.NOTHING_PREFETCHED
        if isinstance(wire, requests.Request):
            jobs = self._from_history(router.jobs_to_prefetch(self.state, wire.body))
            jobs |= self._from_history(router.parents_to_prefetch(self.state, wire.body, jobs))
            digests = router.environments_to_prefetch(self.state, wire.body)
            prefetched = access.PrefetchedHistory(jobs, self.history_store.variables(digests))
        router.handle(self.state, Incoming(host, wire), prefetched)
        self._commit()

    def _from_history(self, numbers):
        return upgraded_jobs({n: self.history[n] for n in numbers if n in self.history})

    def ask(self, body, who=ANA, host="head", request_id=None, token=""):
        request_id = request_id or str(next(self._ids))
        self.tell(host, requests.Request(request_id, "c", who, body, token))
        return self.replies.pop().result

    def ok(self, body, who=ANA, host="head"):
        result = self.ask(body, who, host)
        assert not isinstance(result, Refusal), result
        return result

    def refused(self, body, who=ANA, host="head"):
        before = self.commits
        result = self.ask(body, who, host)
        assert isinstance(result, Refusal), result
        assert self.commits == before, "a refusal must change nothing"
        return result

    def qmgr(self, text):
        return self.ok(requests.Configure(directives(text)), ROOT)

    def submit(self, resources="", who=ANA, host="head", **options):
        return int(self.ok(job(resources, **options), who, host).id.split(".")[0].rstrip("[]"))

    def compose(self, *tasks, who=ANA, submit=True, **spec):
        return self.ok(composed(*tasks, submit=submit, **spec), who).job

    def query(self, body, who=ANA):
        request = requests.Request("q", "c", who, body)
        return asyncio.run(answer_query(self.state, self.history_store, "head", request))

    def overview(self, number):
        return self.query(ViewJob(ref(number)), ROOT).job

    def subtasks(self, number, who=ANA, **options):
        return self.query(ListSubtasks(ref(number), output=True, **options), who).subtasks

    def phases(self, number):
        return " ".join(each.phase for each in self.subtasks(number))

    def schedule(self):
        """One pass of the real scheduler, all of which must be accepted. Returns the new runs."""
        before, placements = set(self.state.runs), run_cycle(self.view, self.state.now).placements
        self.tell("", Proposal("p", placements))
        started = [run.id for key, run in self.state.runs.items() if key not in before]
        assert len(started) == len(placements)
        return started

    def beat(self, node, parts=(), spool=None, **options):
        hardware = Hardware(self.state.nodes[node].np, 8 << 30, self.state.nodes[node].gpus)
        spool = f"spool-{node}" if spool is None else spool
        options.setdefault("capabilities", OWN_CAPABILITIES)
        self.tell(node, Heartbeat(spool, self.state.now, hardware, list(parts), **options))

    def placement(self, number):
        state, found = self.state, self.state.jobs[number]
        nodes = [n for n in state.nodes.values() if n.in_service and n.name not in found.avoid]
        task = next(task for task in found.tasks if task.waiting)
        job_for_task = found.for_task(task)
        shares = place(job_for_task.request, map(state.room, nodes))
        return Placement(number, task.id, task.waiting.first, job_for_task.shape, shares)

    def propose(self, number):
        """Places the job's next member as a scheduler would. Returns the run's id, if it starts."""
        before = set(self.state.runs)
        self.tell("", Proposal("p", [self.placement(number)]))
        return next((run.id for key, run in self.state.runs.items() if key not in before), None)

    def start(self, number):
        run_id = self.propose(number)
        for part in reversed(self.state.runs[str(run_id)].parts):
            self.up(run_id, part.node)
        return run_id

    def up(self, run_id, node):
        self.tell(node, PartReport(run_id, f"spool-{node}", up=True, session=77))

    def end(self, run_id, status=0, kind=EndKind.EXITED, reason=None, node=None, output=b""):
        """Ends one part, or by default all of them."""
        parts = self.state.runs[str(run_id)].parts if node is None else ()
        obit = Obit(kind, status, reason, printed=len(output), output=output)
        for name in [node] if node else [p.node for p in parts if p.state is not PartState.UNSENT]:
            self.tell(name, PartReport(run_id, f"spool-{name}", obit=obit))

    def finish(self, number, status=0):
        self.end(self.start(number), status)

    def wait(self, seconds, silent=()):
        """Lets time pass. The scheduler and the nodes that are not `silent` keep reporting."""
        for step in [5] * (seconds // 5) + [seconds % 5]:
            self.state.now += step
            self.state.seconds_since_load += step
            for node in set(self.state.nodes) - set(silent):
                held = self.state.load(node).parts.items()
                up = [run_id for run_id, part in held if part.state is PartState.UP]
                self.beat(node, [PartReport(run_id, f"spool-{node}", up=True) for run_id in up])
            if "scheduler" not in silent:
                self.tell("", PendingReasons())
            guard.retry_due(self.state)
            timers.tick(self.state)
            timers.archive(self.state)
            router.settle_dependencies(self.state)
            self._commit()

    def page(self, who=ROOT, **options):
        requestor = access.identify(self.state, who, "head", access.PrefetchedHistory(self.history))
        return job_queries.list_jobs(self.state, requestor, requests.ListJobs(**options))

    def row(self, job_id):
        return self.page(jobs=(ref(job_id),)).rows[0]

    def status(self, job_id):
        return self.row(job_id).state, self.row(job_id).exit_status

    def comment(self, job_id):
        return sentence(self.row(job_id).reason)

    def written(self, kind):
        return [write for write in self.writes if isinstance(write, kind)]

    def accounting(self):
        return [tuple(each.text.split(";")[:2]) for each in self.written(commits.Accounted)]

    def take_orders(self, kind=StartRun):
        taken, self.orders = self.orders, []
        return [(node, order) for node, order in taken if isinstance(order, kind)]

    def restart(self, restored=""):
        self.state, self.orders = self._loaded(), []
        if restored:
            restore.restore(self.state, restored)
        timers.on_loaded(self.state)
        self._commit()

    def _loaded(self):
        state = type(self.state)(SITE)
        state.now, state.memory_bytes = self.state.now, self.state.memory_bytes
        for table, rows in self.rows.items():
            for key, data in rows.items():
                row = msgspec.msgpack.decode(data, type=ROW_TYPES[table])
                timers.load_row(state, Change(table, key, row))
        return state

    def _commit(self):
        effects = self.state.take()
        assert not getattr(self.state, "unlisted", ()), self.state.unlisted
        for line in effects.log:
            if line.category == FAULT:
                assert self.faults is not None, line.text
                self.faults.append(line)
        self.commits += bool(effects.commit.changes or effects.commit.writes)
        for change in effects.commit.changes:
            self.rows[change.table].pop(change.key, None)
            if change.row:
                self.rows[change.table][change.key] = msgspec.msgpack.encode(change.row)
        self.view.apply(each for each in effects.commit.changes if each.table in FOLLOWED)
        assert self.faults is not None or not self.view.job_queue.faults
        for write in effects.commit.writes:
            self.history_store.take(write)
        self.writes += effects.commit.writes
        self.orders += [each for each in effects.outgoing if isinstance(each, ToMom)]
        self.replies += [each.reply for each in effects.outgoing if isinstance(each, ToClient)]
        self.scheduler_queries += [
            e.inquiry for e in effects.outgoing if isinstance(e, ToScheduler)
        ]

    def check(self):
        """Checks that the state in memory is consistent, and is what a restart would load."""
        state, loaded = self.state, self._loaded()
        for name in ("settings", "queues", "nodes", "jobs", "runs", "counters", "receipts"):
            assert getattr(loaded, name) == getattr(state, name), name
        assert vars(loaded.index.dependants) == vars(state.index.dependants)
        assert +loaded.index.unfinished == +state.index.unfinished
        for name in ("slots", "kept_bytes", "from_clusrun", "begun", "total_memory"):
            assert getattr(loaded.index, name) == getattr(state.index, name), name
        for queue in ("", *state.queues):
            assert +loaded.index.states[queue] == +state.index.states[queue]
        taken = [
            (part.node, kind, unit)
            for run in state.runs.values()
            for part in run.parts
            for kind, units in (("slot", () if run.lent_at else part.slots), ("gpu", part.gpus))
            for unit in units
        ]
        assert len(taken) == len(set(taken)), "a slot or GPU was given twice"
        for each in state.jobs.values():
            for task in each.tasks:
                sets = task.waiting, task.held, task.succeeded, task.failed, task.deleted
                live = [r.id.member for r in state.runs_of(each.number) if r.id.task == task.id]
                assert sorted([*live, *(m for s in sets for m in s)]) == list(task.spec.members)
                assert task.running == len(live)
                assert not task.interrupted - task.deleted
            assert each.ended == (not each.configuring and all(t.over for t in each.tasks))


def composed(*tasks, submit=True, depend="", **spec):
    return CreateJob(JobSpec(**{"name": "work"} | spec), tasks, submit, depend=depend)


def job(resources="", array="", queue="", depend="", hold=False, **spec):
    members, _, limit = array.partition("%")
    asked = dict(pair.split("=", 1) for pair in resources.split(",") if pair)
    return requests.Submit(
        JobSpec(resources=asked, **spec),
        script=b"true\n",
        queue=queue,
        depend=depend,
        hold=hold,
        array=Array(Ranges.parse(members), int(limit or 0)) if array else None,
    )
