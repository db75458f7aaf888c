"""The names of all Redis keys and channels. The ACL template grants access by these names."""

from torsion.protocol.store.tables import Table

LEASE = "lease"
EPOCH = "epoch"
POSITION = "position"
FORMAT = "format"
FORMAT_COPY = "table:format"  # The scheduler's credential can read only keys named like tables.
KEEP_UNPACKED = "keep-unpacked"
EVENTS = "events"
BLOBS = "blobs"
BLOB_USES = "blob-uses"
HISTORY = "history"
HISTORY_VIEWS = "history-views"
HISTORY_COSTS = "history-costs"
HISTORY_BYTES = "history-bytes"
HISTORY_BY_NUMBER = "history-by-number"
HISTORY_BY_END = "history-by-end"
MAIL = "outbox:mail"
SCHEDULER_LEASE = "scheduler-turn"
GROUP = "torsion"  # Sentinel's name for the primary and its replicas

UP_PREFIX = "up:"
FROM_SCHEDULER = "scheduler:up"
TO_SCHEDULER = "scheduler:down"


def table(name: Table) -> str:
    return f"table:{name}"


def members(job: int) -> str:
    return f"members:{job}"


def output(job: int) -> str:
    return f"output:{job}"


def trace(job: int) -> str:
    return f"trace:{job}"


def accounting(host: str) -> str:
    return f"outbox:accounting:{host}"


def accounting_mark(host: str) -> str:
    return f"outbox:accounting-mark:{host}"


def replica_login(address: str) -> str:
    return f"replica:{address}"


def needed_head(address: str) -> str:
    """This channel has a listener while the cluster waits for the head. It carries nothing."""
    return f"needed:{address}"


def pack_reader(host: str, daemon: str) -> str:
    """This channel has a listener while that daemon runs and reads packs. It carries nothing."""
    return f"reads-packs:{host}:{daemon}"


def up(host: str) -> str:
    return f"{UP_PREFIX}{host}"


def to_mom(host: str) -> str:
    return f"down:{host}:mom"


def to_client(host: str, client: str) -> str:
    return f"down:{host}:client:{client}"
