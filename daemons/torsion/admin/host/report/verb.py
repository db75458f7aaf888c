"""The command line of `torsion report`."""

import sys
from calendar import monthrange
from datetime import date, datetime, timedelta
from pathlib import Path

from torsion.admin.definitions.host import DEFAULT_REPORT_DAYS
from torsion.admin.host.report import layouts
from torsion.admin.host.report.charges import KINDS
from torsion.admin.host.report.figures import sum_up
from torsion.admin.host.report.sources import Reader, ReportPeriod, own_files
from torsion.admin.option_values import number_up_to, one_of
from torsion.commands.framework.definition import Arguments
from torsion.model.errors import Failure, did_you_mean
from torsion.model.text import one_line

_MOST_DAYS = 36500
_LAYOUTS = {"table": layouts.as_table, "csv": layouts.as_csv, "json": layouts.as_json}


def run(arguments: Arguments) -> int:
    period = _period(arguments)
    kinds = [kind for some in arguments.read_all("--by", _kinds) for kind in some]
    only = {kind: name for kind in KINDS if (name := arguments.value(f"--{kind}")) is not None}
    layout = arguments.read("--format", one_of(*_LAYOUTS)) or next(
        (name for name in _LAYOUTS if f"--{name}" in arguments), "table"
    )
    reader = Reader(period)
    paths = list(map(Path, arguments.operands)) or own_files()
    report = sum_up(reader.charges(paths), kinds or KINDS, only)
    sys.stdout.write(_LAYOUTS[layout](report, period))
    for note in reader.notes():
        print(one_line(f"torsion report: {note}"), file=sys.stderr)
    return 0


def _period(arguments: Arguments) -> ReportPeriod:
    first, last = arguments.read("--from", _day), arguments.read("--to", _day)
    month = arguments.read("--month", _month)
    days, today = arguments.read("--days", number_up_to(_MOST_DAYS)), date.today()
    if sum(map(bool, (first or last, month, days))) > 1:
        raise Failure("give the period in one way: --from and --to, --month, or --days", 2)
    if first and last and first > last:
        raise Failure(f"--from {first} is after --to {last}", 2)
    if month:
        return ReportPeriod(month, month.replace(day=monthrange(month.year, month.month)[1]))
    if days or not (first or last or arguments.operands):
        return ReportPeriod(today - timedelta(days=(days or DEFAULT_REPORT_DAYS) - 1), today)
    return ReportPeriod(first, last)


def _kinds(text: str) -> list[str]:
    kinds = [word.strip().lower().removesuffix("s") for word in text.split(",")]
    for kind in kinds:
        if kind not in KINDS:
            advice = did_you_mean(kind, KINDS) or f"; choose from {', '.join(KINDS)}"
            raise ValueError(f"there is no kind {kind!r}{advice}")
    return kinds


def _day(text: str) -> date:
    return _date(text, "%Y-%m-%d", "a day written as YYYY-MM-DD")


def _month(text: str) -> date:
    return _date(text, "%Y-%m", "a month written as YYYY-MM")


def _date(text: str, form: str, meaning: str) -> date:
    try:
        return datetime.strptime(text.strip(), form).date()
    except ValueError:
        raise ValueError(f"{text!r} is not {meaning}") from None
