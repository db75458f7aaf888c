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


class Counter(Record, frozen=True):
    key: str
    value: int


class Receipt(Record, frozen=True):
    """The result of a request, committed with its effect so that a retry repeats nothing."""

    key: str
    result: Result
    at: float


_PrivateRow = Counter | Receipt | Token | Edits | DependencyPage
Row = (
    ServerSettings
    | Queue
    | Node
    | Reservation
    | FairShareUsage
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
    JOBS = "jobs"
    RUNS = "runs"
    PREEMPTIONS = "preemptions"
    COUNTERS = "counters"
    RECEIPTS = "receipts"
    TOKENS = "tokens"
    EDITS = "edits"
    CONDITIONS = "conditions"


ROW_TYPES: dict[Table, type[Row]] = {
    Table.SETTINGS: ServerSettings,
    Table.QUEUES: Queue,
    Table.NODES: Node,
    Table.RESERVATIONS: Reservation,
    Table.CONSUMPTION: FairShareUsage,
    Table.JOBS: Job,
    Table.RUNS: Run,
    Table.PREEMPTIONS: Preemption,
    Table.COUNTERS: Counter,
    Table.RECEIPTS: Receipt,
    Table.TOKENS: Token,
    Table.EDITS: Edits,
    Table.CONDITIONS: DependencyPage,
}
TABLE_OF = {row_type: table for table, row_type in ROW_TYPES.items()}
# Only the server reads these, so they stay out of the event log.
PRIVATE = (Table.COUNTERS, Table.RECEIPTS, Table.TOKENS, Table.EDITS, Table.CONDITIONS)
FOLLOWED = tuple(table for table in Table if table not in PRIVATE)


class Change(Record, frozen=True):
    table: Table
    key: str  # the row's `key`
    row: Row | None  # None if it was removed


class LogEvent(Record, frozen=True):
    """One commit: removals first, then the other changes in the order of `Table`."""

    epoch: int
    changes: list[Change]
    answered: str = ""  # the id of the proposal whose outcome these changes include
