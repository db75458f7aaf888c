"""Adjusts a workload for an experiment, and measures the result of a simulation."""

from collections.abc import Sequence
from math import ceil
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from torsion.model.resources.parsing import parse_request
from torsion.model.units import format_duration
from torsion.model.workload import Arrival
from torsion.sched.simulator.simulation import SimulationResult

SLOWDOWN_FLOOR_SECONDS = 10  # the usual bound, so that the shortest jobs do not swamp the mean
_ROUND_WALLTIMES = (900, 3600, 4 * 3600, 12 * 3600)


class Metrics(NamedTuple):
    jobs: int
    utilisation: float  # of all slots, from the first arrival to the last end
    mean_wait: float
    median_wait: float
    p95_wait: float
    longest_wait: float
    mean_bounded_slowdown: float


def measure(results: Sequence[SimulationResult], slots: int) -> Metrics:
    waits = sorted(each.start - each.arrival.at for each in results)
    span = max(each.end for each in results) - min(each.arrival.at for each in results)
    work = sum((each.end - each.start) * sum(s.slots for s in each.shares) for each in results)
    slowdowns = (
        max(1, (each.end - each.arrival.at) / max(each.end - each.start, SLOWDOWN_FLOOR_SECONDS))
        for each in results
    )
    return Metrics(
        jobs=len(waits),
        utilisation=work / (slots * span),
        mean_wait=fmean(waits),
        median_wait=waits[ceil(len(waits) * 0.5) - 1],
        p95_wait=waits[ceil(len(waits) * 0.95) - 1],
        longest_wait=waits[-1],
        mean_bounded_slowdown=fmean(slowdowns),
    )


def at_load(arrivals: Sequence[Arrival], slots: int, load: float) -> list[Arrival]:
    """Spaces the jobs so that they ask for this fraction of the slots while they arrive."""
    first, span = arrivals[0].at, arrivals[-1].at - arrivals[0].at
    work = sum(each.runtime * parse_request(each.resources).slots for each in arrivals)
    stretch = work / (slots * load * span) if span else 1.0
    return [replace(each, at=first + round((each.at - first) * stretch)) for each in arrivals]


def exact_walltime(arrival: Arrival) -> Arrival:
    return _with_walltime(arrival, ceil(arrival.runtime))


def rough_walltime(arrival: Arrival) -> Arrival:
    """Guesses as people do: twice the run time, rounded up to a common value or to whole days."""
    guess = 2 * arrival.runtime
    habits = (seconds for seconds in _ROUND_WALLTIMES if seconds >= guess)
    return _with_walltime(arrival, next(habits, ceil(guess / 86400) * 86400))


def _with_walltime(arrival: Arrival, seconds: int) -> Arrival:
    return replace(arrival, resources=arrival.resources | {"walltime": format_duration(seconds)})
