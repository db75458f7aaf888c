"""Points in time, as --begin and sacct take them and as listings show them."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, tzinfo

_FORMS = "write YYYY-MM-DD[THH:MM[:SS]], HH:MM, MM/DD[/YY], tomorrow or now+2hours"
_UNITS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "day": 86400}
_UNITS |= {"week": 7 * 86400, "": 1}
_RELATIVE = re.compile(r"now *(?:([-+]) *([0-9]{1,9}) *([a-z]*?)s?)?")
_NAMED_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_CLOCK = re.compile(
    rf"(?:^|[-t ])(?:({'|'.join(_NAMED_HOURS)})"
    r"|([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?(?: ?([ap])m)?)(?: |$)"
)
_ISO_DATE = re.compile(r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})")
_US_DATE = re.compile(r"([0-9]{2}|[0-9](?=[/.]))[/.]?([0-9]{2}|[0-9]\b)(?:[/.]?([0-9]{2}))?")
_STANDARD = "%Y-%m-%dT%H:%M:%S"


def parse_time(text: str, now: datetime, past: bool = False) -> float:
    """A time or a date alone is the next such, or with `past` today's. Raises ValueError."""
    text = text.strip().lower()
    if re.fullmatch("uts[0-9]{7,11}", text):
        return float(text[3:])
    if (relative := _RELATIVE.fullmatch(text)) and (relative[3] or "") in _UNITS:
        seconds = int(relative[2] or 0) * _UNITS[relative[3] or ""]
        return int(now.timestamp()) + (-seconds if relative[1] == "-" else seconds)
    clock = _CLOCK.search(text)
    at = _time_of(clock) if clock else time()
    day = (text[: clock.start()] + text[clock.end() :] if clock else text).strip()
    if clock and not day:
        later = not past and at <= now.time().replace(second=59)
        return datetime.combine(now.date() + timedelta(later), at, now.tzinfo).timestamp()
    return datetime.combine(_date_of(day, now.date(), past), at, now.tzinfo).timestamp()


def _time_of(clock: re.Match[str]) -> time:
    if clock[1]:
        return time(_NAMED_HOURS[clock[1]])
    hour = int(clock[2])
    if clock[5] and hour <= 12:
        hour = hour % 12 + 12 * (clock[5] == "p")
    return time(hour, int(clock[3]), int(clock[4] or 0))


def _date_of(text: str, today: date, past: bool) -> date:
    if text in ("today", "tomorrow"):
        return today + timedelta(text == "tomorrow")
    if (found := _ISO_DATE.fullmatch(text)) and 1970 <= int(found[1]) < 3000:
        return date(*map(int, found.groups()))
    if not (found := _US_DATE.fullmatch(text)):
        raise ValueError(_FORMS)
    month, day = int(found[1]), int(found[2])
    if found[3]:
        return date(2000 + int(found[3]), month, day)
    if past:
        return date(today.year - (month > today.month), month, day)
    return date(today.year + ((month, day) < (today.month, today.day)), month, day)


class TimeFormat:
    """Shows times in the reader's zone, and as SLURM_TIME_FORMAT asks."""

    def __init__(self, zone: tzinfo | None, environment: Mapping[bytes, bytes] = {}) -> None:
        self._zone = zone
        asked = environment.get(b"SLURM_TIME_FORMAT", b"").decode(errors="replace")[:64]
        self._format = asked if "%" in asked or asked == "relative" else _STANDARD

    def __call__(self, at: float, missing: str = "Unknown") -> str:
        if not at:
            return missing
        moment = datetime.fromtimestamp(int(at), self._zone)
        pattern = self._relative(moment) if self._format == "relative" else self._format
        return moment.strftime(pattern.replace("%s", str(int(at))))

    def heading(self, at: float) -> str:
        """The line that begins a long listing."""
        return f"{datetime.fromtimestamp(at, self._zone).ctime()}\n"

    def _relative(self, moment: datetime) -> str:
        days = (moment.date() - datetime.now(self._zone).date()).days
        near = {-1: "Ystday %H:%M", 0: "%H:%M:%S", 1: "Tomorr %H:%M"}
        far = "%-d %b %Y" if abs(days) > 365 else "%-d %b %H:%M"
        return near.get(days, "%a %H:%M" if 0 < days < 7 else far)
