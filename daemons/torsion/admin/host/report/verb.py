"""The command line of `torsion report`."""

import argparse
import sys
from calendar import monthrange
from datetime import date, datetime, timedelta
from pathlib import Path

from torsion.admin.host.report import layouts
from torsion.admin.host.report.charges import KINDS
from torsion.admin.host.report.figures import sum_up
from torsion.admin.host.report.sources import Period, Reader, own_files
from torsion.commands.framework.call import Failure
from torsion.model.errors import did_you_mean
from torsion.model.text import one_line

_USUAL_DAYS = 30
_MOST_DAYS = 36500
_LAYOUTS = {"table": layouts.as_table, "csv": layouts.as_csv, "json": layouts.as_json}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A job counts on the day that it ended. The period is the last 30 days, or all of the "
        "files that are named."
    )
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="PATH", help="accounting files, or their folder")
    add("--by", type=_kinds, action="extend", metavar="KINDS", help=f"of {','.join(KINDS)} (all)")
    add("--from", dest="first", type=_day, metavar="DAY", help="the first day, as YYYY-MM-DD")
    add("--to", dest="last", type=_day, metavar="DAY", help="the last day")
    add("--month", type=_month, metavar="YYYY-MM", help="one calendar month")
    add("--days", type=_days, metavar="N", help="the last N days, with today")
    for kind in KINDS:
        add(f"--{kind}", metavar="NAME", help=f"only this {kind}'s jobs")
    layout = parser.add_mutually_exclusive_group()
    layout.add_argument("--format", type=str.lower, choices=_LAYOUTS, default="table")
    for name in ("csv", "json"):
        same = f"the same as --format {name}"
        layout.add_argument(f"--{name}", dest="format", action="store_const", const=name, help=same)


def run(arguments: argparse.Namespace) -> int:
    period = _period(arguments)
    reader = Reader(period)
    only = {kind: name for kind in KINDS if (name := getattr(arguments, kind)) is not None}
    report = sum_up(reader.charges(arguments.files or own_files()), arguments.by or KINDS, only)
    sys.stdout.write(_LAYOUTS[arguments.format](report, period))
    for note in reader.notes():
        print(one_line(f"torsion report: {note}"), file=sys.stderr)
    return 0


def _period(arguments: argparse.Namespace) -> Period:
    first, last, today = arguments.first, arguments.last, date.today()
    if sum(map(bool, (first or last, arguments.month, arguments.days))) > 1:
        raise Failure("give the period in one way: --from and --to, --month, or --days", 2)
    if first and last and first > last:
        raise Failure(f"--from {first} is after --to {last}", 2)
    if month := arguments.month:
        return Period(month, month.replace(day=monthrange(month.year, month.month)[1]))
    if arguments.days or not (first or last or arguments.files):
        return Period(today - timedelta(days=(arguments.days or _USUAL_DAYS) - 1), today)
    return Period(first, last)


def _kinds(text: str) -> list[str]:
    kinds = [word.strip().lower().removesuffix("s") for word in text.split(",")]
    for kind in kinds:
        if kind not in KINDS:
            advice = did_you_mean(kind, KINDS) or f"; choose from {', '.join(KINDS)}"
            raise argparse.ArgumentTypeError(f"there is no kind {kind!r}{advice}")
    return kinds


def _day(text: str) -> date:
    return _date(text, "%Y-%m-%d", "a day written as YYYY-MM-DD")


def _month(text: str) -> date:
    return _date(text, "%Y-%m", "a month written as YYYY-MM")


def _date(text: str, form: str, meaning: str) -> date:
    try:
        return datetime.strptime(text.strip(), form).date()
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not {meaning}") from None


def _days(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_DAYS):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {_MOST_DAYS}")
    return int(text)
