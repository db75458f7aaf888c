"""Queries about past work, and their replies: which jobs, what they used, and their pipelines."""

from torsion.model.job.dependency import Dependency
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.model.job.run import Run
from torsion.model.record import Message, Record
from torsion.protocol.client.task_views import JobView, Phase

# When a job ended, and its number. Unfinished jobs come first, and have the time 0.
Position = tuple[float, int]


class FindJobs(Message, frozen=True, tag="FindJobs"):
    """Returns FoundJobs, latest end first, whether the jobs are still listed or in the history.

    Empty filters admit every job that the caller may see. A page may be short or empty and still
    have a cursor, so ask again with that until it is None.
    """

    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # each may have the wildcards of a shell
    phases: tuple[Phase, ...] = ()
    ended_since: float = 0.0
    ended_before: float | None = None
    created_before: float | None = None
    unfinished: bool = False  # also the jobs that have yet to end, newest first
    cursor: Position | None = None


class ReadUse(Message, frozen=True, tag="ReadUse"):
    """Returns UsePage. Ask again with its cursor until that is None."""

    job: JobRef
    cursor: int = 0


class RunUse(Record, frozen=True, array_like=True):
    """What the last run of one member was given, and what it used."""

    member: int
    exit_status: int
    started_at: float
    walltime: float
    cput: float
    mem: int
    slots: int
    gpus: int
    memory_limit: int  # 0 for none
    even_mem: int  # what -l mem, which is shared out by slots, must be to cover its fullest node
    gput: float | None = None  # seconds in which its GPUs were busy; None if not measured
    gpu_mem: int = 0

    @staticmethod
    def of(run: Run) -> "RunUse":
        usage, slots = run.usage, run.slots
        return RunUse(
            run.id.member,
            run.obit.exit_status if run.obit else 0,
            run.started_at,
            usage.walltime,
            usage.cput,
            usage.mem,
            slots,
            sum(len(part.gpus) for part in run.parts),
            sum(part.memory for part in run.parts),
            max(part.usage.mem * slots // (len(part.slots) or 1) for part in run.parts),
            usage.gput,
            usage.gpu_mem,
        )


class UsePage(Message, frozen=True, tag="UsePage"):
    """The members that have run and ended, in no order. A member may be on two pages."""

    runs: list[RunUse] = []
    cursor: int | None = None


class ReadPipeline(Message, frozen=True, tag="ReadPipeline"):
    """Returns Pipeline: these jobs, and the nearest of those that dependencies link them to."""

    jobs: tuple[JobRef, ...]
    downstream_only: bool = False  # only the jobs that wait for them, directly or not
    upstream_only: bool = False  # only those that they wait for


class PipelineJob(Record, frozen=True):
    id: str
    view: JobView  # it has a reason only if it has ended or is held
    state: JobState
    dependencies: tuple[Dependency, ...] = ()  # one whose `job` is 0 names no job
    abandoned: int = 0  # members that a broken dependency ended, and that a rerun can revive
    controllable: bool = False  # the caller may rerun it


class Pipeline(Message, frozen=True, tag="Pipeline"):
    """It leaves out the jobs that have left the history, or that the caller may not see."""

    jobs: list[PipelineJob] = []
    more: list[int] = []  # linked jobs that did not fit; ask about them to go on
    # The history of an earlier release is still being indexed, so dependants may be missing.
    indexing: bool = False


HistoryQuery = FindJobs | ReadUse | ReadPipeline
