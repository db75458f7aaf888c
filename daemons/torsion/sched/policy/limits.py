"""Enforces the limits on what may run at once, and budgets. Each is a pool that runs draw on."""

from collections.abc import Hashable
from math import inf
from weakref import WeakValueDictionary

from torsion.model.job.run import Run
from torsion.model.sharing import ledger
from torsion.model.sharing.limits import Limit
from torsion.model.sharing.policy import limits_on
from torsion.protocol.store.live_tables import ClusterWithoutJobs
from torsion.sched.policy.timeline import Holding
from torsion.sched.state.sched_job import Shape


class Pool:
    """What is left of one limit, for one holder such as a user, or for everybody together."""

    __slots__ = ("__weakref__", "free", "holdings", "limit", "name")

    def __init__(self, limit: Limit, name: str) -> None:
        self.limit = limit
        self.name = name  # of the holder
        self.free = limit.most
        self.holdings: dict[Hashable, Holding] = {}

    @property
    def once_idle(self) -> int:
        """The most that it can have when the running jobs have ended."""
        return self.limit.most

    def hold(self, holder: Hashable, until: float, count: int) -> None:
        self.holdings[holder] = until, (count, 0, 0)
        self.free -= count

    def release(self, holder: Hashable) -> None:
        self.free += self.holdings.pop(holder)[1][0]


class BudgetPool(Pool):
    """An account's budget in slot-seconds, less what was charged and what runs have reserved."""

    __slots__ = ("spending",)

    def __init__(self, account: str, budget: int, spending: ledger.Spending) -> None:
        super().__init__(Limit("account_budget", "server", budget, "cost", "account"), account)
        self.spending = spending
        self.free -= spending.used

    @property
    def once_idle(self) -> int:
        return self.limit.most - self.spending.used

    def update(self, spending: ledger.Spending) -> None:
        self.free += self.spending.used - spending.used
        self.spending = spending

    def hold(self, holder: Hashable, until: float, count: int) -> None:
        """How much a run will refund is unknown, so no start is promised for its end."""
        super().hold(holder, inf, count)


Claim = tuple[Pool, int]


class Limits:
    def __init__(self, cluster: ClusterWithoutJobs) -> None:
        self._cluster = cluster
        self._rules = cluster.sharing.run_rules
        self._budgets = {
            account: budget.seconds
            for account, budget in cluster.sharing.budgets.items()
            if budget.seconds is not None
        }
        # A pool lasts only while a run or a waiting job refers to it, so a job's own pool for
        # max_cores disappears with the job.
        self._pools = WeakValueDictionary[tuple[Limit, str], Pool]()
        self._budget_pools = WeakValueDictionary[str, BudgetPool]()
        self._now = 0.0  # of the last cycle

    def same_as(self, other: "Limits") -> bool:
        return (self._rules, self._budgets) == (other._rules, other._budgets)

    def update_budgets(self, now: float) -> None:
        """Takes account of the runs that have been charged, and of periods that have renewed."""
        for account, pool in self._budget_pools.items() if self._budgets else ():
            pool.update(ledger.spending(self._cluster, account, now))
        self._now = now

    def claims(self, shape: Shape, run: Run | None, hosts: int) -> tuple[Claim, ...]:
        """The pools that `run`, or else a new run of this shape, draws on, each with the amount."""
        claims, cap = [], shape.max_cores
        own = [(Limit("max_cores", "", cap, "slots", "job"), shape.max_cores_job)] if cap else []
        for key in (*own, *limits_on(self._rules, shape.consumer)) if self._rules else own:
            if count := key[0].drawn(shape.request, hosts):
                pool = self._pools.get(key) or self._pools.setdefault(key, Pool(*key))
                claims.append((pool, count))
        if shape.account in self._budgets and (cost := self._reserved(shape, run)):
            claims.append((self._budget_pool(shape.account), cost))
        return tuple(claims)

    def _reserved(self, shape: Shape, run: Run | None) -> int:
        if run is None:
            return ledger.most_cost(self._cluster, shape.consumer, shape.request)
        return run.charge.reserved if run.charge else 0

    def _budget_pool(self, account: str) -> BudgetPool:
        if (pool := self._budget_pools.get(account)) is None:
            spending = ledger.spending(self._cluster, account, self._now)
            pool = BudgetPool(account, self._budgets[account], spending)
            self._budget_pools[account] = pool
        return pool
