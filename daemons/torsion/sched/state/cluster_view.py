"""The scheduler's copy of the cluster, with the indexes that make a cycle cheap."""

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
from torsion.sched.policy.fairshare import FairShare, FairShareKeys
from torsion.sched.policy.limits import Claim, Limits
from torsion.sched.policy.timeline import OPEN_ENDED, Amount
from torsion.sched.state.job_queue import JobQueue, ShapeGroup, order_key_of
from torsion.sched.state.nodes import SchedNode, SchedNodes
from torsion.sched.state.sched_job import SchedJobs

_MAX_DEMANDS = 50_000  # The cache also holds the demands of jobs that have left.

NodeAmounts = Sequence[tuple[SchedNode, Amount]]


class Allocation(NamedTuple):
    """All that one run holds."""

    amounts: NodeAmounts
    claims: tuple[Claim, ...]
    share_keys: FairShareKeys
    slots: int
    since: float
    until: float


class ClusterView:
    def __init__(self, snapshot: Iterable[Change] = ()) -> None:
        self.cluster = Cluster()
        self.nodes = SchedNodes()
        self.fair_share = FairShare()
        self.job_queue = JobQueue(self.cluster, self.fair_share)
        self.backlog, self.hosts = self.job_queue, self.nodes
        self.backfill_depth = 0
        self._sched_jobs = SchedJobs()
        self._limits = Limits(self.cluster)
        self._demands = Demands(self.cluster, self.nodes, self._limits)
        self._allocations: dict[Hashable, Allocation] = {}
        self._kill_delays: dict[str, int] = {}  # by queue, as used for the allocations
        self._assumed = 0
        self._reconfigured = self._rearranged = True
        self.apply(sorted(snapshot, key=_loading_order))

    def apply(self, changes: Iterable[Change]) -> None:
        self._forget_assumptions()
        for change in changes:
            table, row = change.table, change.row
            if isinstance(row, Job):
                row = None if row.ended else self._sched_jobs.of(row)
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
                    self.nodes.put(row)
                    for run_id in self.cluster.load(row.name).parts:  # One may be exclusive.
                        self._on_run(str(run_id), self.cluster.runs[str(run_id)])
                elif table is Table.NODES:
                    self.nodes.remove(change.key)
                self._reconfigured |= table in (Table.SETTINGS, Table.QUEUES)
                self._rearranged = True

    def prepare(self, now: float) -> None:
        """Rebuilds the indexes before a cycle, once for any number of changes to the settings."""
        self._forget_assumptions()
        settings = self.cluster.settings
        if self._reconfigured:
            self.backfill_depth = settings.number("backfill_depth") or 0
            self.fair_share.configure(settings)
            self.job_queue.configure()
            limits, queues = Limits(self.cluster), self.cluster.queues
            delays = {name: self.cluster.queue_number(name, "kill_delay") for name in queues}
            if delays != self._kill_delays or not self._limits.same_as(limits):
                self._limits, self._kill_delays = limits, delays
                for key, run in self.cluster.runs.items():
                    self._on_run(key, run)
        if self._rearranged or len(self._demands) > _MAX_DEMANDS:
            self.nodes.arrange(spread=settings.text("node_pack") == "False")
            self._demands = Demands(self.cluster, self.nodes, self._limits)
            for group in self.job_queue.groups.values():
                group.demand = None
        self._reconfigured = self._rearranged = False
        self.fair_share.assess(now, self.nodes.slots)

    def demand(self, group: ShapeGroup) -> Demand:
        if group.demand is None:
            group.demand = self._demands.of(group.sample)
        return group.demand

    def assume(self, allocation: Allocation) -> None:
        """Counts a proposed start as made, until the next change or cycle."""
        self._occupy(self._assumed, allocation)
        self._assumed += 1

    def _forget_assumptions(self) -> None:
        while self._assumed:
            self._assumed -= 1
            self._vacate(self._assumed)

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        self.job_queue.replace(old, new)
        if old and new and old.shape != new.shape:  # its walltime may have been extended
            for run in self.cluster.runs_of(new.number):
                self._on_run(run.key, run)

    def _on_run(self, key: str, run: Run | None) -> None:
        had = self._allocations.get(key)
        job = run and self.cluster.jobs.get(run.id.job)
        if run and not job:
            return  # A run never outlasts its job, so its removal follows.
        # A command from clusrun takes no slot, and counts against no limit.
        allocation = self._allocation(run, job) if run and job and run.slots else None
        if allocation != had:
            if had:
                self._vacate(key)
            if allocation:
                self._occupy(key, allocation)

    def _allocation(self, run: Run, job: Job) -> Allocation:
        amounts = [
            (node, (node.capacity[0] if run.exclusive else len(p.slots), len(p.gpus), p.memory))
            for p in run.parts
            if (node := self.nodes.by_name.get(p.node))
        ]
        try:
            job = job.for_run(run)
            walltime, claims = (
                0 if run.suspended else job.request.walltime,
                self._limits.claims(job),
            )
        except Exception:  # its nodes are taken all the same
            self.job_queue.skip_after_error(job.shape)
            walltime, claims = 0, ()
        until = run.started_at + (self.cluster.longest_run(job.queue, walltime) or OPEN_ENDED)
        return Allocation(
            amounts, claims, self.fair_share.share_keys(job), run.slots, run.started_at, until
        )

    def _occupy(self, holder: Hashable, allocation: Allocation) -> None:
        self._allocations[holder] = allocation
        for node, amount in allocation.amounts:
            self.nodes.hold(node, holder, allocation.until, amount)
        for pool, count in allocation.claims:
            pool.hold(holder, allocation.until, count)
        self.fair_share.count_running(allocation.share_keys, allocation.slots, allocation.since)

    def _vacate(self, holder: Hashable) -> None:
        allocation = self._allocations.pop(holder)
        for node, _ in allocation.amounts:
            self.nodes.release(node, holder)
        for pool, _ in allocation.claims:
            pool.release(holder)
        self.fair_share.count_running(allocation.share_keys, -allocation.slots, allocation.since)


_TABLE_ORDER = {table: position for position, table in enumerate(Table)}


def _loading_order(change: Change) -> tuple[int, tuple[float, ...]]:
    """Jobs are loaded in queue order, so that each is appended to its group."""
    order_key = order_key_of(change.row) if isinstance(change.row, Job) else None
    return _TABLE_ORDER[change.table], order_key or ()
