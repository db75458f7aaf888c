"""A reservation of nodes, as `setres` or `create reservation` makes it."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from itertools import count, pairwise
from math import inf
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from torsion.model.record import Record

DAY_SECONDS = 86400
DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_BACK = 15  # An occurrence that is under way cannot have begun earlier than this.


class Recurrence(Record, frozen=True):
    """The same hours on some days of each week. They follow the local clock through its changes."""

    days: tuple[int, ...]  # in order, with 0 for Monday
    start_seconds: int  # after midnight
    seconds: int
    zone: str = ""  # empty for the head's own

    @property
    def longest_gap(self) -> int:
        """The most seconds between two occurrences. With 0 or less, there is never a pause."""
        days = (later - earlier for earlier, later in pairwise((*self.days, self.days[0] + 7)))
        return max(days) * DAY_SECONDS - self.seconds

    def periods(self, after: float) -> Iterator[tuple[float, float]]:
        """The occurrences that end after this time, with those that touch joined into one."""
        zone = ZoneInfo(self.zone) if self.zone else None
        first = datetime.fromtimestamp(after, zone).date() - timedelta(_DAYS_BACK)
        start = end = -inf
        for day in (first + timedelta(number) for number in count()):
            if day.weekday() in self.days:
                begins = datetime.combine(day, time(), zone) + timedelta(seconds=self.start_seconds)
                if begins.timestamp() > end:
                    if end > after:
                        yield start, end
                    start = begins.timestamp()
                end = (begins + timedelta(seconds=self.seconds)).timestamp()

    def __str__(self) -> str:
        days = ", ".join(DAY_NAMES[day].title() for day in self.days)
        hours, minutes = divmod(self.start_seconds // 60, 60)
        every = "day" if len(self.days) == len(DAY_NAMES) else days
        return f"every {every} at {hours:02}:{minutes:02} {self.zone}".rstrip()


class Reservation(Record, frozen=True):
    """Nodes, or a part of each, set aside for a time. With nobody admitted, it is maintenance."""

    name: str
    nodes: tuple[str, ...]
    start: float
    end: float | None = None
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()
    # How much it takes of each node. If all three are 0, it takes the whole.
    slots: int = 0
    gpus: int = 0
    memory: int = 0
    recurrence: Recurrence | None = (
        None  # With one, it holds only at those times from start to end.
    )
    standing: bool = False  # It follows from the settings, and changes only with them.

    @property
    def key(self) -> str:
        return self.name

    @property
    def partial(self) -> bool:
        return bool(self.slots or self.gpus or self.memory)

    def slots_on(self, np: int) -> int:
        """How many slots it takes of a node that has `np`."""
        return min(self.slots, np) if self.partial else np

    def periods(self, after: float) -> Iterator[tuple[float, float]]:
        """The periods in which it holds, from the first that ends after this time."""
        last = self.end or inf
        if last <= after:
            return
        if self.recurrence is None:
            yield self.start, last
            return
        for start, end in self.recurrence.periods(max(after, self.start)):
            if start >= last:
                return
            yield max(start, self.start), min(end, last)

    def occurrence(self, now: float) -> "Reservation":
        """It with the start and end of its current or next period, if it has one left."""
        period = next(self.periods(now), None) if self.recurrence else None
        return replace(self, start=period[0], end=period[1]) if period else self
