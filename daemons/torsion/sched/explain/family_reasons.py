"""Finds the groups of a large family whose reasons are out of date, without visiting the others.

If the floor and the ceiling of a branch wait for the same cause, so does every job between them.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from weakref import WeakKeyDictionary

from torsion.model.reasons import Reason
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.state.families import Bounds, Branch
from torsion.sched.state.job_queue import ShapeGroup

Cause = Hashable  # a reason without the figures that only repeat the job's own request

_OWN_FIGURES = ("wanted", "enough", "walltime_seconds")
_MOST_BRANCHES = 100  # for one family in one round; the causes of the others are unknown
_SENT_AT_ONCE = 50
# More reasons than that are sent once their causes have settled, since one short job can change
# them all and change them back. These are the seconds for each group, and the most in all.
_SETTLING_SECONDS = 0.0001, 3.0
_LONGEST_DELAY_SECONDS = 0.001, 30.0


def cause_of(reason: Reason) -> Cause:
    return reason.kind, *(each for each in reason.figures.items() if each[0] not in _OWN_FIGURES)


@dataclass(slots=True)
class _Delay:
    since: float
    causes: set[Cause]
    steady_since: float


class FamilyReasons:
    def __init__(self) -> None:
        self.sent: dict[ShapeGroup, Cause] = {}
        self._sent_to_all = WeakKeyDictionary[Bounds, Cause]()
        self._delays = WeakKeyDictionary[Branch, _Delay]()

    def outdated(
        self, root: Branch, explainer: PendingExplainer, now: float
    ) -> list[ShapeGroup] | None:
        """Returns the groups whose reasons must be sent again, or None if that has to wait."""
        causes = self._causes(root, explainer)
        groups = chain.from_iterable(self._with_another_cause(*each) for each in causes)
        found = list(islice(groups, _SENT_AT_ONCE + 1))
        if len(found) > _SENT_AT_ONCE and self._must_wait(root, {c for _, c in causes}, now):
            return None
        self._delays.pop(root, None)
        return [*found, *groups]

    def _must_wait(self, root: Branch, causes: set[Cause], now: float) -> bool:
        delay = self._delays.setdefault(root, _Delay(now, causes, now))
        if causes != delay.causes or None in causes:
            delay.causes, delay.steady_since = causes, now
        settling, longest = (
            min(root.bounds.count * each, most)
            for each, most in (_SETTLING_SECONDS, _LONGEST_DELAY_SECONDS)
        )
        return 0 <= now - delay.steady_since < settling and now - delay.since < longest

    def _with_another_cause(self, branch: Branch, cause: Cause) -> Iterator[ShapeGroup]:
        bounds = branch.bounds
        if group := branch.group:
            if group.active and (cause is None or self.sent.get(group) != cause):
                yield group
        elif bounds.active and (cause is None or self._sent_to_all.get(bounds) != cause):
            self._sent_to_all.pop(bounds, None)
            all_agree = True
            for child in branch.children:
                for group in self._with_another_cause(child, cause):
                    all_agree = False
                    yield group
            if all_agree:
                self._sent_to_all[bounds] = cause

    def _causes(self, root: Branch, explainer: PendingExplainer) -> list[tuple[Branch, Cause]]:
        """Splits the family into branches of one cause each, which is None if it is unknown."""
        causes: list[tuple[Branch, Cause]] = []
        branches = [root]
        for position, branch in enumerate(branches):
            if not (branch.group or branch.bounds).active:
                continue
            if position >= _MOST_BRANCHES:
                causes.append((branch, None))
                continue
            cause = cause_of(explainer.reason(branch.floor))
            if branch.group or cause == cause_of(explainer.reason(branch.ceiling)):
                causes.append((branch, cause))
            else:
                self._sent_to_all.pop(branch.bounds, None)
                branches += branch.children
        return causes
