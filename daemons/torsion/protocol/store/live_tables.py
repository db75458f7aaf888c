"""The live tables in memory. The server writes them, and the scheduler keeps a copy."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from torsion.model.cluster.fair_share_usage import FairShareUsage
from torsion.model.cluster.node import RUNS, Node
from torsion.model.cluster.reservation import Reservation
from torsion.model.cluster.settings import Queue, ServerSettings
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.preemption import Preemption
from torsion.model.job.run import Part, Run
from torsion.model.resources.placement import FreeResources, NodeAllocation
from torsion.model.sharing.policy import SharingPolicy
from torsion.protocol.store.job_table import JobTable
from torsion.protocol.store.series_index import SeriesIndex
from torsion.protocol.store.tables import PACK_TABLES, Row, Table


@dataclass(slots=True)
class NodeLoad:
    """What the live runs hold of one node. A run holds all its parts until it has ended."""

    parts: dict[RunId, Part] = field(default_factory=dict)
    slots: set[int] = field(default_factory=set)
    gpus: set[int] = field(default_factory=set)
    memory: int = 0
    exclusive: bool = False
    # These were suspended for other jobs. Their GPUs and memory count above, but not their slots.
    lenders: dict[RunId, Run] = field(default_factory=dict)

    def lent_slots(self, node: Node) -> dict[RunId, set[int]]:
        """The idle slots of each lender. One that several need goes to the last to be suspended."""
        taken, lent = set(range(node.np) if self.exclusive else self.slots), {}
        for run in sorted(self.lenders.values(), key=lambda run: (-run.lent_at, run.id)):
            lent[run.id] = (
                set(range(node.np) if run.exclusive else self.parts[run.id].slots) - taken
            )
            taken |= lent[run.id]
        return lent


_NO_LOAD = NodeLoad()


class ClusterWithoutJobs:
    """The live tables other than the jobs, which the scheduler keeps in a form of its own."""

    def __init__(self) -> None:
        self.settings = ServerSettings()
        self.queues: dict[str, Queue] = {}
        self.nodes: dict[str, Node] = {}
        self.reservations: dict[str, Reservation] = {}
        self.consumption: dict[str, FairShareUsage] = {}
        self.runs: dict[str, Run] = {}  # live ones only
        self.preempted: dict[str, Run] = {}  # those of them that make room for other jobs
        self.series = SeriesIndex()
        self.preemptions: dict[str, Preemption] = {}
        self._held: dict[str, dict[str, NodeAllocation]] = {}  # for preemptions, by node
        self._loads: dict[str, NodeLoad] = {}
        self._runs_by_job: dict[int, dict[str, Run]] = {}
        self.reserved: Counter[str] = Counter()  # slot-seconds of the live runs, by account
        self._sharing: SharingPolicy | None = None

    @property
    def sharing(self) -> SharingPolicy:
        if self._sharing is None:
            self._sharing = SharingPolicy(self.settings, self.queues)
        return self._sharing

    def apply(self, table: Table, key: str, row: Row | None) -> Row | None:
        """Puts or removes one row, and returns the one that was there."""
        old: Row | None
        match table:
            case Table.RUNS:
                old = self._apply_run(key, row if isinstance(row, Run) else None)
            case Table.PREEMPTIONS:
                old = replace_row(self.preemptions, key, row)
                for share in old.shares if isinstance(old, Preemption) else ():
                    del self._held[share.node][key]
                for share in row.shares if isinstance(row, Preemption) else ():
                    self._held.setdefault(share.node, {})[key] = share
            case Table.SETTINGS:
                old, self._sharing = self.settings, None
                self.settings = row if isinstance(row, ServerSettings) else ServerSettings()
            case Table.QUEUES:
                old, self._sharing = replace_row(self.queues, key, row), None
            case _:
                old = replace_row(getattr(self, table), key, row)
        return old

    def _apply_run(self, key: str, run: Run | None) -> Run | None:
        if old := self.runs.get(key):
            self._vacate(key, old)
        if run:
            self.runs[key] = run
            self._occupy(key, run)
        elif old:
            del self.runs[key]
        return old

    def queue_number(self, queue: str, name: str) -> int:
        """Returns the queue's value of a numeric attribute, or else the server's."""
        own = self.queues[queue].number(name) if queue in self.queues else None
        return own if own is not None else self.settings.number(name) or 0

    def longest_run(self, queue: str, walltime: int) -> int:
        """Returns how long a run may hold its nodes until SIGKILL, or 0 if it has no walltime."""
        return walltime and walltime + self.queue_number(queue, "kill_delay")

    def load(self, node: str) -> NodeLoad:
        """The caller must not change it."""
        return self._loads.get(node, _NO_LOAD)

    def room(self, node: Node) -> FreeResources:
        """Returns what is free on the node for any job, whether or not it is in service."""
        room, load = self.unused(node), self._loads.get(node.name)
        if load and load.lenders:
            room.slots = max(0, room.slots - sum(map(len, load.lent_slots(node).values())))
        for claim, share in self.held_on(node.name) if self.preemptions else ():
            room.slots = 0 if claim.exclusive else max(0, room.slots - share.slots)
            room.gpus = max(0, room.gpus - share.gpus)
            room.memory = max(0, room.memory - share.memory)
            if node.stock:
                room.stock = room.stock_after((*share.counted, (RUNS, 1)))
        return room

    def unused(self, node: Node) -> FreeResources:
        """Returns what no run uses, including what is held for preemptors and suspended runs."""
        room, load = FreeResources.whole(node), self._loads.get(node.name)
        room.slots = max(0, room.slots - len(node.unknown_slots))
        if room.gpus:
            held = (*node.unknown_gpus, *(load.gpus if load else ()))
            room.gpus = max(0, room.gpus - node.working_among(held))
        if load:
            room.slots = 0 if load.exclusive else max(0, room.slots - len(load.slots))
            room.memory = max(0, room.memory - load.memory)
            if node.stock:
                parts = (part for part in load.parts.values() if part.slots)
                room.stock = room.stock_after(x for p in parts for x in (*p.counted, (RUNS, 1)))
        return room

    def held_on(self, node: str) -> list[tuple[Preemption, NodeAllocation]]:
        """Returns the room that is held on the node for jobs that have preempted others."""
        return [(self.preemptions[key], share) for key, share in self._held.get(node, {}).items()]

    def is_clear(self, claim: Preemption) -> bool:
        """Whether each of its victims has ended or is suspended."""
        return all(not (run := self.runs.get(str(each))) or run.lent_at for each in claim.victims)

    def runs_of(self, job: int) -> list[Run]:
        return list(self._runs_by_job.get(job, {}).values())

    def _occupy(self, key: str, run: Run) -> None:
        self._runs_by_job.setdefault(run.id.job, {})[key] = run
        if run.charge:
            self.reserved[run.charge.account] += run.charge.reserved
        if run.preempted:
            self.preempted[key] = run
        if run.series:
            self.series.add(run)
        for part in run.parts:
            load = self._loads[part.node] = self._loads.get(part.node) or NodeLoad()
            load.parts[run.id] = part
            load.gpus.update(part.gpus)
            load.memory += part.memory
            if run.lent_at:
                load.lenders[run.id] = run
            else:
                load.slots.update(part.slots)
                load.exclusive |= run.exclusive

    def _vacate(self, key: str, run: Run) -> None:
        self.preempted.pop(key, None)
        if run.series:
            self.series.remove(run)
        if run.charge:
            self.reserved[run.charge.account] -= run.charge.reserved
        del self._runs_by_job[run.id.job][key]
        if not self._runs_by_job[run.id.job]:
            del self._runs_by_job[run.id.job]
        for part in run.parts:
            load = self._loads[part.node]
            del load.parts[run.id]
            load.gpus.difference_update(part.gpus)
            load.memory -= part.memory
            if run.lent_at:
                del load.lenders[run.id]
            else:
                load.slots.difference_update(part.slots)
                load.exclusive &= not run.exclusive
            if not load.parts:
                del self._loads[part.node]


class Cluster(ClusterWithoutJobs):
    """All the live tables."""

    def __init__(self) -> None:
        super().__init__()
        self.jobs = JobTable()

    def apply(self, table: Table, key: str, row: Row | None) -> Row | None:
        if table == Table.JOBS:
            return replace_row(
                self.jobs.rows, row.number if isinstance(row, Job) else int(key), row
            )
        if table in PACK_TABLES:
            return self.jobs.apply_to_packs(table, key, row).old
        return super().apply(table, key, row)


def replace_row(rows: dict[Any, Any], key: object, row: Row | None) -> Row | None:
    """Puts the row in, or removes the key if the row is None. Returns the row that was there."""
    old: Row | None = rows.get(key)
    if row is None:
        rows.pop(key, None)
    else:
        rows[key] = row
    return old
