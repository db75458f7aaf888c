"""A run is one attempt at one member of a task. It has a part on each of its nodes."""

from enum import IntEnum, StrEnum

from msgspec import field

from torsion.model.job.ids import RunId
from torsion.model.job.preemption import Preempted, PreemptMode
from torsion.model.job.series import Series
from torsion.model.job.step import Step, merged
from torsion.model.reasons import Reason
from torsion.model.record import Record
from torsion.model.sharing.run_charge import RunCharge


class ExitStatus(IntEnum):
    """Torque's exit statuses for ends that the job did not choose."""

    START_FAILED = -1
    PROLOGUE_ABORTED = -2
    LOST = -4
    MEMORY = -10
    WALLTIME = -11
    CPUT = -12
    DELETED = 271


class Usage(Record, frozen=True):
    walltime: float = 0.0
    cput: float = 0.0
    mem: int = 0  # peak bytes
    vmem: int = 0
    gput: float | None = None  # seconds in which its GPUs were busy; None if not measured
    gpu_mem: int = 0  # peak bytes, on all its GPUs together

    def __add__(self, other: "Usage") -> "Usage":
        """The usage of two parts that ran side by side."""
        walltime = max(self.walltime, other.walltime)
        gput = other.gput if self.gput is None else self.gput + (other.gput or 0.0)
        mem, vmem = self.mem + other.mem, self.vmem + other.vmem
        gpu_mem = self.gpu_mem + other.gpu_mem
        return Usage(walltime, self.cput + other.cput, mem, vmem, gput, gpu_mem)


class EndKind(StrEnum):
    EXITED = "exited"  # it ran, and its exit status is known
    LOST = "lost"  # it may have run, but the node restarted, was wiped or fell silent
    NODE_FAULT = "node_fault"  # it did not run, because the node is sick
    CANNOT_START = "unfit"  # it did not run, although the node is healthy
    WITHDRAWN = "withdrawn"  # it did not run, because it was stopped first


class Obit(Record, frozen=True):
    """How a part ended, as its node reports it. A run ends with the obit of one of its parts."""

    kind: EndKind = field(name="fate")
    exit_status: int = 0
    reason: Reason | None = None  # needed unless the job exited by itself or was told to stop
    usage: Usage = Usage()
    undelivered: Reason | None = None  # where the output was kept, if not where it was asked for
    printed: int = 0  # bytes that a task wrote to its streams that have no file
    output: bytes = b""  # the last of them; the server stores these apart from the run
    task_at_fault: bool = False  # its own command or paths kept it from starting


class PartState(StrEnum):
    UNSENT = "unsent"  # the first part waits until the others are up
    SENT = "sent"
    UP = "up"
    ENDED = "ended"


class Part(Record, frozen=True):
    """A run's share of one node. The first part is Torque's mother superior, the rest sisters."""

    node: str
    slots: tuple[int, ...]
    gpus: tuple[int, ...] = ()
    memory: int = 0  # 0 for no limit
    ranks: int = 1  # lines in PBS_NODEFILE
    state: PartState = PartState.UNSENT
    spool: str = ""  # the id of the node's spool when the part was sent
    usage: Usage = Usage()  # final, once the part has ended
    counted: tuple[tuple[str, int], ...] = ()  # what it takes of the node's `stock`
    steps: tuple[Step, ...] = ()  # its share of each step; stored once the part has ended


class StopDecision(Record, frozen=True):
    """A decision to end a run, which stands until every part has ended."""

    reason: Reason
    grace: int  # seconds from SIGTERM to SIGKILL
    requeue: bool = False
    by_another: bool = False  # someone other than the owner asked, so the owner gets mail
    preempts: bool = False  # it is that of `Run.preempted`, and no later one has replaced it


class Run(Record, frozen=True):
    id: RunId
    parts: tuple[Part, ...]  # the script runs on the first
    started_at: float
    exclusive: bool = False
    began: bool = False  # the first node has reported that the script started
    session: int = 0
    suspended: bool = False
    stop: StopDecision | None = None
    obit: Obit | None = field(default=None, name="ending")  # set by the first part to end
    ended_on: str = ""  # the node of that part
    ended_at: float = 0.0
    printed: int = 0
    charge: RunCharge | None = None  # None if it costs just its slots, and has no balance
    preempted: Preempted | None = None
    paused_seconds: float = 0.0  # spent suspended for other jobs, up to its last resumption
    series: Series | None = None

    @property
    def lost_to_preemption(self) -> bool:
        return self.preempted is not None and self.preempted.mode is not PreemptMode.SUSPEND

    @property
    def lent_at(self) -> float:
        """When it was suspended to lend its slots to another job, or 0 if it holds them itself."""
        return self.preempted.suspended_at if self.preempted else 0.0

    # Those that it started with, if a rerun of other members has changed its job's since.
    resources: dict[str, str] | None = None

    @property
    def key(self) -> str:
        return str(self.id)

    @property
    def first_id(self) -> RunId:
        """The id of the run that its series began with, or else its own."""
        return self.id.of_member(self.series.first) if self.series else self.id

    @property
    def slots(self) -> int:
        parts = self.parts
        return len(parts[0].slots) if len(parts) == 1 else sum([len(part.slots) for part in parts])

    @property
    def usage(self) -> Usage:
        parts = self.parts
        return parts[0].usage if len(parts) == 1 else sum([part.usage for part in parts], Usage())

    @property
    def steps(self) -> list[Step]:
        return merged((part.node, part.steps) for part in self.parts)

    @property
    def exec_host(self) -> str:
        return "+".join([f"{part.node}/{slot}" for part in self.parts for slot in part.slots])

    @property
    def exec_gpus(self) -> str:
        return "+".join([f"{part.node}-gpu/{gpu}" for part in self.parts for gpu in part.gpus])

    def part_on(self, node: str) -> Part | None:
        for part in self.parts:
            if part.node == node:
                return part
        return None
