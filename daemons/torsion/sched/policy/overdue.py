"""Bounds how long fair share and short jobs can keep a job waiting.

First come, first served has the shortest longest wait, so jobs that have waited long are served in
that order. It is worst for short jobs, which cost the others next to nothing. So those go ahead
once their own wait is out of all proportion to what they ask for.

Neither rule helps an owner who floods the queue, since those jobs wait mostly for one another.
"""

from collections.abc import Callable
from functools import cached_property
from math import inf

from torsion.model.cluster.scheduler_settings import FAIRSHARE_KINDS
from torsion.sched.policy.fairshare import FairShare, FairShareKey, FairShareKeys

_FLOOD_MEMBERS = 50  # A user with this many waiting floods the queue.
_SHORT_SECONDS = 900  # A longer job would hold up a wide one for too long.
# A short job goes ahead once it has waited for this part of the overdue time, this many times its
# walltime, and this many times as long as its work would take the whole cluster.
_PART_OF_OVERDUE_TIME = 1 / 8
_WALLTIMES = 12
_CLUSTER_TIMES = 200


class Overdue:
    """The figures of one cycle. Most are worked out only if a job has waited long enough."""

    def __init__(
        self,
        overdue_time: float,
        fair_share: FairShare,
        most_expansion: float,
        slots: int,
        longest_wait: Callable[[], float],
    ) -> None:
        self._after = overdue_time or inf
        self._fair_share = fair_share
        self._most_expansion = most_expansion  # in points; with 0, short jobs are not favoured
        self._slots = slots or 1
        self._longest_wait = longest_wait
        self.earliest = self._after * _PART_OF_OVERDUE_TIME  # No shorter wait earns anything.

    @cached_property
    def _best_points(self) -> float:
        """No waiting job has more for fair share and expansion."""
        waiting = map(self._fair_share.waiting, FAIRSHARE_KINDS)
        return self._most_expansion + sum(max([0.0, *(k.points for k in keys)]) for keys in waiting)

    @cached_property
    def _head_start(self) -> float:
        return self._longest_wait()

    @cached_property
    def _a_flood_is_under_its_share(self) -> bool:
        users = self._fair_share.waiting("user")
        return any(user.members >= _FLOOD_MEMBERS and not user.over for user in users)

    def covers(self, waited: float) -> bool:
        return waited > self._after

    def is_urgent(self, owner: FairShareKeys, walltime: float, slots: int, waited: float) -> bool:
        """Whether this is a short job that goes ahead of all the other overdue ones."""
        if walltime > _SHORT_SECONDS or not self._most_expansion or waited <= self.earliest:
            return False
        user, group, account = owner
        if user.members >= _FLOOD_MEMBERS or user.capped or group.capped or account.capped:
            return False
        return waited >= walltime * max(_WALLTIMES, _CLUSTER_TIMES * slots / self._slots)

    def points(
        self, owner: FairShareKeys, walltime: float, slots: int, waited: float, hourly: int
    ) -> float | None:
        """What an overdue job has in place of its points for fair share and expansion."""
        if walltime <= _SHORT_SECONDS and self.is_urgent(owner, walltime, slots, waited):
            return self._best_points + hourly * self._head_start / 3600
        user, group, account = owner
        if not self.covers(waited) or user.capped or group.capped or account.capped:
            return None
        if user.members >= _FLOOD_MEMBERS and self._has_its_part(user):
            return None
        return self._best_points

    def _has_its_part(self, user: FairShareKey) -> bool:
        """Between users who flood the queue, fair share has more say."""
        if not (users := len(self._fair_share.waiting("user"))):
            return False
        halved = user.over and self._a_flood_is_under_its_share
        return user.running >= self._slots / users / (2 if halved else 1)
