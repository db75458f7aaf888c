"""Sums up what a job's runs used against its request, and works out a request that would fit."""

import re
from collections.abc import Callable, Iterator, Sequence
from math import ceil

from torsion.formats.slurm import DIALECT as SLURM
from torsion.model.job.job import Job
from torsion.model.job.run import ExitStatus
from torsion.model.record import Record
from torsion.model.resources.resource_names import limit
from torsion.model.units import format_duration, format_size, parse_size
from torsion.protocol.client.history import RunUse

_HEADROOM = 1.25  # over the most that a run is known to need
GROWTH = 2.0  # over a limit at which a run was killed, so that its need is unknown
_MEGABYTE, _GIGABYTE = 1 << 20, 1 << 30
_LEAST_MEMORY = 64 * _MEGABYTE
_SHORTEST_CPU_SAMPLE_SECONDS = 60  # A shorter run is mostly start-up, and says little about cores.
_SBATCH_SIZES = {"mem": "--mem", "pmem": "--mem-per-cpu"}
_CHUNK_MEMORY = re.compile(r"\bmem=([^:+#]+)", re.IGNORECASE)


class Spread(Record, frozen=True):
    least: float
    median: float
    p90: float
    most: float

    @staticmethod
    def of(values: list[float]) -> "Spread":
        values.sort()
        last = len(values) - 1
        return Spread(values[0], values[last // 2], values[last - (last + 1) // 10], values[last])


class JobUse(Record, frozen=True):
    """Times are in seconds and sizes in bytes. The totals are over the measured runs."""

    measured: int  # how many members have a stored run
    wait: Spread
    walltime: Spread
    cput: Spread
    mem: Spread
    cpu_seconds: float
    slot_seconds: float
    gpu_seconds: float  # for which GPUs were held
    gpu_efficiency: float | None  # the busy share of that time, in the runs that have a figure
    gpu_mem: int  # the most of any run
    suggestion: dict[str, str]  # values for -l; empty if no run shows what the job needs
    enough_slots: int  # 0 unless every run left half of its slots idle

    @property
    def cpu_efficiency(self) -> float | None:
        """None for runs of under a second, whose CPU time is mostly that of their start."""
        measurable = self.slot_seconds and self.walltime.most >= 1
        return self.cpu_seconds / self.slot_seconds if measurable else None


def sum_up(job: Job, runs: Sequence[RunUse]) -> JobUse | None:
    """Returns None if no member has run."""
    if not runs:
        return None
    alike = has_one_request(job)
    return JobUse(
        measured=len(runs),
        wait=Spread.of([_wait(job, run) for run in runs]),
        walltime=Spread.of([run.walltime for run in runs]),
        cput=Spread.of([run.cput for run in runs]),
        mem=Spread.of([run.mem for run in runs]),
        cpu_seconds=sum(run.cput for run in runs),
        slot_seconds=sum(run.walltime * run.slots for run in runs),
        gpu_seconds=sum(run.walltime * run.gpus for run in runs),
        gpu_efficiency=_gpu_efficiency(runs),
        gpu_mem=max(run.gpu_mem for run in runs),
        suggestion=_suggestion(job, runs) if alike else {},
        enough_slots=_enough_slots(runs) if alike else 0,
    )


def has_one_request(job: Job) -> bool:
    return len({task.spec.shape for task in job.tasks}) == 1


def _gpu_efficiency(runs: Sequence[RunUse]) -> float | None:
    sampled = [run for run in runs if run.gput is not None]
    held = sum(run.walltime * run.gpus for run in sampled)
    return min(1.0, sum(run.gput or 0.0 for run in sampled) / held) if held else None


def _wait(job: Job, run: RunUse) -> float:
    """Time on hold is no wait. A run from before a rerun is older than the job's `eligible_at`."""
    since = job.eligible_at if 0 < job.eligible_at <= run.started_at else job.queued_at
    return max(0.0, run.started_at - since)


def _suggestion(job: Job, runs: Sequence[RunUse]) -> dict[str, str]:
    """A run that crashed may have stopped short of its needs, so it is no evidence by itself.

    Nor are the first tasks of an array to end, since the most demanding ones end last.
    """
    job, suggested = job.for_task(job.tasks[0]), {}
    if job.ended and any(not run.exit_status for run in runs):
        if "signal" not in job.spec.resources:  # If it saves its state, this run was only the rest.
            suggested["walltime"] = _time_text(max(run.walltime for run in runs) * _HEADROOM)
        if most := max(run.even_mem for run in runs):
            suggested["mem"] = _size_text(max(most * _HEADROOM, _LEAST_MEMORY))
    suggested |= raised_limits(job, runs, GROWTH)
    if "mem" in suggested:
        suggested |= _memory_as_asked(job, parse_size(suggested.pop("mem")))
    return suggested


def _memory_as_asked(job: Job, total: int) -> dict[str, str]:
    """Spells memory as the job did, since -l mem on a command line would not override a chunk's."""
    resources, request = job.spec.resources, job.request

    def scaled(size: re.Match[str]) -> str:
        return f"mem={_size_text(parse_size(size[1]) * total / request.memory)}"

    if job.spec.dialect == SLURM and "select" in resources:  # sbatch has no total over nodes.
        return {"pmem": _size_text(total / request.slots)}
    for name in ("select", "nodes"):
        if request.memory and _CHUNK_MEMORY.search(resources.get(name, "")):
            return {name: _CHUNK_MEMORY.sub(scaled, resources[name])}
    if "pmem" in resources and "mem" not in resources:
        return {"pmem": _size_text(total / request.slots)}
    return {"mem": _size_text(total)}


def raised_limits(job: Job, runs: Sequence[RunUse], factor: float) -> dict[str, str]:
    """Returns values for -l that raise, by this factor, each limit at which a run was killed."""
    resources, raised = job.spec.resources, {}
    if killed := [run for run in runs if run.exit_status == ExitStatus.MEMORY]:
        if virtual := limit(resources, "vmem"):
            raised["vmem"] = _size_text(virtual * factor)
        if not virtual or any(run.memory_limit for run in killed):
            most = max(run.memory_limit or run.even_mem for run in killed)
            raised["mem"] = _size_text(max(most * factor, job.request.memory, _LEAST_MEMORY))
    for name, status in (("walltime", ExitStatus.WALLTIME), ("cput", ExitStatus.CPUT)):
        if used := [getattr(run, name) for run in runs if run.exit_status == status]:
            # A run goes a little past its limit, and the job's limit may have been raised since.
            allowed = limit(resources, name)
            reached = min(max(used), allowed) if allowed and not job.composed else max(used)
            raised[name] = _time_text(max(reached * factor, allowed))
    return raised


def _enough_slots(runs: Sequence[RunUse]) -> int:
    long_enough = (run for run in runs if run.walltime >= _SHORTEST_CPU_SAMPLE_SECONDS)
    if not (busy := [run.cput / run.walltime for run in long_enough if not run.exit_status]):
        return 0
    enough = max(1, ceil(max(busy)))
    return enough if 2 * enough <= runs[0].slots else 0


def _size_text(size: float) -> str:
    """Rounds up by at most an eighth, to a size that a person would write."""
    whole = _GIGABYTE if size >= _GIGABYTE else _MEGABYTE
    unit = whole if size % whole == 0 else max(_MEGABYTE, 1 << max(0, int(size).bit_length() - 4))
    rounded = max(1, ceil(size / unit)) * unit
    return f"{rounded // _MEGABYTE}mb" if rounded % _GIGABYTE else f"{rounded // _GIGABYTE}gb"


def _time_text(seconds: float) -> str:
    unit = 60 if seconds <= 20 * 60 else 300 if seconds <= 4 * 3600 else 1800
    return format_duration(max(1, ceil(seconds / unit)) * unit)


def as_list(resources: dict[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in resources.items())


def as_options(job: Job, resources: dict[str, str]) -> str:
    """Spells a suggestion for the command that submitted the job."""
    if job.spec.dialect != SLURM or resources.keys() - {"walltime", *_SBATCH_SIZES}:
        return f"-l {as_list(resources)}"
    return " ".join(
        f"--time={value}" if name == "walltime" else f"{_SBATCH_SIZES[name]}={value[:-1].upper()}"
        for name, value in resources.items()
    )


def use_lines(job: Job, use: JobUse) -> Iterator[tuple[str, str]]:
    """Yields each label and its text. One run has only what its walltime and memory do not say."""
    request = job.for_task(job.tasks[0]).request if has_one_request(job) else None
    if use.measured > 1:
        yield "Spread", f"of {use.measured} tasks: least / median / 90% / most"
        yield "", f"wait {_spread_text(use.wait)}"
        asked = f", of {format_duration(request.walltime)}" if request and request.walltime else ""
        yield "", f"walltime {_spread_text(use.walltime)}{asked}"
        yield "", f"CPU time {_spread_text(use.cput)}"
        asked = f", of {format_size(request.memory)}" if request and request.memory else ""
        yield "", f"memory {_spread_text(use.mem, format_size)}{asked}"
    else:
        yield "Waited", format_duration(use.wait.most)
    if use.cpu_efficiency is not None:
        cores = f"{request.slots} core{'s' * (request.slots > 1)}" if request else "its cores"
        fewer = f"; {use.enough_slots} would do" if use.enough_slots else ""
        yield "CPU", f"{use.cpu_efficiency:.0%} of {cores}{fewer}"
    if use.gpu_seconds:
        busy = "" if use.gpu_efficiency is None else f", {use.gpu_efficiency:.0%} busy"
        memory = f", at most {format_size(use.gpu_mem)} of their memory" if use.gpu_mem else ""
        yield "GPUs", f"held for {use.gpu_seconds / 3600:.2f} GPU-hours{busy}{memory}"
    if use.suggestion:
        yield "Next time", as_options(job, use.suggestion)


def brief_lines(job: Job, use: JobUse) -> Iterator[tuple[str, str]]:
    """Says in two lines what `use_lines` says of an array, for a list of many jobs."""
    walltime, memory = _range_text(use.walltime, format_duration), _range_text(use.mem, format_size)
    yield "Spread", f"{use.measured} tasks; walltime {walltime}; memory {memory}"
    if use.suggestion:
        yield "Next time", as_options(job, use.suggestion)


def _range_text(spread: Spread, shown: Callable[[float], str]) -> str:
    return f"{shown(spread.least)} to {shown(spread.most)}, median {shown(spread.median)}"


def _spread_text(spread: Spread, shown: Callable[[float], str] = format_duration) -> str:
    figures = spread.least, spread.median, spread.p90, spread.most
    return " / ".join(map(shown, figures))
