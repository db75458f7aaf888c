"""Everything that one release sends to another, or stores for it.

At a release, run `.venv/bin/python -m tests.support.protocol` to write the snapshot anew, empty
`GUARDED` and `capabilities.REQUIRED`, and move `PREVIOUS` in releases.py. Never write the snapshot
between releases.
"""

import json
from pathlib import Path
from typing import Literal

from tests.support import schema
from torsion.admin.chores.kinds import AnyChore, ChoreResult
from torsion.admin.controller.site.backups import Manifest
from torsion.admin.controller.site.ledger import Ledger
from torsion.admin.head.drift.live import Live
from torsion.admin.host.doctor.facts import Facts
from torsion.bus.store.event_log import LoggedEvent
from torsion.bus.store.outbox import AccountingPosition
from torsion.commands import relay
from torsion.commands.framework.session import Ask
from torsion.commands.torque.node.remote_exec import RemoteExec
from torsion.model.job.job import Job
from torsion.model.job.run import Obit, Run
from torsion.model.job.spec import Environment
from torsion.model.job.task_definition import TaskDefinition
from torsion.mom.supervisor.records.run_record import RunRecord
from torsion.protocol.attach import LAUNCHER, RUNS_DIRECTORY, SOCKET_SUFFIX, Attach, AttachResult
from torsion.protocol.capabilities import Capability
from torsion.protocol.client.replies import Reply, TraceLine
from torsion.protocol.client.requests import Request
from torsion.protocol.client.task_views import JobView
from torsion.protocol.mom import Order, Report
from torsion.protocol.scheduler import SchedulerMessage, SchedulerQuery
from torsion.protocol.store.commits import Accounted, Mail
from torsion.protocol.store.tables import PACK_TABLES, PRIVATE, ROW_TYPES
from torsion.protocol.supervisor import LaunchSpec, SupervisorCommand, SupervisorMessage
from torsion.web.stats.load_history import Point

SNAPSHOT = Path(__file__).with_name("released_protocol.json")

# New message types and enum values that are sent only to a peer that has announced a capability.
# The key is the path and the alternative as the failing test words them, such as
# ("request.body", "<Preempt>"), and the value is its entry in `capabilities.REQUIRED`.
GUARDED = {
    ("from_mom", "<UnreadableOrder>"): Capability.UNREADABLE_ORDERS,
    ("to_mom.instruction", "<FileQuery>"): Capability.USER_FILES,
    ("request<Request>.body", "<FindDirectory>"): Capability.USER_FILES,
    ("request<Request>.body", "<ReadOutput>"): Capability.USER_FILES,
    ("to_mom.instruction", "<RecallSeries>"): Capability.SERIES,
    ("to_mom.instruction", "<RepeatSeries>"): Capability.SERIES,
}
# New requests and their answers need no capability. An earlier server refuses a request that it
# cannot read, and an answer goes only to the one who asked.
ON_REQUEST = {
    "request<Request>.body",
    "relay:request.body",
    "reply.result",
    "table:receipts.result",
    "from_mom<Answer>.result",
}
# The event log's type admits every table, but the store leaves the private ones out of it.
NEVER_SENT = {("event_log.2[0][0]", repr(table.value)) for table in PRIVATE}
# These go out only when a manager uses the new feature, which takes an upgraded head.
NEVER_SENT |= {
    ("request<Request>.body<Configure>.directives[0].target", repr(kind))
    for kind in ("resource", "account", "qos", "reservation")
}
# Only a head's own daemons read the log, and a queue can preempt only once the heads are upgraded.
NEVER_SENT |= {("event_log.2[0][0]", "'preemptions'")}
# Jobs are packed only once every head's daemons have shown that they read packs.
NEVER_SENT |= {("event_log.2[0][0]", repr(table.value)) for table in PACK_TABLES}

# These go only to the supervisor of a series, and no earlier supervisor has one.
NEVER_SENT |= {("to_supervisor", "<CloseSeries>"), ("to_supervisor", "<ForMember>")}

_FRAME_VERBS = (
    "CALL", "ASK", "ANSWER", "OS_ERROR", "READ_FILE", "READ_STDIN", "RESOLVE", "RUN", "STDOUT",
    "STDERR", "NOTE", "PULSE", "ACTING", "BUSY", "EXEC", "EXIT", "FAILURE", "RESULT", "NO_ANSWER",
)  # fmt: skip

# The names on the left are in the snapshot, so they stay when those on the right change.
ROOTS = {
    **{f"table:{table.value}": row_type for table, row_type in ROW_TYPES.items()},
    "request": Request,
    "reply": Reply,
    "to_mom": Order,
    "from_mom": Report,
    "to_scheduler": SchedulerQuery,
    "from_scheduler": SchedulerMessage,
    "event_log": LoggedEvent,
    "history:job": Job,
    "history:run": Run,
    "history:view": JobView,
    "history:trace": TraceLine,
    "blob:task": TaskDefinition,
    "blob:environment": Environment,
    "outbox:accounting": Accounted,
    "outbox:position": AccountingPosition,
    "outbox:mail": Mail,
    "supervisor:launch": LaunchSpec,
    "to_supervisor": SupervisorCommand,
    "from_supervisor": SupervisorMessage,
    "run_record": RunRecord,
    "run_record:end": Obit,
    "attach": Attach,
    "attach:result": AttachResult,
    "attach:over_ssh": RemoteExec,
    "path:runs": Literal[RUNS_DIRECTORY],
    "path:run_socket": Literal[SOCKET_SUFFIX],
    "path:launcher": Literal[LAUNCHER],
    "relay:request": Ask,
    "relay:frame": Literal[relay.frame(1, b"data").hex()],
    **{f"relay:{verb}": Literal[chr(getattr(relay, verb))] for verb in _FRAME_VERBS},
    "head_operation": AnyChore,
    "head_operation:result": ChoreResult,
    "install_state": Ledger,
    "backup_manifest": Manifest,
    "doctor_facts": Facts,
    "live_settings": Live,
    "load_history": dict[str, list[Point]],
}


def write_snapshot():
    """Each root and record gets one line, so that a diff shows what a release has changed."""
    sections = []
    for title, entries in schema.describe(ROOTS).items():
        lines = (json.dumps({key: entries[key]}, separators=",:")[1:-1] for key in entries)
        sections.append(f'"{title}":{{\n' + ",\n".join(lines) + "\n}")
    SNAPSHOT.write_text("{" + ",\n".join(sections) + "}\n")


if __name__ == "__main__":
    write_snapshot()
