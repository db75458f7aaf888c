"""Chooses, among some victims, the fewest whose room makes a job fit, and of those the youngest.

That is a covering problem. Small cases are searched in full. For larger ones, victims are spared
one at a time from a few sets that are enough, so no victim in the answer is ever needless.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations
from math import comb
from typing import Protocol

from torsion.sched.state.victims import Victim

_FULLY_SEARCHED = 12  # victims
_MOST_COMBINATIONS = 200  # with more victims than that


class Trial(Protocol):
    """A set of victims that changes a few at a time, and whether the job fits without them."""

    chosen: set[Victim]

    def add(self, victim: Victim) -> None: ...

    def remove(self, victim: Victim) -> None: ...

    def fits(self) -> bool: ...


def _choose(trial: Trial, victims: Iterable[Victim]) -> bool:
    wanted = set(victims)
    for victim in trial.chosen - wanted:
        trial.remove(victim)
    for victim in wanted - trial.chosen:
        trial.add(victim)
    return trial.fits()


def _spare(trial: Trial, victims: Iterable[Victim]) -> None:
    """Leaves out each of these, in order, that the job can do without."""
    for victim in victims:
        trial.remove(victim)
        if not trial.fits():
            trial.add(victim)


def fewest_and_youngest(
    trial: Trial,
    candidates: Collection[Victim],
    leaving: Collection[Victim],
    starts: Iterable[Collection[Victim]],
) -> None:
    """Leaves the answer in `trial`. If no set is enough, the job does not fit there.

    Those that are `leaving` anyway cost nothing. `starts` are subsets that are worth trying.
    """
    oldest_first = sorted((each for each in candidates if each not in leaving), key=_age)
    rank = {victim: position for position, victim in enumerate(oldest_first)}

    def cost(victims: Iterable[Victim]) -> tuple[int, list[int]]:
        ranks = sorted((-rank[each] for each in victims if each in rank), reverse=True)
        return len(ranks), ranks

    best: Collection[Victim] = ()
    if not _choose(trial, leaving):
        small = len(oldest_first) <= _FULLY_SEARCHED
        best = min(
            _spared(trial, oldest_first, leaving, () if small else starts), key=cost, default=()
        )
        for victims in _combinations(oldest_first[::-1], cost(best)[0], small):
            if cost(victims) < cost(best) and _choose(trial, (*victims, *leaving)):
                best = victims
    _choose(trial, (*best, *leaving))
    # The job need not wait for all that are leaving. A suspended one keeps it waiting least.
    _spare(trial, sorted(leaving, key=lambda each: (bool(each.run.lent_at), _age(each))))


def _age(victim: Victim) -> tuple[float, int, int, int]:
    run = victim.run
    return run.started_at + run.paused_seconds, run.id.job, run.id.task, run.id.member


def _spared(
    trial: Trial,
    oldest_first: Sequence[Victim],
    leaving: Collection[Victim],
    starts: Iterable[Collection[Victim]],
) -> Iterator[Collection[Victim]]:
    """Sparing the oldest first leaves the youngest, and sparing the smallest leaves the fewest."""
    for victims in (oldest_first, *([v for v in oldest_first if v in each] for each in starts)):
        smallest_first = sorted(victims, key=lambda each: each.slots)
        for order in (victims, smallest_first) if smallest_first != victims else (victims,):
            if _choose(trial, (*victims, *leaving)):
                _spare(trial, order)
                yield set(trial.chosen)


def _combinations(victims: Sequence[Victim], most: int, every: bool) -> Iterator[Sequence[Victim]]:
    tried = 0
    for size in range(1, most + 1):
        tried += comb(len(victims), size)
        if tried > _MOST_COMBINATIONS and not every:
            return
        yield from combinations(victims, size)
