"""Lays out past jobs and what they used as a table, CSV or JSON, one page at a time."""

import csv
import io
import json
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from msgspec.structs import asdict

from torsion.formats.job_use import JobUse, as_list, brief_lines, has_one_request, use_lines
from torsion.model.job.job import JobState
from torsion.model.job.naming import job_name_of
from torsion.model.text import one_line
from torsion.model.units import format_duration, format_size
from torsion.protocol.client.job_summary import counts_of, job_phase
from torsion.protocol.client.replies import JobRow
from torsion.protocol.client.task_views import Phase

Entry = tuple[JobRow, JobUse | None]

_HEADINGS = (
    "Job", "Name", "User", "State", "Exit", "Ended", "Wait", "Walltime", "of", "Cores", "CPU",
    "Memory", "of", "GPUs", "Busy",
)  # fmt: skip
_LEFT_ALIGNED = 4
_NAME_COLUMNS = 24
_SPREADS = {
    "wait": "wait_seconds",
    "walltime": "walltime_seconds",
    "cput": "cpu_seconds",
    "mem": "memory_bytes",
}


class Figures(NamedTuple):
    """The columns of CSV and the keys of JSON. None stands for unknown, or for not asked.

    An array has the median of its tasks' waits, the most of their walltimes and memory, and the
    total of their CPU and GPU time.
    """

    id: str
    name: str
    user: str
    account: str
    queue: str
    state: str
    exit_status: int | None
    tasks: int
    failed_tasks: int
    submitted: str | None
    started: str | None
    ended: str | None
    wait_seconds: float | None
    walltime_seconds: float | None
    walltime_asked_seconds: int | None
    cores_asked: int | None
    cpu_seconds: float | None
    cpu_percent: float | None
    memory_bytes: int | None
    memory_asked_bytes: int | None
    gpus_asked: int | None
    gpu_seconds: float | None
    gpu_percent: float | None
    gpu_memory_bytes: int | None
    suggested_request: str | None


def figures_of(row: JobRow, use: JobUse | None, zone: tzinfo) -> Figures:
    def when(at: float) -> str | None:
        return datetime.fromtimestamp(at, zone).isoformat(timespec="seconds") if at else None

    job, phase, whole = row.job, _phase(row), row.member is None
    request = job.request if not whole else None
    if whole and has_one_request(job):
        request = job.for_task(job.tasks[0]).request
    memory = sum(part.memory for part in row.run.parts) if row.run else request and request.memory
    return Figures(
        id=row.id,
        name=job_name_of(job, row.member),
        user=job.owner.user,
        account=job.spec.account,
        queue=job.queue,
        state=phase.value,
        exit_status=row.exit_status,
        tasks=len(job.members) if whole else 1,
        failed_tasks=counts_of(job.tasks).failed if whole else int(phase is Phase.FAILED),
        submitted=when(job.created_at),
        started=when(row.run.started_at if row.run else job.started_at * whole),
        ended=when(row.ended_at),
        wait_seconds=round(use.wait.median, 1) if use else None,
        walltime_seconds=round(use.walltime.most, 1) if use else None,
        walltime_asked_seconds=request.walltime or None if request else None,
        cores_asked=request.slots if request else None,
        cpu_seconds=round(use.cpu_seconds, 1) if use else None,
        cpu_percent=_percent(use.cpu_efficiency) if use else None,
        memory_bytes=int(use.mem.most) if use else None,
        memory_asked_bytes=memory or None,
        gpus_asked=request.gpus if request else None,
        gpu_seconds=round(use.gpu_seconds, 1) if use else None,
        gpu_percent=_percent(use.gpu_efficiency) if use else None,
        gpu_memory_bytes=use.gpu_mem or None if use else None,
        suggested_request=as_list(use.suggestion) if use and use.suggestion else None,
    )


def _percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 1)


def _phase(row: JobRow) -> Phase:
    if row.member is None:
        return job_phase(row.job)
    if row.state is not JobState.COMPLETE:
        return Phase.RUNNING if row.run else Phase.QUEUED
    task = row.job.task_of(row.member)
    if row.member in task.succeeded:
        return Phase.FINISHED
    return Phase.FAILED if row.member in task.failed else Phase.CANCELED


class HistoryLayout:
    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone

    def opening(self) -> str:
        return ""

    def page(self, entries: Sequence[Entry]) -> str:
        raise NotImplementedError

    def closing(self) -> str:
        return ""


class TableLayout(HistoryLayout):
    """An array's spread follows its row. With `details`, every job has its full notes."""

    def __init__(self, zone: tzinfo, details: bool) -> None:
        super().__init__(zone)
        self._details = details
        self._widths: list[int] = []

    def page(self, entries: Sequence[Entry]) -> str:
        if not entries:
            return ""
        rows = [_cells(figures_of(row, use, self.zone)) for row, use in entries]
        first, least = not self._widths, self._widths or list(map(len, _HEADINGS))
        columns = zip(least, *rows, strict=True)
        self._widths = [max(width, *map(len, cells)) for width, *cells in columns]
        lines = [self._line(_HEADINGS)] if first else []
        for cells, (row, use) in zip(rows, entries, strict=True):
            lines.append(self._line(cells))
            if use and (use.measured > 1 or self._details):
                notes = (use_lines if self._details else brief_lines)(row.job, use)
                lines += (f"    {label + ':' * bool(label):11}{text}" for label, text in notes)
        return "".join(f"{one_line(line)}\n" for line in lines)

    def _line(self, cells: Sequence[str]) -> str:
        left = map(str.ljust, cells[:_LEFT_ALIGNED], self._widths)
        right = map(str.rjust, cells[_LEFT_ALIGNED:], self._widths[_LEFT_ALIGNED:])
        return "  ".join((*left, *right))


def _cells(each: Figures) -> list[str]:
    times = each.wait_seconds, each.walltime_seconds, each.walltime_asked_seconds
    name = each.name if len(each.name) <= _NAME_COLUMNS else f"{each.name[: _NAME_COLUMNS - 3]}..."
    return [
        each.id,
        name,
        each.user,
        each.state,
        "-" if each.exit_status is None else str(each.exit_status),
        each.ended[:16].replace("T", " ") if each.ended else "-",
        *("-" if seconds is None else format_duration(seconds) for seconds in times),
        str(each.cores_asked or "-"),
        "-" if each.cpu_percent is None else f"{each.cpu_percent:.0f}%",
        *(format_size(n) if n else "-" for n in (each.memory_bytes, each.memory_asked_bytes)),
        str(each.gpus_asked or "-"),
        "-" if each.gpu_percent is None else f"{each.gpu_percent:.0f}%",
    ]


class CsvLayout(HistoryLayout):
    def opening(self) -> str:
        return ",".join(Figures._fields) + "\n"

    def page(self, entries: Sequence[Entry]) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        for row, use in entries:
            each = figures_of(row, use, self.zone)
            writer.writerow(each._replace(name=_inert(each.name), account=_inert(each.account)))
        return text.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet would run a name such as =cmd() as a formula."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + one_line(text)


class JsonLayout(HistoryLayout):
    """One list, with a line for each job."""

    _separator = ""

    def opening(self) -> str:
        return "["

    def page(self, entries: Sequence[Entry]) -> str:
        pieces = []
        for row, use in entries:
            document = figures_of(row, use, self.zone)._asdict()
            if use and row.job.has_members and row.member is None:
                spreads = {key: asdict(getattr(use, name)) for name, key in _SPREADS.items()}
                document["spread"] = {"measured_tasks": use.measured} | spreads
            pieces.append(f"{self._separator}\n{json.dumps(document)}")
            self._separator = ","
        return "".join(pieces)

    def closing(self) -> str:
        return "\n]\n"
