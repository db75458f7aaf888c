"""The scheduler's copy of the cluster, with the indexes that make a pass cheap."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from torsion.model.cluster.node import Node
from torsion.model.cluster.sharing import FairShareUsage
from torsion.model.job.job import Job
from torsion.model.job.run import Run
from torsion.protocol.store.live_tables import Cluster
from torsion.protocol.store.tables import Change, Table
from torsion.sched.policy.demands import Demand, Demands
from torsion.sched.policy.fairshare import FairShare, Tabs
from torsion.sched.policy.limits import Claim, Limits
from torsion.sched.policy.timeline import OPEN_ENDED, Amount
from torsion.sched.state.job_queue import JobQueue, ShapeGroup, ticket_of
from torsion.sched.state.nodes import SchedNode, SchedNodes
from torsion.sched.state.sched_job import SchedJobs

_MOST_DEMANDS = 50_000  # remembered, of jobs present and gone

Takings = Sequence[tuple[SchedNode, Amount]]


class Allocation(NamedTuple):
    """All that one run holds."""

    takings: Takings
    claims: tuple[Claim, ...]
    tabs: Tabs
    slots: int
    since: float
    until: float


class ClusterView:
    def __init__(self, snapshot: Iterable[Change] = ()) -> None:
        self.cluster = Cluster()
        self.hosts = SchedNodes()
        self.fair_share = FairShare()
        self.backlog = JobQueue(self.cluster, self.fair_share)
        self.depth = 0
        self._outlines = SchedJobs()
        self._limits = Limits(self.cluster)
        self._demands = Demands(self.cluster, self.hosts, self._limits)
        self._tenancies: dict[Hashable, Allocation] = {}
        self._kill_delays: dict[str, int] = {}  # by queue, as the tenancies were reckoned
        self._assumed = 0
        self._reconfigured = self._rearranged = True
        self.apply(sorted(snapshot, key=_loading_order))

    def apply(self, changes: Iterable[Change]) -> None:
        self._forget_assumptions()
        for change in changes:
            table, row = change.table, change.row
            if isinstance(row, Job):
                row = None if row.ended else self._outlines.of(row)
            old = self.cluster.apply(table, change.key, row)
            if table is Table.JOBS:
                self._on_job(
                    old if isinstance(old, Job) else None, row if isinstance(row, Job) else None
                )
            elif table is Table.RUNS:
                self._on_run(change.key, row if isinstance(row, Run) else None)
            elif isinstance(row, FairShareUsage):
                self.fair_share.record(row)
            elif isinstance(old, FairShareUsage):
                self.fair_share.record(replace(old, slot_seconds=0.0))
            else:
                if isinstance(row, Node):
                    self.hosts.put(row)
                    for run_id in self.cluster.load(row.name).parts:  # one may hold all its slots
                        self._on_run(str(run_id), self.cluster.runs[str(run_id)])
                elif table is Table.NODES:
                    self.hosts.remove(change.key)
                self._reconfigured |= table in (Table.SETTINGS, Table.QUEUES)
                self._rearranged = True

    def prepare(self, now: float) -> None:
        """Catches up, once for a whole batch, with changes that touch every index."""
        self._forget_assumptions()
        settings = self.cluster.settings
        if self._reconfigured:
            self.depth = settings.number("backfill_depth") or 0
            self.fair_share.configure(settings)
            self.backlog.configure()
            limits, queues = Limits(self.cluster), self.cluster.queues
            delays = {name: self.cluster.queue_number(name, "kill_delay") for name in queues}
            if delays != self._kill_delays or not self._limits.same_as(limits):
                self._limits, self._kill_delays = limits, delays
                for key, run in self.cluster.runs.items():
                    self._on_run(key, run)
        if self._rearranged or len(self._demands) > _MOST_DEMANDS:
            self.hosts.arrange(spread=settings.text("node_pack") == "False")
            self._demands = Demands(self.cluster, self.hosts, self._limits)
            for group in self.backlog.groups.values():
                group.demand = None
        self._reconfigured = self._rearranged = False
        self.fair_share.assess(now, self.hosts.slots)

    def demand(self, group: ShapeGroup) -> Demand:
        if group.demand is None:
            group.demand = self._demands.of(group.sample)
        return group.demand

    def assume(self, tenancy: Allocation) -> None:
        """Counts a proposed start as made, until the next change or plan."""
        self._occupy(self._assumed, tenancy)
        self._assumed += 1

    def _forget_assumptions(self) -> None:
        while self._assumed:
            self._assumed -= 1
            self._vacate(self._assumed)

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        self.backlog.replace(old, new)
        if old and new and old.shape != new.shape:  # its walltime may have been extended
            for run in self.cluster.runs_of(new.number):
                self._on_run(run.key, run)

    def _on_run(self, key: str, run: Run | None) -> None:
        had = self._tenancies.get(key)
        job = run and self.cluster.jobs.get(run.id.job)
        if run and not job:
            return  # a run never outlasts its job, so its removal follows
        # A command from clusrun takes no slot, and counts against no limit.
        tenancy = self._tenancy(run, job) if run and job and run.slots else None
        if tenancy != had:
            if had:
                self._vacate(key)
            if tenancy:
                self._occupy(key, tenancy)

    def _tenancy(self, run: Run, job: Job) -> Allocation:
        takings = [
            (host, (host.whole[0] if run.exclusive else len(p.slots), len(p.gpus), p.memory))
            for p in run.parts
            if (host := self.hosts.by_name.get(p.node))
        ]
        try:
            job = job.for_run(run)
            walltime, claims = (
                0 if run.suspended else job.request.walltime,
                self._limits.claims(job),
            )
        except Exception:  # its nodes are taken all the same
            self.backlog.pass_over(job.shape)
            walltime, claims = 0, ()
        until = run.started_at + (self.cluster.longest_run(job.queue, walltime) or OPEN_ENDED)
        return Allocation(
            takings, claims, self.fair_share.tabs(job), run.slots, run.started_at, until
        )

    def _occupy(self, holder: Hashable, tenancy: Allocation) -> None:
        self._tenancies[holder] = tenancy
        for host, amount in tenancy.takings:
            self.hosts.hold(host, holder, tenancy.until, amount)
        for pool, count in tenancy.claims:
            pool.hold(holder, tenancy.until, count)
        self.fair_share.count_running(tenancy.tabs, tenancy.slots, tenancy.since)

    def _vacate(self, holder: Hashable) -> None:
        tenancy = self._tenancies.pop(holder)
        for host, _ in tenancy.takings:
            self.hosts.release(host, holder)
        for pool, _ in tenancy.claims:
            pool.release(holder)
        self.fair_share.count_running(tenancy.tabs, -tenancy.slots, tenancy.since)


_TABLE_ORDER = {table: position for position, table in enumerate(Table)}


def _loading_order(change: Change) -> tuple[int, tuple[float, ...]]:
    """Jobs in the order of their groups, so that each is appended."""
    ticket = ticket_of(change.row) if isinstance(change.row, Job) else None
    return _TABLE_ORDER[change.table], ticket or ()
