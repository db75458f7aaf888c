"""Tracks what will be free, and when, if every run lasts its whole walltime."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from math import inf

Amount = tuple[int, int, int]  # slots, GPUs, memory; a limit uses the first alone
Holding = tuple[float, Amount]  # until when, and how much

# NOW is the time of an immediate start. It sorts before every release, so an overdue run still
# counts as running.
NOW = -inf
# The length of a job with no walltime. It is finite so that such runs end in the order of their
# starts: the nodes that are drained for a wide job then stay the same in every cycle.
OPEN_ENDED = 1e10


class FreeTimeline:
    """Free resources over time. Entry n of each list holds from `times[n]` until the next time."""

    __slots__ = ("gpus", "memory", "slots", "times")

    def __init__(
        self, times: list[float], slots: list[int], gpus: list[int], memory: list[int]
    ) -> None:
        self.times, self.slots, self.gpus, self.memory = times, slots, gpus, memory

    @staticmethod
    def of(free: Amount, holdings: Iterable[Holding]) -> "FreeTimeline":
        timeline = FreeTimeline([NOW], [free[0]], [free[1]], [free[2]])
        for until, (slots, gpus, memory) in sorted(holdings):
            if until != timeline.times[-1]:
                timeline._insert(len(timeline.times), until)
            timeline.slots[-1] += slots
            timeline.gpus[-1] += gpus
            timeline.memory[-1] += memory
        return timeline

    def copy(self) -> "FreeTimeline":
        return FreeTimeline(self.times[:], self.slots[:], self.gpus[:], self.memory[:])

    def least(self, start: float, end: float) -> Amount:
        """What is free from `start` all the way to `end`."""
        first, last = bisect_right(self.times, start) - 1, bisect_left(self.times, end)
        if last - first <= 1:
            return self.slots[first], self.gpus[first], self.memory[first]
        return min(self.slots[first:last]), min(self.gpus[first:last]), min(self.memory[first:last])

    def first_with(self, amount: Amount) -> float:
        """When this much is first free. It is wrong once `take` has been called."""
        position = max(
            bisect_left(self.slots, amount[0]),
            bisect_left(self.gpus, amount[1]),
            bisect_left(self.memory, amount[2]),
        )
        return self.times[position] if position < len(self.times) else inf

    def next_with(self, slots: int, after: float) -> float:
        """The first later step at which this many slots are free."""
        for position in range(bisect_right(self.times, after), len(self.times)):
            if self.slots[position] >= slots:
                return self.times[position]
        return inf

    def first_gap(self, slots: int, duration: float, start: float) -> float:
        """The first time from `start` after which this many slots stay free for so long."""
        times = self.times
        for position in range(bisect_right(times, start) - 1, len(times)):
            if times[position] >= start + duration:
                break
            if self.slots[position] < slots:
                start = times[position + 1] if position + 1 < len(times) else inf
        return start

    def take(self, start: float, end: float, amount: Amount) -> None:
        slots, gpus, memory = amount
        for position in range(self._step_at(start), self._step_at(end)):
            self.slots[position] -= slots
            self.gpus[position] -= gpus
            self.memory[position] -= memory

    def _step_at(self, time: float) -> int:
        position = bisect_left(self.times, time)
        if position == len(self.times) or self.times[position] != time:
            self._insert(position, time)
        return position

    def _insert(self, position: int, time: float) -> None:
        self.times.insert(position, time)
        self.slots.insert(position, self.slots[position - 1])
        self.gpus.insert(position, self.gpus[position - 1])
        self.memory.insert(position, self.memory[position - 1])
