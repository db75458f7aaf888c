"""The tables of the store, and the events that report changes to them."""

from enum import StrEnum

from torsion.model.cluster.audit import Edits
from torsion.model.cluster.fair_share_usage import FairShareUsage
from torsion.model.cluster.node import Node
from torsion.model.cluster.reservation import Reservation
from torsion.model.cluster.settings import Queue, ServerSettings
from torsion.model.cluster.tokens import Token
from torsion.model.job.dependency import DependencyPage
from torsion.model.job.job import Job
from torsion.model.job.preemption import Preemption
from torsion.model.job.run import Run
from torsion.model.record import Record
from torsion.protocol.client.replies import Result
from torsion.protocol.store.packs import Gaps, Pack, SharedRequest


class Counter(Record, frozen=True):
    key: str
    value: int


class Receipt(Record, frozen=True):
    """The result of a request, committed with its effect so that a retry repeats nothing."""

    key: str
    result: Result
    at: float


class ReceiptPack(Record, frozen=True):
    """Many receipts, which are dropped together."""

    id: int
    at: float  # of the latest
    digests: bytes  # of their keys
    data: bytes  # the receipts, compressed

    @property
    def key(self) -> str:
        return str(self.id)


_PrivateRow = Counter | Receipt | ReceiptPack | Token | Edits | DependencyPage
Row = (
    ServerSettings
    | Queue
    | Node
    | Reservation
    | FairShareUsage
    | SharedRequest
    | Gaps
    | Pack
    | Job
    | Run
    | Preemption
    | _PrivateRow
)


class Table(StrEnum):
    """The tables, in the order of loading: a run comes after its job and its nodes."""

    SETTINGS = "settings"
    QUEUES = "queues"
    NODES = "nodes"
    RESERVATIONS = "reservations"
    CONSUMPTION = "consumption"
    REQUESTS = "requests"
    GAPS = "gaps"
    PACKS = "packs"
    JOBS = "jobs"
    RUNS = "runs"
    PREEMPTIONS = "preemptions"
    COUNTERS = "counters"
    RECEIPTS = "receipts"
    RECEIPT_PACKS = "receipt-packs"
    TOKENS = "tokens"
    EDITS = "edits"
    CONDITIONS = "conditions"


ROW_TYPES: dict[Table, type[Row]] = {
    Table.SETTINGS: ServerSettings,
    Table.QUEUES: Queue,
    Table.NODES: Node,
    Table.RESERVATIONS: Reservation,
    Table.CONSUMPTION: FairShareUsage,
    Table.REQUESTS: SharedRequest,
    Table.GAPS: Gaps,
    Table.PACKS: Pack,
    Table.JOBS: Job,
    Table.RUNS: Run,
    Table.PREEMPTIONS: Preemption,
    Table.COUNTERS: Counter,
    Table.RECEIPTS: Receipt,
    Table.RECEIPT_PACKS: ReceiptPack,
    Table.TOKENS: Token,
    Table.EDITS: Edits,
    Table.CONDITIONS: DependencyPage,
}
TABLE_OF = {row_type: table for table, row_type in ROW_TYPES.items()}
# Only the server reads these, so they stay out of the event log.
PRIVATE = frozenset(
    (
        Table.COUNTERS,
        Table.RECEIPTS,
        Table.RECEIPT_PACKS,
        Table.TOKENS,
        Table.EDITS,
        Table.CONDITIONS,
    )
)
FOLLOWED = tuple(table for table in Table if table not in PRIVATE)
# A commit is so ordered that whoever follows it never has a pack without its requests and gaps,
# and never has a job both in a pack and as a row.
PACK_TABLES = (Table.REQUESTS, Table.GAPS, Table.PACKS)


class Change(Record, frozen=True):
    table: Table
    key: str  # the row's `key`
    row: Row | None  # None if it was removed


class LogEvent(Record, frozen=True):
    """One commit: removals first, but for shared requests, then the rest in `Table`'s order."""

    epoch: int
    changes: list[Change]
    answered: str = ""  # the id of the proposal whose outcome these changes include
