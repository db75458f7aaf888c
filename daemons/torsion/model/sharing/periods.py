"""The periods after which a budget renews. Like the accounting files, they follow local time."""

from calendar import monthrange
from datetime import datetime, timedelta
from math import floor, inf
from typing import NamedTuple

from torsion.model.units import format_duration, parse_duration

_DAYS = {"daily": 1, "weekly": 7}
_MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}
_NOUNS = dict(zip(("day", "week", "month", "quarter", "year"), (*_DAYS, *_MONTHS), strict=True))
_A_MONDAY_AND_NEW_YEAR = "2001-01-01"


def normal_period(text: str) -> str:
    word = _NOUNS.get(text.lower(), text.lower())
    if word in _DAYS or word in _MONTHS:
        return word
    # A bare number is refused, since it is more likely days than seconds.
    if ":" in text and text.replace(":", "").isdecimal() and parse_duration(text):
        return format_duration(parse_duration(text))
    raise ValueError(f"write {', '.join((*_DAYS, *_MONTHS))}, or a length such as 720:00:00")


def normal_start(text: str) -> str:
    try:
        start = datetime.fromisoformat(text)
    except ValueError:
        start = None
    if start is None or start.tzinfo or not 1971 <= start.year <= 3000:
        raise ValueError("write a local date as 2026-10-01, or with a time as 2026-10-01T12:00")
    return start.isoformat(timespec="seconds").removesuffix("T00:00:00")


class Period(NamedTuple):
    """With a start and no length, a budget begins anew only once."""

    length: str = ""
    start: str = ""

    def around(self, now: float) -> tuple[float, float]:
        """Returns when the current period began, or 0, and when it ends, or infinity."""
        if not (self.length or self.start):
            return 0.0, inf
        origin = datetime.fromisoformat(self.start or _A_MONDAY_AND_NEW_YEAR)
        first, local = origin.timestamp(), datetime.fromtimestamp(now)
        if not self.length:
            return (first, inf) if first <= now else (0.0, first)
        if days := _DAYS.get(self.length):
            count = (local - origin).days // days
            begins, ends = (origin + timedelta(days * n) for n in (count, count + 1))
        elif months := _MONTHS.get(self.length):
            count = ((local.year - origin.year) * 12 + local.month - origin.month) // months
            count -= _months_after(origin, count * months) > local
            begins, ends = (_months_after(origin, months * n) for n in (count, count + 1))
        else:
            seconds = parse_duration(self.length)
            began = first + floor((now - first) / seconds) * seconds
            return began, began + seconds
        return begins.timestamp(), ends.timestamp()


def _months_after(origin: datetime, months: int) -> datetime:
    """A period that began on the 31st renews on the last day of a shorter month."""
    year, month = divmod(origin.year * 12 + origin.month - 1 + months, 12)
    day = min(origin.day, monthrange(year, month + 1)[1])
    return origin.replace(year=year, month=month + 1, day=day)
