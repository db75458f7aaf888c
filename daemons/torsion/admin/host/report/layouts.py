"""Lays out a report as a table, CSV or JSON."""

import csv
import io
import json

from rich.cells import cell_len

from torsion.admin.host.report.figures import Report, Row
from torsion.admin.host.report.sources import ReportPeriod
from torsion.model.text import one_line
from torsion.model.units import format_duration

_HEADINGS = (
    "Jobs", "Failed", "Slot-hours", "Share", "GPU-hours", "CPU-hours", "CPU eff", "Mem eff",
    "Mean wait", "Median wait", "Max wait", "Charged",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_table(report: Report, period: ReportPeriod) -> str:
    since, until = period.first and f" from {period.first}", period.last and f" to {period.last}"
    title = f"jobs that ended{since or ''}{until or ''}" if since or until else "finished jobs"
    if filters := " and ".join(f"{kind} {one_line(name)}" for kind, name in report.only.items()):
        title += f" for {filters}"
    if not (report.total.jobs or report.total.charged_hours):
        return f"There are no {title}.\n"
    lines: list[list[str]] = []
    for kind, rows in report.by.items():
        lines += [[], [kind.capitalize(), *_HEADINGS]]
        lines += [_cells(row, one_line(row.name) or "(none)") for row in rows]
    lines += [[], _cells(report.total, "Total")]
    lines = [line[: report.width] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*filter(None, lines), strict=True)]
    return "\n".join(
        [title[0].upper() + title[1:], *(_aligned(line, widths) for line in lines), ""]
    )


def _cells(row: Row, name: str) -> list[str]:
    return [name, *map(_cell, Row._fields[1:], row[1:])]


def _cell(field: str, value: float | None) -> str:
    if value is None:
        return "-"
    if field.endswith("_seconds"):
        return format_duration(value)
    if field.endswith("_percent"):
        return f"{value:.1f}%"
    return f"{value:.2f}" if field.endswith("_hours") else str(value)


def _aligned(cells: list[str], widths: list[int]) -> str:
    if not cells:
        return ""
    name = cells[0] + " " * (widths[0] - cell_len(cells[0]))
    return "  ".join([name, *map(str.rjust, cells[1:], widths[1:])])


def as_csv(report: Report, period: ReportPeriod) -> str:
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would find a new cell inside a name.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(("by", *Row._fields[: report.width]))
    for kind, rows in report.by.items():
        writer.writerows((kind, _as_text(row.name), *row[1 : report.width]) for row in rows)
    return text.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet would run a name such as =cmd() as a formula."""
    name = one_line(name)
    return f"'{name}" if name.lstrip().startswith(_FORMULA_STARTS) else name


def as_json(report: Report, period: ReportPeriod) -> str:
    def fields(row: Row) -> dict[str, object]:
        return dict(zip(Row._fields[: report.width], row, strict=False))

    total = fields(report.total)
    del total["name"]
    document = {
        "from": period.first and period.first.isoformat(),
        "to": period.last and period.last.isoformat(),
        "total": total,
        "by": {kind: [fields(row) for row in rows] for kind, rows in report.by.items()},
    }
    return json.dumps(document, indent=2) + "\n"
