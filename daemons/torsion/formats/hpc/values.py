"""Parses the values of options such as `/runtime`. A ValueError says what to write instead."""

import re
from datetime import datetime, tzinfo

from torsion.formats.typography import plain_punctuation
from torsion.protocol.client.task_views import Phase

_RUNTIME = re.compile(r"[0-9]{1,7}(?::[0-9]{1,7}){0,2}")
_COUNTS = re.compile(r"([0-9]{1,7}|\*)(?:-([0-9]{1,7}|\*))?")
_PRIORITY = re.compile(r"([a-z]+)([-+][0-9]{1,4})?|([0-9]{1,4})")
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_WINDOWS_PATH = re.compile(r"\\\\|[A-Za-z]:[\\/]")
PRIORITIES = ("Lowest", "BelowNormal", "Normal", "AboveNormal", "Highest")
_LEVEL, _NORMAL, _HIGHEST = 1000, 2000, 4000
# These states of HPC Pack do not exist here, so each stands for the nearest one that does.
_PASSING_STATES = {
    "submitted": Phase.QUEUED,
    "validating": Phase.QUEUED,
    "externalvalidation": Phase.QUEUED,
    "dispatching": Phase.RUNNING,
    "finishing": Phase.RUNNING,
    "canceling": Phase.RUNNING,
}


def _compact(text: str) -> str:
    return "".join(plain_punctuation(text).lower().split())


def parse_runtime(text: str) -> int:
    """Returns seconds, or 0 for no limit."""
    if (text := _compact(text)) == "infinite":
        return 0
    if not _RUNTIME.fullmatch(text):
        raise ValueError("write [[DAYS:]HOURS:]MINUTES, such as 1:30 for 90 minutes, or Infinite")
    fields = reversed(text.split(":"))
    seconds = sum(int(n) * unit for n, unit in zip(fields, (60, 3600, 86400), strict=False))
    if not seconds:
        raise ValueError("nothing could run in that time; for no limit, write Infinite")
    return seconds


def format_elapsed(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24:02d}:{hours % 24:02d}:{minute:02d}:{second:02d}"


def parse_counts(text: str) -> tuple[int, int]:
    """`MIN[-MAX]`, with 0 for a `*`."""
    match = _COUNTS.fullmatch(_compact(text))
    if not match or not all(each.strip("0") for each in match.groups("*")):
        raise ValueError("write a number from 1 up, or a range such as 2-8")
    least, most = (0 if each == "*" else int(each) for each in (match[1], match[2] or match[1]))
    if most and most < least:
        raise ValueError(f"the range runs backwards; write {most}-{least}")
    return least, most


def parse_priority(text: str) -> int:
    """Converts to qsub's scale, where 0 is Normal and one step is two of HPC Pack's."""
    levels = {name.lower(): position * _LEVEL for position, name in enumerate(PRIORITIES)}
    match = _PRIORITY.fullmatch(_compact(text))
    if match and (match[3] or match[1] in levels):
        points = int(match[3]) if match[3] else levels[match[1]] + int(match[2] or 0)
        if 0 <= points <= _HIGHEST:
            return (points - _NORMAL) // 2
    raise ValueError(f"write 0 to {_HIGHEST}, one of {', '.join(PRIORITIES)}, or Normal+100")


def format_priority(priority: int) -> str:
    level, above = divmod(min(max(_NORMAL + 2 * priority, 0), _HIGHEST), _LEVEL)
    return PRIORITIES[level] + (f"+{above}" if above else "")


def parse_names(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if not names:
        raise ValueError("give one name, or several with commas between them")
    return names


def parse_states(text: str) -> tuple[Phase, ...]:
    """Returns an empty tuple for `all`."""
    names = parse_names(text)
    if any(name.lower() == "all" for name in names):
        return ()
    return tuple(dict.fromkeys(_PASSING_STATES.get(n.lower()) or Phase.parse(n) for n in names))


def parse_variables(text: str) -> dict[str, str]:
    variables = {}
    for item in filter(str.strip, text.split(";")):
        name, equals, value = item.partition("=")
        if not equals or not _VARIABLE.fullmatch(name.strip()):
            raise ValueError(f"'{item[:40]}' is not NAME=value; write them as 'A=1;B=2'")
        variables[name.strip()] = value
    if not variables:
        raise ValueError("write NAME=value, or several as 'A=1;B=2'")
    return variables


def parse_moment(text: str, zone: tzinfo) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise ValueError("write the year first, as in 2030-12-24T08:00") from None


def is_windows_path(path: str) -> bool:
    return bool(_WINDOWS_PATH.match(path))
