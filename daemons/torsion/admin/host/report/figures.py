"""Sums up the finished runs by user, group, account and queue."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

from torsion.admin.host.report.charges import Charge

_HOUR = 3600


class Row(NamedTuple):
    """None stands where there is nothing to divide by."""

    name: str
    jobs: int
    failed: int
    slot_hours: float
    share_percent: float | None
    gpu_hours: float
    cpu_hours: float
    cpu_efficiency_percent: float | None
    memory_efficiency_percent: float | None
    mean_wait_seconds: int | None
    median_wait_seconds: int | None
    longest_wait_seconds: int | None
    charged_hours: float | None  # None if no run had an account with a balance


class Report(NamedTuple):
    total: Row
    by: dict[str, list[Row]]  # for each kind, the heaviest user of slots first
    only: Mapping[str, str]  # the filters, by kind

    @property
    def width(self) -> int:
        """How many fields of a row are shown. The last is only for sites that keep balances."""
        return len(Row._fields) - (self.total.charged_hours is None)


class _Tally:
    def __init__(self) -> None:
        self.waits = array("q")
        self.failed = self.slot_seconds = self.gpu_seconds = 0
        self.cpu_used = self.cpu_held = self.memory_used = self.memory_held = 0
        self.cost: int | None = None

    def add(self, charge: Charge) -> None:
        if charge.cost is not None:
            self.cost = (self.cost or 0) + charge.cost
        if charge.requeued:
            return
        self.waits.append(charge.wait)
        self.failed += charge.failed
        self.slot_seconds += charge.slots * charge.walltime
        self.gpu_seconds += charge.gpus * charge.walltime
        if charge.cput is not None:
            self.cpu_used += charge.cput
            self.cpu_held += charge.slots * charge.walltime
        if charge.memory_asked and charge.memory_used is not None:
            self.memory_used += charge.memory_used * charge.walltime
            self.memory_held += charge.memory_asked * charge.walltime

    def row(self, name: str, everybody: int) -> Row:
        waits = self.waits
        return Row(
            name=name,
            jobs=len(waits),
            failed=self.failed,
            slot_hours=round(self.slot_seconds / _HOUR, 2),
            share_percent=_percent(self.slot_seconds, everybody),
            gpu_hours=round(self.gpu_seconds / _HOUR, 2),
            cpu_hours=round(self.cpu_used / _HOUR, 2),
            cpu_efficiency_percent=_percent(self.cpu_used, self.cpu_held),
            memory_efficiency_percent=_percent(self.memory_used, self.memory_held),
            mean_wait_seconds=round(fmean(waits)) if waits else None,
            median_wait_seconds=round(median(waits)) if waits else None,
            longest_wait_seconds=max(waits, default=None),
            charged_hours=None if self.cost is None else round(self.cost / _HOUR, 2),
        )


def sum_up(charges: Iterable[Charge], kinds: Sequence[str], only: Mapping[str, str]) -> Report:
    """A share is a percentage of all usage, including what the filters in `only` leave out."""
    total, everybody = _Tally(), 0
    tallies: dict[str, dict[str, _Tally]] = {kind: defaultdict(_Tally) for kind in kinds}
    for charge in charges:
        everybody += 0 if charge.requeued else charge.slots * charge.walltime
        if only.items() <= charge.names.items():
            total.add(charge)
            for kind, named in tallies.items():
                named[charge.names[kind]].add(charge)

    def rows(named: dict[str, _Tally]) -> list[Row]:
        order = sorted(named, key=lambda name: (-named[name].slot_seconds, name))
        return [named[name].row(name, everybody) for name in order]

    by = {kind: rows(named) for kind, named in tallies.items()}
    return Report(total.row("", everybody), by, only)


def _percent(part: int, whole: int) -> float | None:
    return round(100 * part / whole, 1) if whole else None
