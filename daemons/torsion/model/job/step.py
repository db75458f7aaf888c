"""A step is a set of processes that a running job starts on its own nodes, as pbsdsh does.

Each node keeps a record of its own share of a step, and `merged` adds the shares up.
"""

from collections.abc import Iterable
from enum import StrEnum
from itertools import groupby
from operator import attrgetter

from torsion.model.record import Record

# The first part numbers steps from 0. A sister numbers those that come straight to it, such as
# pbs_tmrsh's, from its own position among the parts times this.
NUMBERS_PER_PART = 1_000_000
OTHER_STEPS = -1  # The record with this number sums up the steps that have no record of their own.
_RECORDS_PER_RUN = 500
_FEWEST_RECORDS = 8


class StepEnd(StrEnum):
    """Why a step was ended from outside. Records hold the plain string."""

    CANCELLED = "cancelled"
    TIME = "time"
    MEMORY = "memory"


class SignalTarget(StrEnum):
    """Which of a run's processes get a signal. Messages hold the plain string."""

    JOB = ""
    SCRIPT = "script"  # only the script's own process
    STEPS = "steps"


class Step(Record, frozen=True):
    number: int
    name: str = ""
    started_at: float = 0.0
    ended_at: float = 0.0  # 0 while it runs
    processes: int = 1
    slots: int = 0
    gpus: int = 0
    status: int = 0  # the highest of its processes' exit statuses; 256 + N for signal N
    end: str = ""  # a StepEnd
    cput: float = 0.0
    mem: int = 0  # peak bytes
    nodes: tuple[str, ...] = ()  # filled in by `merged`


def has_own_record(number: int, parts: int) -> bool:
    """Every node applies this rule, so that a record never lacks one node's share."""
    return number % NUMBERS_PER_PART < max(_FEWEST_RECORDS, _RECORDS_PER_RUN // parts)


def merged(shares: Iterable[tuple[str, Iterable[Step]]]) -> list[Step]:
    """Takes each node's records, and returns whole steps by number, with OTHER_STEPS last."""
    located = [(step.number, node, step) for node, steps in shares for step in steps]
    located.sort(key=lambda each: (each[0] == OTHER_STEPS, each[0]))
    return [
        _whole({node: step for _, node, step in group})
        for _, group in groupby(located, lambda each: each[0])
    ]


def _whole(by_node: dict[str, Step]) -> Step:
    shares = list(by_node.values())
    ends = [share.ended_at for share in shares]
    sums = {
        name: sum(map(attrgetter(name), shares))
        for name in ("processes", "slots", "gpus", "cput", "mem")
    }
    return Step(
        number=shares[0].number,
        name=shares[0].name,
        started_at=min(share.started_at for share in shares),
        ended_at=max(ends) if all(ends) else 0.0,
        status=max(share.status for share in shares),
        end=max(share.end for share in shares),
        nodes=tuple(by_node),
        **sums,
    )
