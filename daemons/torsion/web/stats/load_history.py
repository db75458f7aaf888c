"""Keeps the cluster's load over time in bounded space: a longer period has coarser averages."""

from collections import deque
from contextlib import suppress
from pathlib import Path

import msgspec

from torsion.runtime.files import write_atomically

POINTS = 360
PERIODS = {"hour": 3600, "day": 86400, "week": 7 * 86400, "month": 30 * 86400}


class Point(msgspec.Struct, frozen=True, array_like=True):
    at: float
    values: dict[str, float]
    samples: int = 1


class LoadHistory:
    def __init__(self, path: Path) -> None:
        self._path = path
        kept: dict[str, list[Point]] = {}
        with suppress(OSError, msgspec.DecodeError):  # The daemon must start without its chart too.
            kept = msgspec.msgpack.decode(path.read_bytes(), type=dict[str, list[Point]])
        self._series = {period: deque(kept.get(period, ()), POINTS) for period in PERIODS}

    def add(self, at: float, values: dict[str, float]) -> None:
        for period, points in self._series.items():
            start = at - at % (PERIODS[period] // POINTS)
            while points and points[-1].at > start:  # the clock was set back
                points.pop()
            if points and (last := points[-1]).at == start:
                count = last.samples + 1
                means = {
                    name: (last.values.get(name, value) * last.samples + value) / count
                    for name, value in values.items()
                }
                points[-1] = Point(start, means, count)
            else:
                points.append(Point(start, values))

    def points(self, period: str, now: float) -> list[Point]:
        return [each for each in list(self._series[period]) if each.at > now - PERIODS[period]]

    def save(self) -> None:
        with suppress(OSError):  # the disk may be full
            series = {period: list(points) for period, points in self._series.items()}
            write_atomically(self._path, msgspec.msgpack.encode(series))
