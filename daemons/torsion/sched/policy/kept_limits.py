"""Keeps what is left of a budget or a limit for an overdue job that needs more of it.

Otherwise a stream of smaller jobs could take each amount that comes free, for ever.
"""

from typing import NamedTuple

from torsion.sched.policy.demands import Demand
from torsion.sched.policy.limits import BudgetPool, Pool
from torsion.sched.policy.timeline import NOW, FreeTimeline


class KeptLimit(NamedTuple):
    pool: Pool
    job: int
    start: float  # A job that ends by then may still draw on the pool.
    for_preemptor: bool


class KeptLimits(dict[Pool, KeptLimit]):
    """Those of one cycle, each for the first job in line that lacked it."""

    def keep(self, job: int, demand: Demand, preempts: bool) -> None:
        """Keeps nothing for a job that would not fit even if all the running jobs ended."""
        short = [(pool, count) for pool, count in demand.claims if count > pool.free]
        wanted = [pool for pool, _ in short if pool.free > 0 and pool not in self]
        if not wanted or any(count > pool.once_idle for pool, count in short):
            return
        # What a job spends of a budget does not come back, and no refund has a known time.
        times = (
            FreeTimeline.of((pool.free, 0, 0), pool.holdings.values()).first_with((count, 0, 0))
            for pool, count in short
            if not isinstance(pool, BudgetPool)
        )
        start = max(times, default=NOW)
        for pool in wanted:
            self[pool] = KeptLimit(
                pool, job, NOW if isinstance(pool, BudgetPool) else start, preempts
            )

    def may_keep(self, least: Demand, most: Demand) -> bool:
        """Whether `keep` might keep anything for a job whose claims are between these."""
        if any(count > pool.once_idle for pool, count in least.claims):
            return False
        return any(0 < pool.free < count and pool not in self for pool, count in most.claims)

    def in_the_way(self, demand: Demand, end: float, preempts: bool) -> KeptLimit | None:
        """As with room on nodes, a preemptor gives way only to a job that preempts too."""
        for pool, _ in demand.claims:
            kept = self.get(pool)
            if kept and end > kept.start and (kept.for_preemptor or not preempts):
                return kept
        return None
