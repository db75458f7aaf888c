"""What the API says of a job's pipeline, of what it used, and of a rerun."""

from dataclasses import dataclass

from torsion.client.bodies import ResponseBody
from torsion.client.work import Job


@dataclass(frozen=True, kw_only=True)
class Dependency(ResponseBody):
    job_id: int
    kind: str
    """As in `qsub -W depend=`, such as `afterok`."""
    met: bool
    broken: bool
    """It cannot be met unless that job runs again."""


@dataclass(frozen=True, kw_only=True)
class PipelineJob(Job):
    """It has a `reason` only if it has ended or is held, and no `cores`."""

    depends_on: list[Dependency]
    revivable: bool
    """A broken dependency ended some of it, which a rerun of the job that failed brings back."""
    controllable: bool


@dataclass(frozen=True, kw_only=True)
class Pipeline(ResponseBody):
    jobs: list[PipelineJob]
    """The job itself and the nearest few hundred of those linked to it that the caller may see."""
    complete: bool


@dataclass(frozen=True, kw_only=True)
class NotRevived(ResponseBody):
    job_id: int
    message: str


@dataclass(frozen=True, kw_only=True)
class Repair(ResponseBody):
    rerun: list[str]
    """What runs again of the job itself, as `qrerun --failed` prints it."""
    revived: list[int]
    left: list[NotRevived]


@dataclass(frozen=True, kw_only=True)
class Spread(ResponseBody):
    least: float
    median: float
    p90: float
    most: float


@dataclass(frozen=True, kw_only=True)
class Measured(ResponseBody):
    """Over the last run of each member that has ended."""

    runs: int
    wait_seconds: Spread
    wall_seconds: Spread
    cpu_seconds: Spread
    peak_memory_bytes: Spread
    cpu_efficiency: float | None
    """The share of their cores' time that the runs used, from 0 to 1."""
    enough_cores: int
    """0 unless every run left half of its cores idle."""
    gpu_seconds: float
    gpu_efficiency: float | None
    """The share of that time in which the GPUs were busy, if the nodes measured it."""
    peak_gpu_memory_bytes: int


@dataclass(frozen=True, kw_only=True)
class Asked(ResponseBody):
    """For each member. A limit of 0 is none."""

    cores: int
    gpus: int
    walltime_limit: int
    memory_limit_bytes: int


@dataclass(frozen=True, kw_only=True)
class Use(ResponseBody):
    measured: Measured | None
    """Null until something has run and ended."""
    asked: Asked | None
    """Null if its tasks ask for different resources."""
    suggestion: dict[str, str]
    """Resources that would fit such a job next time."""
    suggested_options: str
    """The same, as options of `qsub`, or of `sbatch` if that submitted the job; may be empty."""
    remedy: dict[str, str]
    """For a rerun, higher values of the limits at which members were killed."""
    remedy_refusal: str
    """Why there is no remedy although a limit was reached; may be empty."""
