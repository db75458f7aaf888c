"""The server's state in memory, and the journal of its changes since the last commit."""

import collections
from dataclasses import dataclass, field

from torsion.model.cluster.audit import Edits
from torsion.model.cluster.hostnames import HostNames, natural_order
from torsion.model.cluster.node import Node
from torsion.model.cluster.queue_nodes import QueueNodes
from torsion.model.cluster.settings import ServerSettings
from torsion.model.cluster.tokens import Token
from torsion.model.errors import Code, Refused
from torsion.model.job.dependency import DependencyPage
from torsion.model.job.job import Job
from torsion.model.job.naming import job_id_of
from torsion.model.job.run import Run
from torsion.model.record import Record
from torsion.model.resources.request import ResourceRequest
from torsion.model.sharing.queued_totals import QueuedTotals
from torsion.model.sharing.running_totals import RunningTotals
from torsion.protocol.capabilities import missing_capability
from torsion.protocol.envelopes import Outgoing, ToMom
from torsion.protocol.mom import Instruction
from torsion.protocol.store.commits import BlobRef, Commit, Write, writes_to_unpack
from torsion.protocol.store.live_tables import Cluster, ClusterWithoutJobs, replace_row
from torsion.protocol.store.packs import Gaps, Pack
from torsion.protocol.store.receipts import Receipts
from torsion.protocol.store.tables import (
    PACK_TABLES,
    PRIVATE,
    TABLE_OF,
    Change,
    Counter,
    ReceiptPack,
    Row,
    Table,
)
from torsion.server.core.indexes import Indexes
from torsion.server.core.interning import JobInterner
from torsion.server.core.soft_state import SoftState

NEXT_JOB = "next_job_number"
FAULT = "fault"  # the category of a log line about a bug
_BYTES_PER_EFFECT = 8192
_TABLE_ORDER = {table: position for position, table in enumerate(Table)}
# These are slow to look up.
_JOBS, _RUNS, _CONSUMPTION, _PACKS = Table.JOBS, Table.RUNS, Table.CONSUMPTION, Table.PACKS


@dataclass(frozen=True)
class ServerIdentity:
    name: str
    host: str
    server_hosts: tuple[str, ...]
    superusers: tuple[str, ...]


class LogLine(Record, frozen=True):
    category: str  # Svr, Que, Job, Req, node or FAULT
    subject: str
    text: str


@dataclass
class PendingEffects:
    """`commit` must be stored first. Only then may the rest be sent and logged."""

    commit: Commit = field(default_factory=Commit)
    outgoing: list[Outgoing] = field(default_factory=list)
    log: list[LogLine] = field(default_factory=list)


class ServerState(Cluster):
    def __init__(self, site: ServerIdentity) -> None:
        super().__init__()
        self.site = site
        self.suffix = site.name
        self.now = 0.0  # the wall clock
        self.seconds_since_load = 0.0  # on a monotonic clock
        self.loaded_at = 0.0  # by the wall clock
        self.counters: dict[str, Counter] = {}
        self.receipts = Receipts()
        self.tokens: dict[str, Token] = {}
        self.edits: dict[str, Edits] = {}
        self.hosts = HostNames()
        self.index = Indexes()
        self.queued_totals: QueuedTotals | None = None  # made when a limit first needs them
        self.running_totals: RunningTotals | None = None  # likewise
        self.soft_state = SoftState()
        self.feasible: dict[ResourceRequest, bool] = {}  # a cache, emptied when the nodes change
        self.memory_bytes: int | None = None  # the head's memory, which the main loop updates
        self.loaded_history_bytes = 0  # the history and the kept output, when the server started
        self.terminating = False
        self._queue_nodes: QueueNodes | None = None
        self._interner = JobInterner()
        self._uncounted = collections.Counter[int]()  # packed jobs, by their shared request
        self._effects = PendingEffects()
        self._retained_bytes = 0
        self._journal: list[tuple[Table, str, Row | None, Row | None]] = []

    @property
    def next_job_number(self) -> int:
        return self.counters[NEXT_JOB].value if NEXT_JOB in self.counters else 1

    @property
    def queue_nodes(self) -> QueueNodes:
        if self._queue_nodes is None:
            self._queue_nodes = QueueNodes(self.nodes.values())
        return self._queue_nodes

    @property
    def pending(self) -> int:
        """How many effects `take` would return, at most. A large script counts as many."""
        commit, outgoing, log = self._effects.commit, self._effects.outgoing, self._effects.log
        return (
            len(self._journal)
            + len(commit.writes)
            + len(outgoing)
            + len(log)
            + bool(commit.answered)
            + self._retained_bytes // _BYTES_PER_EFFECT
        )

    def id_of(self, job: Job, member: int | None = None) -> str:
        return job_id_of(job, self.suffix, member)

    def apply(self, table: Table, key: str, row: Row | None) -> Row | None:
        if self._uncounted and table is not _PACKS:
            self.count_packed()
        if table is _JOBS:
            return self._apply_job(key, row if isinstance(row, Job) else None)
        if table is _RUNS:
            return self._apply_and_index_run(key, row if isinstance(row, Run) else None)
        if table is _CONSUMPTION:
            return replace_row(self.consumption, key, row)
        if table in PRIVATE:
            return self._apply_private(table, key, row)
        if table in PACK_TABLES:
            return self._apply_to_packs(table, key, row)
        old = ClusterWithoutJobs.apply(self, table, key, row)
        match row or old:
            case ServerSettings():
                self.suffix = self.site.name * self.settings.flag("display_job_server_suffix")
                self.hosts = HostNames(self.settings.items("host_aliases"))
            case Node():
                self.feasible.clear()
                self._queue_nodes = None
        return old

    def _apply_job(self, key: str, job: Job | None) -> Job | None:
        rows = self.jobs.rows
        if job:
            if (old := rows.get(job.number)) is None:
                job = self._interner.shared(job)
            rows[job.number] = job
        elif old := rows.pop(int(key), None):
            self._interner.forget(old.number)
        self.index.replace_job(old, job)
        if self.queued_totals:
            self.queued_totals.replace_job(old, job)
        return old

    def _apply_and_index_run(self, key: str, run: Run | None) -> Run | None:
        old = self._apply_run(key, run)
        if either := run or old:
            job = self.jobs[either.id.job]
            self.index.replace_run(job, old, run)
            if self.running_totals and run is None:
                self.running_totals.remove(either)
            elif self.running_totals and old is None:
                self.running_totals.add(job, either)
        return old

    def _apply_private(self, table: Table, key: str, row: Row | None) -> Row | None:
        if table is Table.CONDITIONS:
            page = row if isinstance(row, DependencyPage) else None
            number, position = map(int, key.split("."))
            return self.index.dependants.replace_page(self.jobs.get(number), number, position, page)
        if table is Table.RECEIPT_PACKS:
            pack = row if isinstance(row, ReceiptPack) else None
            return self.receipts.replace_pack(int(key), pack)
        return replace_row(getattr(self, table), key, row)

    def _apply_to_packs(self, table: Table, key: str, row: Row | None) -> Row | None:
        old, pack, jobs, sign = self.jobs.apply_to_packs(table, key, row)
        if pack and jobs:
            count = self._uncounted.update if sign > 0 else self._uncounted.subtract
            count([entry[0] for _, entry in jobs])
            if sign > 0:
                self.index.add_packed_numbers([number for number, _ in jobs])
        return old

    def count_packed(self) -> None:
        """Adds the last packs to the totals. A load does so once for all, and not for each job."""
        while self._uncounted:
            request_id, change = self._uncounted.popitem()
            request = self.jobs.requests[request_id]
            self.index.count_packed(request, change, self.jobs.uses[request_id])
            if self.queued_totals:
                self.queued_totals.add(request.outline, change)

    def sort_nodes(self) -> None:
        self.nodes = {name: self.nodes[name] for name in sorted(self.nodes, key=natural_order)}

    def put(self, row: Row) -> None:
        self._change(TABLE_OF[type(row)], row.key, row)

    def drop(self, row: Row) -> None:
        self._change(TABLE_OF[type(row)], row.key, None)

    def drop_pack(self, pack: Pack) -> None:
        self.drop(pack)
        if gaps := self.jobs.packs.gaps.get(pack.id):
            self.drop(gaps)

    def _unpack(self, number: int) -> None:
        """Takes the job out of its pack, if any, and puts its trace and blobs back in the store."""
        jobs = self.jobs
        if not ((found := jobs.packs.find(number)) and (contents := jobs.contents(number))):
            return
        for write in writes_to_unpack(contents):
            self.write(write)
        pack, position = found
        gaps = jobs.packs.gaps_in(pack) + pack.slots[position : position + 1]
        if len(gaps) < len(pack.slots):
            self.put(Gaps(pack.id, gaps))
        else:
            self.drop_pack(pack)
        if not jobs.uses[request := pack.entry(position)[0]]:
            self.drop(jobs.requests[request])

    def write(self, write: Write) -> None:
        self._effects.commit.writes.append(write)
        if isinstance(write, BlobRef):
            self._retained_bytes += len(write.data)

    def send(self, envelope: Outgoing) -> None:
        self._effects.outgoing.append(envelope)

    def order(self, node: str, instruction: Instruction) -> None:
        """Raises Refused if the node's pbs_mom is too old to read the instruction."""
        beat = self.soft_state.heartbeats.get(node)
        if lacking := missing_capability(instruction, beat.capabilities if beat else ()):
            detail = f"pbs_mom on {node} has not announced the capability {lacking}"
            raise Refused(Code.UNAVAILABLE, f"{detail}; upgrade that node")
        self.send(ToMom(node, instruction))

    def log(self, category: str, subject: str, text: str) -> None:
        self._effects.log.append(LogLine(category, subject, text))

    def answer_proposal(self, proposal: str) -> None:
        self._effects.commit.answered = proposal

    def atomic(self) -> "_Atomic":
        """If the block raises, its rows and effects are undone. Changes to soft state are not."""
        return _Atomic(self)

    def _undo_to(self, journalled: int, writes: int, outgoing: int, logged: int) -> None:
        undone, effects = self._journal[journalled:], self._effects
        del self._journal[journalled:]
        for table, key, old, _ in reversed(undone):
            self.apply(table, key, old)
        self.count_packed()
        if any(table is Table.NODES for table, *_ in undone):
            self.sort_nodes()
        del effects.commit.writes[writes:], effects.outgoing[outgoing:], effects.log[logged:]

    def take(self) -> PendingEffects:
        """Returns all that must be committed, sent and logged, and starts a new journal."""
        latest = {(table, key): row for table, key, _, row in self._journal}
        effects, self._effects, self._journal = self._effects, PendingEffects(), []
        self._retained_bytes = 0
        changes = [Change(table, key, row) for (table, key), row in latest.items()]
        effects.commit.changes = sorted(changes, key=_event_order)
        return effects

    def _change(self, table: Table, key: str, row: Row | None) -> None:
        if table is _JOBS and self.jobs.packs.by_page:
            self._unpack(int(key))
        self._journal.append((table, key, self.apply(table, key, row), row))
        if self._uncounted:
            self.count_packed()


class _Atomic:
    """A class is three times as quick as `contextmanager`, and each message enters it twice."""

    __slots__ = ("_savepoint", "_state")

    def __init__(self, state: ServerState) -> None:
        self._state = state

    def __enter__(self) -> None:
        journal, effects = self._state._journal, self._state._effects
        writes = effects.commit.writes
        self._savepoint = len(journal), len(writes), len(effects.outgoing), len(effects.log)

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised:
            self._state._undo_to(*self._savepoint)


def _event_order(change: Change) -> int:
    """A run is removed before its job is, and before its slots go to another run."""
    position = _TABLE_ORDER[change.table]
    if change.row:
        return position
    # A shared request goes last, since its last job may leave by a change to a pack's gaps.
    return len(_TABLE_ORDER) if change.table is Table.REQUESTS else -1 - position
