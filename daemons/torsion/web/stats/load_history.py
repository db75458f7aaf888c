"""The cluster's load over time: means over steps that grow with the period, in bounded space."""

import asyncio
from collections import deque
from contextlib import suppress
from pathlib import Path

import msgspec

from torsion.runtime.files import write_atomically
from torsion.runtime.logs import Log

SAMPLE_SECONDS = 10
POINTS = 360
PERIODS = {"hour": 3600, "day": 86400, "week": 7 * 86400, "month": 30 * 86400}
_SAVE_EVERY = 30  # samples


class Point(msgspec.Struct, frozen=True, array_like=True):
    at: float
    values: dict[str, float]
    samples: int = 1


class LoadHistory:
    def __init__(self, path: Path) -> None:
        self._path = path
        kept: dict[str, list[Point]] = {}
        with suppress(OSError, msgspec.DecodeError):  # a chart is no reason not to start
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

    async def follow(self, socket: str, log: Log) -> None:
        """Asks as the daemon's own account, which sees no more than any user does."""
        taken, trouble = 0, ""
        try:
            while True:
                await asyncio.sleep(SAMPLE_SECONDS)
                before, trouble = trouble, await asyncio.to_thread(self._sample, socket)
                if trouble and trouble != before:
                    log.error(f"the chart of load has a gap: {trouble}")
                if (taken := taken + 1) % _SAVE_EVERY == 0:
                    self.save()
        finally:
            self.save()

    def _sample(self, socket: str) -> str:
        from torsion.web.stats.cluster_counts import (
            sample_into,  # slow to import, and not needed to start
        )

        return sample_into(self, socket)
