"""What a daemon can read beyond the previous release's protocol, and which messages need that.

A release cannot decode a message type or an enum value that was added after it. So each daemon
announces its capabilities, and a sender looks here before it sends something new. Capabilities
travel as plain strings, so that a daemon can ignore those that it does not know.
"""

from collections.abc import Collection
from enum import Enum, StrEnum

from torsion.model.job.spec import JobSpec
from torsion.model.record import Message
from torsion.protocol.client.file_queries import FindDirectory, ReadOutput
from torsion.protocol.mom import FileQuery, RecallSeries, RepeatSeries, UnreadableOrder


class Capability(StrEnum):
    UNREADABLE_ORDERS = "unreadable-orders"
    USER_FILES = "user-files"
    DIRECT_JOBS = "direct-jobs"
    WARNING_SIGNALS = "warning-signals"
    TASK_MANAGER = "task-manager"  # Another node's task manager can start tasks here.
    SERIES = "series"


# Every daemon of this release announces these.
OWN_CAPABILITIES = tuple(capability.value for capability in Capability)

# The capability that the receiver must have announced, for each new message type or enum value.
REQUIRED: dict[type[Message] | Enum, Capability] = {
    UnreadableOrder: Capability.UNREADABLE_ORDERS,
    **dict.fromkeys((FileQuery, FindDirectory, ReadOutput), Capability.USER_FILES),
    **dict.fromkeys((RecallSeries, RepeatSeries), Capability.SERIES),
}


def missing_capability(sent: Message | Enum, announced: Collection[str]) -> Capability | None:
    """Returns the capability that a peer lacks to read `sent`, or None if it can read it.

    This does not look inside a message. Ask about a new question or enum value by itself.
    """
    required = REQUIRED.get(sent if isinstance(sent, Enum) else type(sent))
    return None if required in announced else required


def needed_to_run(spec: JobSpec) -> tuple[str, ...]:
    """An earlier pbs_mom ignores these parts of a job, and so would run it wrongly."""
    needed = (Capability.DIRECT_JOBS.value,) if spec.direct else ()
    return (*needed, Capability.WARNING_SIGNALS.value) if "signal" in spec.resources else needed
