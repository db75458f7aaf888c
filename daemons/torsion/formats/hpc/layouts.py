"""Writes jobs and tasks as `Label : value` lines, and as rows of a table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo

from torsion.formats.hpc.values import format_elapsed, format_priority
from torsion.formats.reasons import sentence
from torsion.model.reasons import Reason
from torsion.model.text import one_line
from torsion.model.units import format_size
from torsion.protocol.client.replies import TraceLine
from torsion.protocol.client.task_views import (
    JobKind,
    JobView,
    JobWithTasks,
    MemberCounts,
    Phase,
    SubtaskView,
    TaskView,
)

Fields = Iterator[tuple[str, object]]
_LABEL_WIDTH = 32
_KINDS = {
    JobKind.SCRIPT: "Script",
    JobKind.ARRAY: "Array",
    JobKind.TASKS: "Batch",
    JobKind.COMMAND: "Command",
}


def printable_output(output: bytes) -> str:
    """Keeps line breaks and tabs, and nothing else that a terminal would obey."""
    lines = output.decode(errors="replace").replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(one_line, line.split("\t"))) for line in lines)


def labelled(fields: Iterable[tuple[str, object]]) -> str:
    """Output comes as bytes. Its later lines are indented, so that none can pass for a field."""
    lines = []
    for label, value in fields:
        if isinstance(value, bytes):
            text = (
                printable_output(value).rstrip("\n").replace("\n", "\n" + " " * (_LABEL_WIDTH + 3))
            )
        else:
            text = "" if value is None else one_line(str(value))
        lines.append(f"{label:<{_LABEL_WIDTH}} : {text}\n")
    return "".join(lines)


def counts_in_words(counts: MemberCounts) -> str:
    """Returns a text such as `7 finished, 1 failed, 2 running`."""
    names = "finished", "failed", "canceled", "running", "queued"
    return (
        ", ".join(f"{n:,} {name}" for name in names if (n := getattr(counts, name))) or "no tasks"
    )


def _pairs(values: dict[str, str], between: str) -> str:
    return between.join(f"{name}={value}" for name, value in values.items())


def _limit(seconds: int) -> str:
    return format_elapsed(seconds) if seconds else "Infinite"


def _counted(counts: MemberCounts) -> Fields:
    yield "Total Subtasks", counts.total
    for name in ("Queued", "Running", "Finished", "Failed", "Canceled"):
        yield f"{name} Subtasks", getattr(counts, name.lower())


def _job_row(*cells: object) -> str:
    return one_line("{:<8} {:<12} {:<11} {:<12} {:<15} {:<19} {}".format(*cells).rstrip()) + "\n"


def _task_row(*cells: object) -> str:
    return one_line("{:<14} {:<11} {:<15} {:<5} {:<16} {}".format(*cells).rstrip()) + "\n"


JOB_HEADING = _job_row("Id", "Owner", "State", "Priority", "Ended", "Submit Time", "Name")
TASK_HEADING = _task_row("Task Id", "State", "Ended", "Exit", "Task Name", "Command Line")


@dataclass(frozen=True)
class LabelLayout:
    now: float  # by the server's clock
    zone: tzinfo  # the reader's

    def job_row(self, job: JobView) -> str:
        priority, ended = format_priority(job.priority), f"{job.counts.ended}/{job.counts.total}"
        submitted = self._time(job.submitted_at)
        return _job_row(job.number, job.owner, job.phase, priority, ended, submitted, job.name)

    def task_row(self, view: TaskView | SubtaskView) -> str:
        view = view.only or view if isinstance(view, TaskView) else view
        if isinstance(view, TaskView):
            ended, definition = f"{view.counts.ended}/{view.counts.total}", view.definition
            return _task_row(view.id, view.phase, ended, "", definition.name, definition.command)
        code = "" if view.exit_code is None else view.exit_code
        ended = f"{int(view.phase.ended)}/1"
        return _task_row(view.id, view.phase, ended, code, view.name, view.command)

    def job(self, job: JobView) -> Fields:
        yield "Id", job.number
        yield "State", job.phase
        yield "Name", job.name
        yield "Project Name", job.project
        yield "Owner", job.owner
        yield "Queue", job.queue
        yield "Priority", format_priority(job.priority)
        yield "Resource Request", f"1-{job.max_cores} cores" if job.max_cores else "Auto-Auto cores"
        yield "Type", _KINDS[job.kind]
        yield from self._times(job.submitted_at, job)
        yield "Progress", f"{100 * job.counts.ended // (job.counts.total or 1)}%"
        yield "Task Count", job.tasks
        yield from _counted(job.counts)
        yield from self._reasons(job.phase, job.reason)

    def job_details(self, detail: JobWithTasks) -> Fields:
        yield "PBS Id", detail.pbs_id
        yield "Submit Host", detail.submit_host
        yield "Create Time", self._time(detail.job.created_at)
        yield "Account", detail.job.account
        yield "Holds", detail.job.holds
        yield "Working Directory", detail.workdir
        yield "Resources", _pairs(detail.resources, ",")
        yield "Run Time", _limit(detail.runtime)
        yield "Valid Exit Codes", detail.valid_exit_codes or 0
        yield "Fail On Task Failure", detail.fail_on_task_failure
        yield "Allocated Cores", detail.job.cores
        yield "Allocated Nodes", ",".join(detail.nodes)

    def history(self, job: JobView, line: TraceLine) -> str:
        """A subtask's trace lines already hold its id, so only an array's get the index added."""
        named = line.member is None or job.kind in (JobKind.TASKS, JobKind.COMMAND)
        member = "" if named else f"[{line.member}] "
        return f"{self._time(line.at)}  {member}{one_line(line.text)}\n"

    def task(
        self, job: JobView, task: TaskView, run: SubtaskView | None, detailed: bool = False
    ) -> Fields:
        """The fields of `run` if it is given, and otherwise those of a sweep as a whole."""
        definition, view = task.definition, run or task
        texts, cores = run or definition, (run and run.cores) or definition.cores or 1
        yield "Task Id", view.id
        yield "State", view.phase
        yield "Task Name", texts.name
        yield "Command Line", texts.command
        yield "Resource Request", f"{cores}-{cores} cores"
        yield "Task Type", "ParametricSweep" if definition.sweep else "Basic"
        if definition.sweep:
            yield ("Sweep Value", run.value) if run else ("Sweep Range", definition.sweep)
        yield from self._times(job.submitted_at, view)
        if run:
            yield "Total CPU Time", run.usage and f"{run.usage.cput:.2f} s"
            yield "Working Set", run.usage and format_size(run.usage.mem)
            yield "Allocated Nodes", ",".join(run.nodes)
            yield "Exit Code", run.exit_code
        else:
            yield from _counted(task.counts)
        yield from self._reasons(view.phase, view.reason)
        if detailed:
            yield "Depends On", ",".join(definition.depends_on)
            yield "Working Directory", texts.workdir
            yield "Standard Input", texts.stdin
            yield "Standard Error", texts.stderr
            yield "Environment", _pairs(definition.environment, ";")
            yield "Resources", _pairs(definition.resources, ",")
            yield "Run Time", _limit(definition.runtime)
            yield "Valid Exit Codes", definition.valid_exit_codes
            if run:
                yield "Attempts", run.attempt
        if detailed or texts.stdout:
            yield "Standard Output", texts.stdout
        if run:
            if run.folded and run.phase is Phase.FINISHED and run.reason:
                yield "Note", sentence(run.reason)
            if run.printed > len(run.output):
                yield "Output Kept", f"the last {len(run.output):,} of {run.printed:,} bytes"
            yield "Output", run.output

    def _time(self, moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, self.zone):%Y-%m-%d %H:%M:%S}" if moment else ""

    def _times(self, submitted_at: float, view: JobView | TaskView | SubtaskView) -> Fields:
        elapsed = (view.ended_at or self.now) - view.started_at if view.started_at else 0
        yield "Submit Time", self._time(submitted_at)
        yield "Start Time", self._time(view.started_at)
        yield "End Time", self._time(view.ended_at)
        yield "Elapsed Time", format_elapsed(elapsed)

    def _reasons(self, phase: Phase, reason: Reason | None) -> Fields:
        text = sentence(reason, self.zone) if reason else ""
        yield "Pending Reason", "" if phase.ended else text
        yield "Error Message", text if phase in (Phase.FAILED, Phase.CANCELED) else ""
