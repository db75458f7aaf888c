"""The messages between a step's driver, such as srun, and its agent on each node.

They travel over ssh's stdin and stdout, each after four bytes that give its length. The two ends
may be of different releases, so the rules of `Record` apply.
"""

from msgspec.structs import replace

from torsion.model.job.spec import Environment
from torsion.model.record import Message, Record
from torsion.protocol.attach import Attach, AttachResult
from torsion.protocol.steps import OpenStep, SignalStep, StepOpened, StepRefused, StepWaits

# An agent writes this first. A login shell's profile may have printed before it.
GREETING = b"\0torsion step agent\0"


class StepProcess(Record, frozen=True):
    """How one process differs from the others of its step."""

    rank: int
    slot: int = 0  # This and the next three are as in Attach.
    pinned_slots: tuple[int, ...] = ()
    gpus: tuple[int, ...] | None = None
    imposed: Environment = {}
    label: bytes = b""  # Each line of its output begins with this.
    reads_input: bool = False  # It gets the driver's stdin.
    terminal: tuple[int, int] | None = None  # It gets a terminal of these rows and columns.
    # Files on its node for its stdin, stdout and stderr. An empty path means the driver's stream.
    files: tuple[bytes, bytes, bytes] = (b"", b"", b"")
    argv: tuple[bytes, ...] = ()  # its own program, if that is not the step's


class MpiWorld(Record, frozen=True):
    """What the processes of a step need in order to find one another."""

    name: str
    ranks: dict[str, tuple[int, ...]]  # by node
    offers_pmix: bool = True


class StartProcesses(Message, frozen=True, tag="Start"):
    step: int
    attach: Attach
    processes: tuple[StepProcess, ...]
    by_line: bool = False  # Only whole lines are passed on, so that those of two never mix.
    append: bool = False  # The output files are added to, and not emptied.
    world: MpiWorld | None = None

    def attach_of(self, process: StepProcess) -> Attach:
        return replace(
            self.attach,
            argv=process.argv or self.attach.argv,
            slot=process.slot,
            pinned_slots=process.pinned_slots,
            gpus=process.gpus,
            imposed=self.attach.imposed | process.imposed,
            terminal=process.terminal is not None,
        )


class CloseStep(Message, frozen=True, tag="Close"):
    step: int


class Input(Message, frozen=True, tag="Input"):
    step: int
    data: bytes  # It is empty at the end.


class Resize(Message, frozen=True, tag="Resize"):
    step: int
    size: tuple[int, int]


class Fence(Message, frozen=True, tag="Fence"):
    """From an agent, all of its ranks are at an MPI barrier. From the driver, every node's are."""

    step: int
    interface: str
    data: bytes  # what they have published


class Output(Message, frozen=True, tag="Output"):
    descriptor: int
    data: bytes


class InputTaken(Message, frozen=True, tag="InputTaken"):
    """A process has taken all of the input so far, which is this many bytes."""

    step: int
    total: int


class ProcessEnded(Message, frozen=True, tag="Ended"):
    step: int
    rank: int
    result: AttachResult
    has_left_world: bool = False  # It called MPI_Finalize, so no other rank waits for it.


class WorldJoined(Message, frozen=True, tag="WorldJoined"):
    """A rank has called MPI_Init."""

    step: int


class Abort(Message, frozen=True, tag="Abort"):
    """A rank has called MPI_Abort."""

    step: int
    status: int


class ShareEnded(Message, frozen=True, tag="ShareEnded"):
    """The step's processes on this node have ended, and all of their output has been sent."""

    step: int


class NoSteps(Message, frozen=True, tag="NoSteps"):
    """The job was started by a release that has no steps."""


ToAgent = OpenStep | CloseStep | SignalStep | StartProcesses | Input | Resize | Fence
FromAgent = (
    StepOpened
    | StepWaits
    | StepRefused
    | NoSteps
    | SignalStep
    | Output
    | InputTaken
    | ProcessEnded
    | Fence
    | WorldJoined
    | Abort
    | ShareEnded
)
