"""The scheduler's copy of the cluster, with the indexes that make a cycle cheap."""

from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from torsion.model.cluster.fair_share_usage import FairShareUsage
from torsion.model.cluster.node import Node
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.preemption import Preemption
from torsion.model.job.run import Part, Run
from torsion.model.resources.placement import NodeAllocation
from torsion.model.resources.resource_names import limit
from torsion.protocol.store.live_tables import ClusterWithoutJobs, replace_row
from torsion.protocol.store.packs import Gaps, Pack, SharedRequest
from torsion.protocol.store.tables import PACK_TABLES, TABLE_OF, Change, Row, Table
from torsion.sched.policy.demands import Demand, Demands, claims_of
from torsion.sched.policy.fairshare import FairShare
from torsion.sched.policy.limits import Limits
from torsion.sched.policy.reservations import Calendar
from torsion.sched.policy.timeline import OPEN_ENDED
from torsion.sched.state.allocation import SchedAllocation
from torsion.sched.state.families import Families
from torsion.sched.state.job_queue import JobQueue, ShapeGroup
from torsion.sched.state.nodes import SchedNode, SchedNodes
from torsion.sched.state.sched_job import SchedJob, SchedJobMaker, Shape
from torsion.sched.state.sched_jobs import SchedJobs
from torsion.sched.state.victims import Victims

_MAX_DEMANDS = 50_000  # The cache also holds the demands of jobs that have left.


class ClusterView:
    def __init__(self, snapshot: Iterable[Change] = ()) -> None:
        self.cluster = ClusterWithoutJobs()
        self.jobs = SchedJobs()  # those that have not ended
        self.nodes = SchedNodes()
        self.fair_share = FairShare()
        self.job_queue = JobQueue(self.cluster, self.jobs, self.fair_share)
        self.families = Families(self.job_queue)
        self.victims = Victims()
        self.backfill_depth = 0
        self._job_maker = SchedJobMaker()
        self._limits = Limits(self.cluster)
        self._holder_shapes: dict[Hashable, Shape] = {}
        self.calendar = Calendar(self.nodes, self._holder_shapes)
        self._demands = Demands(self.cluster, self.nodes, self._limits, self.calendar)
        self._allocations: dict[Hashable, SchedAllocation] = {}
        self._kill_delays: dict[str, int] = {}  # by queue, as used for the allocations
        self._room_kinds: dict[object, int] = {}
        self._assumed = 0
        self._reconfigured = self._rearranged = True
        self.load(kept for change in snapshot if change.row and (kept := self.keep(change.row)))

    def keep(self, row: Row) -> Row | SchedJob | None:
        """What `load` needs of a row. Calling it on each row as it is read saves memory."""
        match row:
            case Job():
                return self._sched_job(row)
            case SharedRequest():
                return self._job_maker.make(row.outline)
            case Pack():
                return replace(row, names=b"", data=b"")
        return row

    def load(self, rows: Iterable[Row | SchedJob]) -> None:
        """Fills an empty view with what `keep` made of the rows of a snapshot."""
        for row in sorted(rows, key=_loading_order):
            match row:
                case SchedJob() if row.number < 0:
                    self.jobs.requests[-row.number] = row
                case SchedJob():
                    self.job_queue.replace(self._on_job(row.number, row), row)
                case Pack() | Gaps():
                    self.jobs.packs.apply(TABLE_OF[type(row)], row.key, row)
                case _:
                    self._on_row(TABLE_OF[type(row)], row.key, row)
        self.job_queue.add_packed(self.jobs.packed_order_keys())

    def apply(self, changes: Iterable[Change]) -> bool:
        """Returns whether the last cycle is now out of date.

        The queue learns only of the net change, so a job that is packed keeps its place.
        """
        changed = self._assumed > 0
        self._forget_assumptions()
        before: dict[int, SchedJob | None] = {}
        for change in changes:
            if isinstance(row := change.row, Job):
                before.setdefault(row.number, self._on_job(row.number, self._sched_job(row)))
            elif change.table is Table.JOBS:
                # A job may also leave its pack and the tables in one commit, and so have no row.
                if old := self._on_job(int(change.key), None):
                    before.setdefault(old.number, old)
            elif change.table in PACK_TABLES:
                self._on_packs(change, before)
            else:
                changed |= self._on_row(change.table, change.key, row)
        for number, old in before.items():
            if (new := self.jobs.get(number)) != old:
                self.job_queue.replace(old, new)
                changed = True
        return changed

    def prepare(self, now: float) -> None:
        """Rebuilds the indexes before a cycle, once for any number of changes to the settings."""
        self._forget_assumptions()
        settings, groups = self.cluster.settings, self.job_queue.groups
        if self._reconfigured:
            self.backfill_depth = settings.number("backfill_depth") or 0
            self.fair_share.configure(settings)
            self.job_queue.configure()
            limits, queues = Limits(self.cluster), self.cluster.queues
            delays = {name: self.cluster.queue_number(name, "kill_delay") for name in queues}
            new_victims = self.victims.configure(self.cluster)
            if new_victims or delays != self._kill_delays or not self._limits.same_as(limits):
                self._limits, self._kill_delays = limits, delays
                for key, run in self.cluster.runs.items():
                    self._on_run(key, run)
                for key, claim in self.cluster.preemptions.items():
                    self._on_preemption(key, claim)
        if (
            self._rearranged
            or len(self._demands) + len(self._room_kinds) > _MAX_DEMANDS + 5 * len(groups)
            or not self.calendar.is_current(now)
        ):
            self.cluster.reservations = self.calendar.renew(now)
            self.nodes.arrange(spread=settings.text("node_pack") == "False")
            self._demands = Demands(self.cluster, self.nodes, self._limits, self.calendar)
            for group in groups.values():
                group.demand, group.room_kind = None, 0
            self.families.forget_bounds()
            self._room_kinds.clear()
        self._reconfigured = self._rearranged = False
        self._limits.update_budgets(now)
        self.fair_share.assess(now, self.nodes.slots)
        self.job_queue.assess(now, self.nodes.slots)

    def demand(self, group: ShapeGroup) -> Demand:
        if group.demand is None:
            demand = group.demand = self._demands.of(group.shape)
            queue, counts = group.shape.queue, tuple(c.count for c in demand.request.chunks)
            room = (
                demand.pieces,
                counts,
                demand.slots,
                demand.duration,
                queue in self.victims.preempts and queue,
            )
            group.room_kind = self._room_kinds.setdefault(room, len(self._room_kinds) + 1)
        return group.demand

    def assume(self, allocation: SchedAllocation) -> None:
        """Counts a proposed start as made, until the next change or cycle."""
        self._occupy(self._assumed, allocation)
        self._assumed += 1

    def _forget_assumptions(self) -> None:
        while self._assumed:
            self._assumed -= 1
            self._vacate(self._assumed)

    def _sched_job(self, job: Job) -> SchedJob | None:
        return None if job.ended else self._job_maker.make(job)

    def _on_job(self, number: int, new: SchedJob | None) -> SchedJob | None:
        """Returns the job that was there."""
        old = self.jobs.rows.get(number)
        if new:
            self.jobs.rows[number] = new
        elif old:
            del self.jobs.rows[number]
        # A change to the job, such as a longer walltime, changes the shape of every task.
        if old and new and old.tasks and old.tasks[0].shape.key != new.tasks[0].shape.key:
            for run in self.cluster.runs_of(number):
                self._on_run(run.key, run)
        return old

    def _on_packs(self, change: Change, before: dict[int, SchedJob | None]) -> None:
        jobs, row = self.jobs, change.row and self.keep(change.row)
        if isinstance(row, SchedJob):
            jobs.requests[-row.number] = row
        elif change.table is Table.REQUESTS:
            jobs.requests.pop(int(change.key), None)
        else:
            moved = jobs.packs.apply(change.table, change.key, row)
            for number, entry in moved.jobs:
                before.setdefault(number, jobs.packed(number, entry) if moved.sign < 0 else None)

    def _on_row(self, table: Table, key: str, row: Row | None) -> bool:
        """Returns whether the change could matter to a cycle."""
        if table is Table.RESERVATIONS:  # `prepare` gives `cluster` their next occurrences.
            replace_row(self.calendar.rows, key, row)
            self._rearranged = True
            return True
        old = self.cluster.apply(table, key, row)
        if table is Table.RUNS:
            if isinstance(old, Run) and isinstance(row, Run) and _has_only_begun(old, row):
                return False
            self._on_run(key, row if isinstance(row, Run) else None)
            if self.cluster.preempted and isinstance(run := row or old, Run):
                self._recount_lenders(run)
        elif table is Table.PREEMPTIONS:
            self._on_preemption(key, row if isinstance(row, Preemption) else None)
        elif isinstance(row, FairShareUsage):
            self.fair_share.record(row)
        elif isinstance(old, FairShareUsage):
            self.fair_share.record(replace(old, slot_seconds=0.0))
        else:
            if isinstance(row, Node):
                self.nodes.put(row)
                # An exclusive run holds all of the node's slots, whose number may have changed.
                for run_id in self.cluster.load(row.name).parts:
                    self._on_run(str(run_id), self.cluster.runs[str(run_id)])
            elif table is Table.NODES:
                self.nodes.remove(key)
            self._reconfigured |= table in (Table.SETTINGS, Table.QUEUES)
            self._rearranged = True
        return True

    def _on_run(self, key: str, run: Run | None) -> None:
        job = run and self.jobs.get(run.id.job)
        if run and not job:
            return  # A run never outlasts its job, so its removal follows.
        # A command from clusrun takes no slot, and counts against no limit.
        allocation = self._allocation(run, job) if run and job and run.slots else None
        self._replace(key, allocation)
        if self.victims.rules or self.victims.by_key:
            self.victims.put(key, run, allocation)

    def _recount_lenders(self, changed: Run) -> None:
        """A suspended victim holds those of its slots that no other run is using."""
        for part in changed.parts:
            for lender in self.cluster.load(part.node).lenders.values():
                self._on_run(lender.key, lender)

    def _on_preemption(self, key: str, claim: Preemption | None) -> None:
        """Room that is held for a job counts as its run, on top of the victims that are left."""
        allocation = None
        if claim and (job := self.jobs.get(claim.job)):
            run_id = RunId(claim.job, claim.task, claim.member, 0)
            parts = tuple(map(_part_for, claim.shares))
            run = Run(run_id, parts, claim.due_at, claim.exclusive)
            allocation = self._allocation(run, job)
        self._replace((Table.PREEMPTIONS, key), allocation)

    def _replace(self, holder: Hashable, allocation: SchedAllocation | None) -> None:
        had = self._allocations.get(holder)
        if allocation != had:
            if had:
                self._vacate(holder)
            if allocation:
                self._occupy(holder, allocation)

    def _allocation(self, run: Run, job: SchedJob) -> SchedAllocation:
        begun = run if run.id.attempt else None  # Otherwise it stands for room that is held.
        amounts = [
            (node, (self._slots_held(run, part, node), _gpus_held(run, part, node), part.memory))
            for part in run.parts
            if (node := self.nodes.by_name.get(part.node))
        ]
        shape = job.task(run.id.task).shape
        try:
            # A run keeps the limit that it started with when other members are rerun with another.
            own = None if run.resources is None else limit(run.resources, "walltime")
            walltime = 0 if run.suspended else shape.request.walltime if own is None else own
            claims = claims_of(self.cluster, self.nodes, self._limits, shape, run.parts, begun)
        except Exception:  # The run holds its nodes all the same.
            self.job_queue.skip_after_error(shape.key)
            walltime, claims = 0, ()
        since = run.started_at + run.paused_seconds
        until = since + (self.cluster.longest_run(shape.queue, walltime) or OPEN_ENDED)
        if run.preempted and run.lost_to_preemption:
            until = min(until, run.preempted.due_at)
        rate = run.charge.rate if run.charge else run.slots
        return SchedAllocation(
            amounts,
            claims,
            self.fair_share.share_keys(shape),
            0 if run.lent_at else rate,
            since,
            until,
            shape,
        )

    def _slots_held(self, run: Run, part: Part, node: SchedNode) -> int:
        if run.lent_at:
            return len(self.cluster.load(part.node).lent_slots(node.row)[run.id])
        return node.capacity[0] if run.exclusive else len(part.slots)

    def _occupy(self, holder: Hashable, allocation: SchedAllocation) -> None:
        self._allocations[holder] = allocation
        self._holder_shapes[holder] = allocation.shape
        for node, amount in allocation.amounts:
            self.nodes.hold(node, holder, allocation.until, amount)
        for pool, count in allocation.claims:
            pool.hold(holder, allocation.until, count)
        self.fair_share.count_running(allocation.share_keys, allocation.rate, allocation.since)

    def _vacate(self, holder: Hashable) -> None:
        allocation = self._allocations.pop(holder)
        del self._holder_shapes[holder]
        for node, _ in allocation.amounts:
            self.nodes.release(node, holder)
        for pool, _ in allocation.claims:
            pool.release(holder)
        self.fair_share.count_running(allocation.share_keys, -allocation.rate, allocation.since)


def _gpus_held(run: Run, part: Part, node: SchedNode) -> int:
    """Room that is held has no attempt yet, and its GPUs' numbers are made up."""
    return node.row.working_among(part.gpus) if part.gpus and run.id.attempt else len(part.gpus)


def _has_only_begun(old: Run, new: Run) -> bool:
    """What a part holds never changes, so such a run need not be counted again."""
    has_begun = new.began and not old.began
    return has_begun and replace(new, began=False, session=0, parts=old.parts) == old


def _part_for(share: NodeAllocation) -> Part:
    return Part(
        share.node,
        tuple(range(share.slots)),
        tuple(range(share.gpus)),
        share.memory,
        counted=share.counted,
    )


_TABLE_ORDER = {table: position for position, table in enumerate(Table)}


def _loading_order(row: Row | SchedJob) -> tuple[int, tuple[float, ...]]:
    """Jobs are loaded in queue order, so that each is appended to its group."""
    if isinstance(row, SchedJob):
        return _TABLE_ORDER[Table.JOBS], row.order_key or ()
    return _TABLE_ORDER[TABLE_OF[type(row)]], ()
