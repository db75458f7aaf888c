"""Time limits, sizes, counts and indices in Slurm's units. Bad text raises ValueError."""

import re
import signal

from torsion.model.job.ranges import Ranges
from torsion.model.job.spec import MAX_ARRAY_SIZE, Array

MEGABYTE = 1 << 20
UNLIMITED = "UNLIMITED"
_FIELD = "[0-9]{1,9}"
_TIME = re.compile(rf"(?:({_FIELD})-)?({_FIELD}(?::{_FIELD}){{0,2}})")
_SIZE = re.compile(r"([0-9]{1,12})(?:([KMGT])(?:I?B)?)?")
_COUNT = re.compile(r"\+?([0-9]{1,9})([km]?)")
_UNITS = "KMGTP"


def parse_minutes(text: str) -> int:
    """A time limit, rounded up to minutes. 0 is no limit."""
    if text.lower() in ("-1", "infinite", "unlimited"):
        return 0
    found = _TIME.fullmatch(text)
    if not found:
        raise ValueError("write MINUTES, MINUTES:SECONDS, HH:MM:SS or DAYS-HH[:MM[:SS]]")
    fields = [int(field) for field in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(fields) == 3 else (60, 1)
    seconds = sum(field * unit for field, unit in zip(fields, units, strict=False))
    return int(found[1] or 0) * 1440 - seconds // -60


def parse_megabytes(text: str) -> int:
    found = _SIZE.fullmatch(text.upper())
    if not found:
        raise ValueError("write a whole number of megabytes, or one with K, M, G or T, such as 4G")
    return -((int(found[1]) << 10 * _UNITS.index(found[2] or "M")) // -1024)


def parse_number(text: str, least: int = 1) -> int:
    found = _COUNT.fullmatch(text.lower())
    if not found or (number := int(found[1]) << 10 * ("", "k", "m").index(found[2])) < least:
        raise ValueError(f"write a whole number, {least} or more")
    return number


def parse_node_range(text: str) -> tuple[int, int]:
    least, _, most = text.partition("-")
    counts = parse_number(least), parse_number(most or least)
    if counts[1] < counts[0]:
        raise ValueError("write the least number of nodes first, as in 2-4")
    return counts


def parse_indices(text: str) -> Ranges:
    """Unlike Torque, Slurm takes a range with a step among other ranges."""
    if ":" not in text or "," not in text:
        return Ranges.parse(text)
    parts = [Ranges.parse(item) for item in text.split(",")]
    if sum(map(len, parts)) > MAX_ARRAY_SIZE // 10:
        raise ValueError("a range of this size that has a step must stand alone")
    return Ranges.of((index, index) for part in parts for index in part)


def parse_array(text: str) -> Array:
    indices, percent, limit = text.partition("%")
    members = parse_indices(indices.removeprefix("[").removesuffix("]"))
    return Array(members, parse_number(limit, least=0) if percent else 0)


def parse_signal(text: str) -> signal.Signals:
    name = text.upper().removeprefix("SIG")
    for each in signal.Signals:
        if name in (each.name.removeprefix("SIG"), str(each.value)):
            return each
    raise ValueError(f"'{text[:40]}' is not a signal; `kill -l` lists them")


def clock(seconds: float) -> str:
    """`[DAYS-]HH:MM:SS`, as scontrol and sacct show a duration."""
    minutes, second = divmod(int(max(0, seconds)), 60)
    days, minutes = divmod(minutes, 1440)
    return f"{f'{days}-' if days else ''}{minutes // 60:02}:{minutes % 60:02}:{second:02}"


def short_clock(seconds: float) -> str:
    """`[[DAYS-]H:]M:SS`, as squeue and sinfo show a duration."""
    text = clock(seconds)
    return text if "-" in text else text.removeprefix("00:").removeprefix("0")


def size(amount: float, unit: str = "M", exact: bool = True) -> str:
    """Moves to a larger unit. If `exact`, it does so only for whole and half numbers."""
    power = _UNITS.index(unit)
    while amount >= 1024 and not (exact and amount % 512) and power < len(_UNITS) - 1:
        amount, power = amount / 1024, power + 1
    return size_in(amount, _UNITS[power], _UNITS[power])


def size_in(amount: float, unit: str, wanted: str) -> str:
    amount *= 1024.0 ** (_UNITS.index(unit) - _UNITS.index(wanted))
    if not amount:
        return "0"
    return f"{amount:.0f}{wanted}" if amount == int(amount) else f"{amount:.2f}{wanted}"
