"""The messages by which a job's owner gets a number and a share of the job for a step.

They go to the socket of the first part's supervisor, and the step lasts as long as that connection.
Each process of the step is then started by an `Attach` on its own node.
"""

from typing import Annotated

from msgspec import Meta

from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.step import NUMBERS_PER_PART
from torsion.model.record import Message, Record

MOST_PER_NODE = 512  # processes of one step on one node

Count = Annotated[int, Meta(ge=0, lt=1 << 24)]
Amount = Annotated[int, Meta(ge=0, lt=1 << 60)]


class StepRequest(Record, frozen=True):
    """What a step needs of its job. A 0 asks for nothing, so the default gets only a number."""

    processes: Count = 0
    slots_each: Count = 1  # 0 for as many as one line of the node file stands for
    fewest_nodes: Count = 0
    most_nodes: Count = 0
    most_per_node: Count = 0
    required_nodes: tuple[str, ...] = ()
    excluded_nodes: tuple[str, ...] = ()
    gpus: Count = 0
    gpus_per_node: Count = 0
    gpus_each: Count = 0
    memory_per_node: Amount = 0
    memory_per_slot: Amount = 0
    packed: bool = True  # The first nodes are filled first. Otherwise all get equally many.
    overlap: bool = False  # It neither waits for other steps nor keeps them waiting.
    overcommit: bool = False  # It may have more processes than the job has slots.


class OpenStep(Message, frozen=True, tag="OpenStep"):
    """It is answered by StepRefused, or by StepOpened with perhaps a StepWaits before it."""

    request: StepRequest = StepRequest()
    # The step that the caller belongs to. If that holds slots, waiting for them might never end.
    parent: int | None = None
    # Refuse unless it can start at once and on the first node. Its signals are then not echoed.
    only_here: bool = False
    fatal_signals: tuple[int, ...] = ()  # When the caller gets one of these, the step gets SIGKILL.


class StepShare(Record, frozen=True, array_like=True):
    """What a step gets on one node. Slots are counted from 0 within the job's part."""

    node: str
    processes: int
    slots_each: int
    slots: Ranges = EMPTY
    gpus: tuple[int, ...] = ()
    memory: int = 0
    first_line: int = 0  # the line of the node file at which the part begins, from 0
    slots_per_line: int = 1
    is_whole_part: bool = False  # It has all of the job's slots on the node.
    gpus_of_part: tuple[int, ...] = ()


class StepOpened(Message, frozen=True, tag="StepOpened"):
    number: int
    shares: tuple[StepShare, ...] = ()


class StepWaits(Message, frozen=True, tag="StepWaits"):
    """Other steps hold what it needs."""


class StepRefused(Message, frozen=True, tag="StepRefused"):
    cause: str
    for_now: bool = False  # The same request may succeed later.
    lacking: str = ""  # "nodes", "slots", "gpus" or "memory", if the job is too small for it


class SignalStep(Message, frozen=True, tag="SignalStep"):
    """Asks the first part to signal a step everywhere.

    The first part echoes it to the step's opener, which sends it to each node with `here` set.
    """

    step: int
    here: bool = False
    signal: Annotated[int, Meta(ge=1, le=64)] = 15


class StepMembership(Record, frozen=True):
    """The step that a process belongs to. All of its processes on a node give the same one."""

    number: Annotated[int, Meta(ge=0, lt=NUMBERS_PER_PART)]
    processes: Annotated[int, Meta(ge=1, le=4096)] = 1  # This and the next three are for the node.
    slots: Count = 0
    gpus: Count = 0
    memory: Amount = 0
    seconds: Count = 0  # its time limit
    ends_whole: bool = False  # Whatever its processes leave behind is killed when they have ended.
    only_gpus: tuple[int, ...] | None = None  # It cannot open the job's other GPUs on the node.
