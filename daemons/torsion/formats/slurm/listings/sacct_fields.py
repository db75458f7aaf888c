"""The fields of sacct, and its table and parsable layouts."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.listings import states
from torsion.formats.slurm.listings.columns import pairs
from torsion.formats.slurm.listings.job_view import SlurmJob
from torsion.formats.slurm.listings.step_view import StepView
from torsion.formats.slurm.values import UNLIMITED, clock
from torsion.model.text import one_line

USUAL = "jobid,jobname,partition,account,alloccpus,state,exitcode"
BRIEF = "jobid,state,exitcode"
_EXTREMES = "max{0},max{0}node,max{0}task,ave{0}".format
LONG = (
    f"jobid,jobidraw,jobname,partition,{_EXTREMES('vmsize')},{_EXTREMES('rss')},"
    f"{_EXTREMES('pages')},mincpu,mincpunode,mincputask,avecpu,ntasks,alloccpus,elapsed,state,"
    "exitcode,avecpufreq,reqcpufreqmin,reqcpufreqmax,reqcpufreqgov,reqmem,consumedenergy,"
    f"{_EXTREMES('diskread')},{_EXTREMES('diskwrite')},reqtres,alloctres,tresusageinave,"
    + ",".join(f"tresusagein{a}{b}" for a in ("max", "min") for b in ("", "node", "task"))
    + ",tresusageintot,tresusageoutmax,tresusageoutmaxnode,tresusageoutmaxtask,tresusageoutave"
    + ",tresusageouttot"
)
_WIDEST = 10_000
_MOST_FIELDS = 300


def _blank(_: object) -> str:
    return ""


class SacctField(NamedTuple):
    name: str
    width: int  # negative to align on the left
    of_job: Callable[[SlurmJob], object] = _blank
    of_step: Callable[[StepView], object] = _blank


def _both(name: str, width: int, of_job: Callable[[SlurmJob], object]) -> SacctField:
    return SacctField(name, width, of_job, lambda step: of_job(step.job))


def _cpu_time(seconds: float) -> str:
    fraction = int(seconds * 1000) % 1000
    return f"{clock(seconds)[3:]}.{fraction:03}" if fraction and seconds < 3600 else clock(seconds)


def canceller_of(view: SlurmJob) -> str:
    cause = states.cause_of_end(view.row) or view.job.stopped
    return str(cause.figures.get("by", "")).rpartition("@")[0] if cause else ""


def _state(view: SlurmJob) -> str:
    if view.state == states.COMPLETING:  # Slurm's accounting does not know that state.
        return states.RUNNING
    uid = view.context.user_ids.get(canceller_of(view)) if view.state == states.CANCELLED else None
    return view.state if uid is None else f"{view.state} by {uid}"


def _exit_code(status: int, signal: int) -> str:
    return f"{status % 128}:{signal}"


def _job_exit_code(view: SlurmJob) -> str:
    stopped = view.state in (states.CANCELLED, states.TIMEOUT, states.PREEMPTED)
    return "0:0" if stopped else _exit_code(*view.exit_code)


def _derived_exit_code(view: SlurmJob) -> str:
    status = max((step.status for step in view.run.steps), default=0) if view.run else 0
    return _exit_code(*states.exit_code(states.FAILED, status))


def _resources(view: SlurmJob, allocated: bool) -> str:
    return pairs(dict(sorted(view.resources(allocated).items())), ",")


def _step_resources(view: StepView) -> str:
    step, job = view.step, view.job
    memory = job.megabytes * step.slots // job.cpus
    amounts = {"cpu": step.slots, "gres/gpu": step.gpus, "mem": memory and job.context.size(memory)}
    return pairs({name: n for name, n in (amounts | {"node": len(step.nodes)}).items() if n}, ",")


def _memory_used(view: StepView) -> str:
    """Only a step's total is measured, so each of its tasks is shown with an equal share."""
    if not view.ended_at:
        return ""
    return view.job.context.size(view.step.mem // 1024 // max(1, view.step.processes), "K")


def _step_usage(view: StepView) -> str:
    memory = view.job.context.size(view.step.mem // 1024, "K")
    return f"cpu={clock(view.step.cput)},mem={memory}" if view.ended_at else ""


def _waited(view: SlurmJob) -> int:
    if not view.eligible_at:
        return 0
    return max(0, int(view.started_at or view.context.now) - int(view.eligible_at))


def _allocated_cpus(view: SlurmJob) -> int:
    return view.cpus if view.run or not view.ended else 0


def _unmeasured(width: int, *names: str) -> Iterator[SacctField]:
    return (SacctField(name, width) for name in names)


_OWN_FIELDS = (
    _both("Account", 10, lambda v: v.spec.account),
    SacctField("AllocCPUS", 10, _allocated_cpus, lambda s: s.step.slots),
    SacctField("AllocNodes", 10, lambda v: v.nodes if v.run else 0, lambda s: len(s.step.nodes)),
    SacctField("AllocTRES", 10, lambda v: _resources(v, True) if v.run else "", _step_resources),
    SacctField("AveCPU", 10, _blank, lambda s: clock(s.step.cput / max(1, s.step.processes))),
    SacctField("AveRSS", 10, _blank, _memory_used),
    _both("Cluster", 10, lambda v: v.context.cluster),
    SacctField("Comment", 14, lambda v: v.spec.comment),
    SacctField("Constraints", 19, lambda v: v.features),
    SacctField(
        "CPUTime",
        10,
        lambda v: clock(v.elapsed * v.cpus),
        lambda s: clock(s.elapsed * s.step.slots),
    ),
    SacctField("CPUTimeRAW", 10, lambda v: v.elapsed * v.cpus, lambda s: s.elapsed * s.step.slots),
    SacctField("DerivedExitCode", 15, _derived_exit_code),
    SacctField("Elapsed", 10, lambda v: clock(v.elapsed), lambda s: clock(s.elapsed)),
    SacctField("ElapsedRaw", 10, lambda v: v.elapsed, lambda s: s.elapsed),
    SacctField(
        "Eligible",
        19,
        lambda v: v.context.time(v.eligible_at),
        lambda s: s.job.context.time(s.step.started_at),
    ),
    SacctField(
        "End", 19, lambda v: v.context.time(v.ended_at), lambda s: s.job.context.time(s.ended_at)
    ),
    SacctField("ExitCode", 8, _job_exit_code, lambda s: _exit_code(*s.exit_code)),
    SacctField("GID", 6, lambda v: v.context.group_ids.get(v.job.group, "")),
    SacctField("Group", 9, lambda v: v.job.group),
    SacctField("JobID", -12, lambda v: v.id, lambda s: s.id),
    SacctField("JobIDRaw", -12, lambda v: v.number, lambda s: f"{s.job.number}.{s.label}"),
    SacctField("JobName", 10, lambda v: v.spec.name, lambda s: s.step.name),
    SacctField("MaxRSS", 10, _blank, _memory_used),
    SacctField("MaxRSSNode", 10, _blank, lambda s: s.nodelist if len(s.step.nodes) == 1 else ""),
    SacctField("NCPUS", 10, lambda v: v.cpus, lambda s: s.step.slots),
    SacctField("NNodes", 8, lambda v: v.nodes, lambda s: len(s.step.nodes)),
    SacctField("NodeList", 15, lambda v: v.nodelist or "None assigned", lambda s: s.nodelist),
    SacctField("NTasks", 8, _blank, lambda s: s.step.processes),
    SacctField("Partition", 10, lambda v: v.job.queue),
    SacctField("Priority", 10, lambda v: v.priority),
    SacctField("QOS", 10, lambda v: v.spec.resources.get("qos", "")),
    SacctField("Reason", 22, lambda v: v.reason if v.state == states.PENDING else "None"),
    SacctField("ReqCPUS", 8, lambda v: v.job.request.slots, lambda s: s.step.slots),
    SacctField("ReqMem", 10, lambda v: v.context.size(v.megabytes)),
    SacctField("ReqNodes", 8, lambda v: v.nodes, lambda s: len(s.step.nodes)),
    SacctField("ReqTRES", 10, lambda v: _resources(v, False)),
    SacctField("Reservation", 20, lambda v: v.job.request.reservation),
    SacctField("Reserved", 10, lambda v: clock(_waited(v))),
    SacctField("ResvCPU", 10, lambda v: clock(_waited(v) * v.cpus)),
    SacctField("ResvCPURAW", 10, lambda v: _waited(v) * v.cpus),
    SacctField(
        "Start",
        19,
        lambda v: v.context.time(
            v.run.started_at if v.run else 0, "None" if v.ended else "Unknown"
        ),
        lambda s: s.job.context.time(s.step.started_at),
    ),
    SacctField("State", 10, _state, lambda s: s.state),
    SacctField(
        "Submit",
        19,
        lambda v: v.context.time(v.job.created_at),
        lambda s: s.job.context.time(s.step.started_at),
    ),
    SacctField(
        "SubmitLine",
        20,
        lambda v: (
            v.spec.submit_args and f"{'sbatch' if v.spec.dialect else 'qsub'} {v.spec.submit_args}"
        ),
    ),
    _both("Suspended", 10, lambda v: clock(v.run.paused_seconds if v.run else 0)),
    SacctField("Timelimit", 10, lambda v: clock(v.time_limit) if v.time_limit else UNLIMITED),
    SacctField("TimelimitRaw", 10, lambda v: -(v.time_limit // -60) or UNLIMITED),
    SacctField("TotalCPU", 10, lambda v: _cpu_time(v.usage.cput), lambda s: _cpu_time(s.step.cput)),
    SacctField("TRESUsageInTot", 14, _blank, _step_usage),
    SacctField("UID", 6, lambda v: v.job.owner.uid),
    SacctField("User", 9, lambda v: v.job.owner.user),
    SacctField("WCKey", 10, lambda v: v.spec.project),
    SacctField("WorkDir", 20, lambda v: v.directory),
)
_BLANK_FIELDS = (
    *_unmeasured(6, "QOSRAW"),
    *_unmeasured(7, "AssocID"),
    *_unmeasured(8, "MaxPages", "ReservationId"),
    *_unmeasured(9, "Layout"),
    *_unmeasured(10, "AveCPUFreq", "AvePages", "AveVMSize", "DBIndex", "MaxRSSTask", "MaxVMSize"),
    *_unmeasured(10, "MinCPU", "MinCPUNode", "MinCPUTask", "ReqCPUFreq", "SystemCPU", "UserCPU"),
    *_unmeasured(10, "WCKeyID"),
    *_unmeasured(12, "MaxDiskRead", "MaxDiskWrite", "MaxPagesNode", "McsLabel"),
    *_unmeasured(13, "ReqCPUFreqGov", "ReqCPUFreqMax", "ReqCPUFreqMin"),
    *_unmeasured(14, "AveDiskRead", "AveDiskWrite", "ConsumedEnergy", "MaxPagesTask"),
    *_unmeasured(14, "MaxVMSizeNode", "MaxVMSizeTask"),
    *_unmeasured(15, "AdminComment", "MaxDiskReadNode", "MaxDiskReadTask", "SystemComment"),
    *_unmeasured(15, "TRESUsageOutTot"),
    *_unmeasured(16, "BlockID", "MaxDiskWriteNode", "MaxDiskWriteTask"),
    *_unmeasured(17, "ConsumedEnergyRaw"),
    *_unmeasured(19, "Container", "Flags"),
    *(
        SacctField(name, len(name))
        for way in ("In", "Out")
        for measure in ("Ave", "Max", "MaxNode", "MaxTask", "Min", "MinNode", "MinTask")
        for name in [f"TRESUsage{way}{measure}"]
    ),
)
FIELDS = sorted((*_OWN_FIELDS, *_BLANK_FIELDS), key=lambda field: field.name.lower())
_LATER_NAMES = {"planned": "reserved", "allocgres": "alloctres", "reqgres": "reqtres"}


def parse_format(text: str) -> list[SacctField]:
    """A name may be abbreviated, and `%-20` after it sets its width and side."""
    fields: list[SacctField] = []
    for item in re.findall(r"[^,\s]+", text)[:_MOST_FIELDS]:
        name, _, width = item.lower().partition("%")
        name = _LATER_NAMES.get(name, name)
        fitting = [
            field for field in FIELDS if name == "all" or field.name.lower().startswith(name)
        ]
        if not (name and fitting):
            phrase = f'Invalid field requested: "{item.partition("%")[0][:60]}"'
            raise SlurmError(phrase, "sacct --helpformat lists the fields")
        digits = re.match("-?[0-9]{1,9}", width)
        size = max(-_WIDEST, min(_WIDEST, int(digits[0]))) if digits else 0
        chosen = fitting if name == "all" else fitting[:1]
        fields += (field._replace(width=size or field.width) for field in chosen)
    return fields


class SacctLayout(NamedTuple):
    fields: Sequence[SacctField]
    delimiter: str | None = None  # None for a table
    ends_with_delimiter: bool = False

    def heading(self) -> str:
        if self.delimiter is not None:
            return self.line(field.name for field in self.fields)
        names = self.line(field.name[: abs(field.width)] for field in self.fields)
        return names + self.line("-" * abs(field.width) for field in self.fields)

    def of_job(self, view: SlurmJob) -> str:
        return self.line(field.of_job(view) for field in self.fields)

    def of_step(self, view: StepView) -> str:
        return self.line(field.of_step(view) for field in self.fields)

    def line(self, values: Iterable[object]) -> str:
        texts = (one_line(str(value)) for value in values)
        if self.delimiter is not None:
            return self.delimiter.join(texts) + self.delimiter * self.ends_with_delimiter + "\n"
        return "".join(map(_cell, texts, self.fields)) + "\n"


def _cell(text: str, field: SacctField) -> str:
    width = abs(field.width)
    text = f"{text[: width - 1]}+" if len(text) > width else text
    return f"{text.ljust(width) if field.width < 0 else text.rjust(width)} "
