"""Reservations that are settings, as `create reservation` and the inventory give them."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from torsion.model.cluster.attributes import Attribute, AttributeKind, split_list, table
from torsion.model.cluster.node import Node
from torsion.model.cluster.reservation import DAY_NAMES, DAY_SECONDS, Recurrence, Reservation
from torsion.model.resources.labels import any_of, suits
from torsion.model.units import format_duration, normalize_size, parse_duration, parse_size

_WEEK = range(len(DAY_NAMES))
_DAY_GROUPS = {"daily": _WEEK, "all": _WEEK, "weekdays": range(5), "weekends": range(5, 7)}
_ADMITTED = ("users", "groups", "accounts", "queues")


def parse_days(text: str) -> tuple[int, ...]:
    """Reads `tue,thu`, `mon-fri` or `daily`. Raises ValueError."""
    days: set[int] = set()
    for item in re.split(r"[\s,]+", re.sub(r"\s*-\s*", "-", text.lower()).strip(", ")):
        if item in _DAY_GROUPS:
            days.update(_DAY_GROUPS[item])
            continue
        first, _, last = item.partition("-")
        start = _day(first)
        days.update((start + n) % 7 for n in range((_day(last or first) - start) % 7 + 1))
    return tuple(sorted(days))


def _day(name: str) -> int:
    for number, full in enumerate(DAY_NAMES):
        if len(name) > 1 and f"{full}s".startswith(name):
            return number
    raise ValueError(f"'{name[:40]}' is not a day; write days as in tue,thu or mon-fri, or daily")


def _seconds_of_day(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])(?::00)?", text.strip())
    if not match or (seconds := int(match[1]) * 3600 + int(match[2]) * 60) > DAY_SECONDS:
        raise ValueError('write a time of day as HH:MM, and in YAML put it in quotes: "14:00"')
    return seconds


def _normal_days(text: str) -> str:
    return ",".join(DAY_NAMES[day][:3] for day in parse_days(text))


def _normal_time(text: str) -> str:
    return format_duration(_seconds_of_day(text)).removesuffix(":00")


def _normal_duration(text: str) -> str:
    if not 0 < (seconds := parse_duration(text)) <= 7 * DAY_SECONDS:
        raise ValueError("an occurrence lasts from a second to a week")
    return format_duration(seconds)


def _normal_date(text: str) -> str:
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise ValueError("write a date as YYYY-MM-DD") from None
    if not 1971 <= day.year < 3000:
        raise ValueError("the year must be from 1971 to 2999")
    return day.isoformat()


def _normal_zone(text: str) -> str:
    try:
        return ZoneInfo(text).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("name a time zone such as Europe/Paris or UTC") from None


def _normal_nodes(text: str) -> str:
    return any_of(re.sub(r"[\s,]+", ",", text).strip(",")).replace("|", ",")


def _normal_memory(text: str) -> str:
    if not parse_size(text):
        raise ValueError("it must be more than 0; unset it to reserve no memory")
    return normalize_size(text)


# `nodes` is printed last, so that a dump that is loaded line by line reserves nothing too early.
RESERVATION_ATTRIBUTES = table(
    Attribute("days", AttributeKind.LIST, parse=_normal_days),
    Attribute("start_time", AttributeKind.TEXT, parse=_normal_time),
    Attribute("end_time", AttributeKind.TEXT, parse=_normal_time),
    Attribute("duration", AttributeKind.DURATION, parse=_normal_duration),
    Attribute("first_day", AttributeKind.TEXT, parse=_normal_date),
    Attribute("last_day", AttributeKind.TEXT, parse=_normal_date),
    Attribute("time_zone", AttributeKind.TEXT, parse=_normal_zone),
    *(Attribute(name, AttributeKind.LIST) for name in _ADMITTED),
    Attribute("slots", AttributeKind.NUMBER, least=1),
    Attribute("gpus", AttributeKind.NUMBER, least=1),
    Attribute("mem", AttributeKind.TEXT, parse=_normal_memory),
    Attribute("node_count", AttributeKind.NUMBER, least=1),
    Attribute("nodes", AttributeKind.LIST, parse=_normal_nodes),
)


def nodes_named(text: str, nodes: Iterable[Node]) -> list[str]:
    """The nodes that have any of these names or properties."""
    label = any_of(text)
    return [node.name for node in nodes if text.upper() == "ALL" or suits(node, label)]


def reservation_of(name: str, values: dict[str, str], nodes: Iterable[Node]) -> Reservation:
    """Raises ValueError if the attributes contradict one another."""
    zone = values.get("time_zone", "")
    start = _midnight(values["first_day"], 0, zone) if "first_day" in values else 0.0
    end = _midnight(values["last_day"], 1, zone) if "last_day" in values else None
    if end is not None and end <= start:
        raise ValueError("its last_day is before its first_day")
    chosen = nodes_named(values["nodes"], nodes) if values.get("nodes") else []
    users, groups, accounts, queues = (tuple(split_list(values.get(n, ""))) for n in _ADMITTED)
    return Reservation(
        name=name,
        nodes=tuple(chosen[: int(values.get("node_count", len(chosen)))]),
        start=start,
        end=end,
        users=users,
        groups=groups,
        accounts=accounts,
        queues=queues,
        slots=int(values.get("slots", 0)),
        gpus=int(values.get("gpus", 0)),
        memory=parse_size(values["mem"]) if "mem" in values else 0,
        recurrence=_recurrence(values, zone),
        standing=True,
    )


def _midnight(day: str, days_later: int, zone: str) -> float:
    later = date.fromisoformat(day) + timedelta(days_later)
    return datetime.combine(later, time(), ZoneInfo(zone) if zone else None).timestamp()


def _recurrence(values: dict[str, str], zone: str) -> Recurrence | None:
    if "end_time" in values and "duration" in values:
        raise ValueError("it has both an end_time and a duration; unset one of them")
    start = _seconds_of_day(values.get("start_time", "00:00"))
    seconds = (_seconds_of_day(values.get("end_time", "24:00")) - start) % DAY_SECONDS
    if "duration" in values:
        seconds = parse_duration(values["duration"])
    days = parse_days(values.get("days") or "daily")
    recurrence = Recurrence(days, start, seconds or DAY_SECONDS, zone)
    return recurrence if recurrence.longest_gap > 0 else None
