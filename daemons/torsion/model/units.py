"""Durations, sizes and counts, as Torque spells them. Bad text raises ValueError."""

import re
from fractions import Fraction
from functools import lru_cache

_FIELD = "[0-9]{1,10}"
_CLOCK = re.compile(rf"({_FIELD}(?::{_FIELD}){{0,3}})(?:\.([0-9]{{1,9}}))?")
_DAYS = re.compile(rf"({_FIELD})-({_FIELD}(?::{_FIELD}){{0,2}})")
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}) ?(?:([kmgtp])i?)?([bw]?)")
_PREFIXES = ("", "k", "m", "g", "t", "p")
_WORD_BYTES = 8
_LARGEST_SIZE = 2**62


@lru_cache(maxsize=1024)
def parse_duration(text: str) -> int:
    """Seconds in `[[[DD:]HH:]MM:]SS` or Slurm's `DD-HH[:MM[:SS]]`."""
    if days := _DAYS.fullmatch(text):
        fields = [days[1], *days[2].split(":")]
        return sum(int(n) * unit for n, unit in zip(fields, (86400, 3600, 60, 1), strict=False))
    if clock := _CLOCK.fullmatch(text):
        fields = clock[1].split(":")[::-1]
        whole = sum(int(n) * unit for n, unit in zip(fields, (1, 60, 3600, 86400), strict=False))
        return whole + (clock[2] is not None and clock[2][0] >= "5")
    raise ValueError("write a time as [[[days:]hours:]minutes:]seconds, such as 02:30:00")


def format_duration(seconds: float) -> str:
    return _clock_text(int(seconds))


@lru_cache(maxsize=1024)
def _clock_text(seconds: int) -> str:
    minutes, second = divmod(seconds, 60)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{second:02d}"


@lru_cache(maxsize=1024)
def normalize_size(text: str) -> str:
    """Lower case, with its unit kept. A fraction moves to a smaller unit: 1.5gb is 1536mb."""
    size = _SIZE.fullmatch(text.lower())
    if not size:
        raise ValueError("write a size as a number and b, kb, mb, gb or tb, such as 4gb")
    amount, power = Fraction(size[1]), _PREFIXES.index(size[2] or "")
    if amount * 1024**power * _WORD_BYTES > _LARGEST_SIZE:
        raise ValueError("no machine has that much")
    while amount.denominator > 1 and power > 0:
        amount, power = amount * 1024, power - 1
        if amount >= 1000:
            break
    return f"{-(-amount // 1)}{_PREFIXES[power]}{size[3] or 'b'}"


@lru_cache(maxsize=1024)
def parse_size(text: str) -> int:
    """The size in bytes."""
    normal = normalize_size(text)
    digits = normal.rstrip("kmgtpbw")
    power = _PREFIXES.index(normal[len(digits) : -1])
    return int(digits) * (1 << 10 * power) * (_WORD_BYTES if normal[-1] == "w" else 1)


def format_size(size: float) -> str:
    """Bytes for people to read, in a form that `parse_size` accepts."""
    power = 0
    while size >= 1024 and power < len(_PREFIXES) - 1:
        size, power = size / 1024, power + 1
    return f"{round(size, 1):g}{_PREFIXES[power]}b"


def parse_count(text: str, least: int = 0) -> int:
    if re.fullmatch("[+]?[0-9]{10,}", text):
        raise ValueError("write a number of at most nine digits")
    if not re.fullmatch("[-+]?[0-9]{1,9}", text) or int(text) < least:
        raise ValueError(f"write a whole number, {least} or more")
    return int(text)
