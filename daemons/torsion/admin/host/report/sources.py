"""Finds and reads the accounting files of a period."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from torsion.admin.host.report.charges import Charge, charge_of
from torsion.admin.text_files import lines_of
from torsion.formats.torque.accounting_reader import AccountingRecord, read_accounting
from torsion.model.errors import Failure
from torsion.runtime.settings import Misconfigured, default_path, load_settings

_DAY_FILE = re.compile(r"([0-9]{8})(?:\.gz)?", re.IGNORECASE)
_ONE_DAY = timedelta(days=1)
_LAST_TIME = 2**37


class ReportPeriod(NamedTuple):
    """Whole days in this machine's time zone, with both ends. None leaves an end open."""

    first: date | None
    last: date | None

    def has(self, day: date, slack: timedelta = timedelta()) -> bool:
        return (self.first or day) - day <= slack and day - (self.last or day) <= slack


class Reader:
    def __init__(self, period: ReportPeriod) -> None:
        self._period = period
        self._seen: set[tuple[str, ...]] = set()
        self._left_out: Counter[str] = Counter()
        self._first_place: dict[str, str] = {}

    def charges(self, paths: Sequence[Path]) -> Iterator[Charge]:
        """Yields the usage of each run that ended in the period. Raises Failure."""
        try:
            for path in [file for named in paths for file in self._files(named)]:
                yield from filter(None, map(self._charge, self._records(path)))
        except PermissionError as error:
            advice = "only root and pbs_server may read the accounting files, so use sudo"
            raise Failure(f"cannot read {error.filename}: {error.strerror}; {advice}") from None

    def notes(self) -> Iterator[str]:
        for cause, count in self._left_out.most_common():
            lines = "1 line was" if count == 1 else f"{count} lines were"
            yield f"{lines} left out, since {cause} (first at {self._first_place[cause]})"

    def _files(self, named: Path) -> Iterable[Path]:
        if not named.is_dir():
            return [named]
        entries = sorted(named.iterdir())
        days = {path: day for path in entries if (day := _day_of(path.name))}
        if entries and not days:
            raise Failure(f"{named} has no file named YYYYMMDD; name the accounting files")
        # The server may be in another time zone, and may hear of an end long after it.
        since = ReportPeriod(self._period.first, None)
        return [path for path, day in days.items() if since.has(day, _ONE_DAY)]

    def _records(self, path: Path) -> Iterator[AccountingRecord]:
        damaged: list[str] = []
        record = None
        for record in read_accounting(lines_of(path), str(path), damaged):
            yield record
        if damaged and record is None and not _day_of(path.name):
            form = "lines of `MM/DD/YYYY HH:MM:SS;type;job;fields`, in UTF-8"
            raise Failure(f"{path} is not an accounting file, which has {form}")
        for place in damaged:
            self._leave_out("the form is not that of a record", place)

    def _charge(self, record: AccountingRecord) -> Charge | None:
        if not (record.ends_a_run or "charged_to" in record.fields):
            return None
        try:
            charge = charge_of(record)
        except ValueError as error:
            self._leave_out(str(error), record.source)
            return None
        if not self._period.has(date.fromtimestamp(min(charge.ended_at, _LAST_TIME))):
            return None
        if record.run in self._seen:
            self._leave_out("the same run was counted already", record.source)
            return None
        self._seen.add(record.run)
        return charge

    def _leave_out(self, cause: str, place: str) -> None:
        self._left_out[cause] += 1
        self._first_place.setdefault(cause, place)


def own_files() -> list[Path]:
    """Returns this cluster's accounting directory, or nothing until it exists."""
    try:
        settings = load_settings(default_path())
    except Misconfigured as error:
        cause = str(error).rpartition("; ")[0]
        raise Failure(f"{cause}; run this on the server's host, or name the files") from None
    directory = Path(settings.home, "server_priv/accounting")
    if settings.host not in settings.server_hosts:
        where = f"{directory} on {' or '.join(settings.server_hosts)}, and this is {settings.host}"
        raise Failure(f"the accounting files are in {where}; run it there, or name copies of them")
    try:
        directory.stat()
    except FileNotFoundError:
        return []
    except PermissionError:
        pass  # reading it says so
    return [directory]


def _day_of(name: str) -> date | None:
    try:
        return date.fromisoformat(match[1]) if (match := _DAY_FILE.fullmatch(name)) else None
    except ValueError:
        return None
