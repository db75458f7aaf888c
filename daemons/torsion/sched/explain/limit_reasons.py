"""Works out which limit or budget keeps a job from starting."""

from collections.abc import Sequence
from math import inf

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Figure, Reason, because
from torsion.model.sharing.ledger import UNBOUNDED
from torsion.model.sharing.run_charge import slot_hours
from torsion.sched.policy.limits import BudgetPool, Claim, Pool


def limit_reason(claims: Sequence[Claim]) -> Reason | None:
    """A limit that the job could never meet comes before one that is only in use."""
    short = [(pool, count) for pool, count in claims if count > pool.free]
    if not short:
        return None
    pool, count = next((each for each in short if each[1] > each[0].once_idle), short[0])
    most = pool.limit.most
    if isinstance(pool, BudgetPool):
        return _budget_reason(pool, count)
    if count > most:
        return because(ReasonKind.LIMIT_TOO_LOW, **_figures(pool, count))
    if pool.limit.per == "job":
        return because(ReasonKind.CORE_CAP, used=most - pool.free, most=most, job=pool.name)
    kind = ReasonKind.COUNTED_IN_USE if pool.limit.counted else ReasonKind.LIMIT_REACHED
    return because(kind, **_figures(pool, count))


def _budget_reason(pool: BudgetPool, cost: int) -> Reason:
    if cost == UNBOUNDED:
        return because(ReasonKind.BUDGET_NEEDS_WALLTIME, account=pool.name)
    left, budget, renews_at = pool.once_idle, pool.limit.most, pool.spending.renews_at
    figures = {"account": pool.name, "wanted": slot_hours(cost)}
    if cost <= left:
        available, reserved = slot_hours(max(0, pool.free)), slot_hours(left - pool.free)
        return because(
            ReasonKind.BUDGET_RESERVED, available=available, reserved=reserved, **figures
        )
    figures |= {"left": slot_hours(max(0, left)), "budget": slot_hours(budget)}
    if cost <= budget and renews_at < inf:
        return because(ReasonKind.BUDGET_RENEWS, renews_at=renews_at, **figures)
    return because(ReasonKind.BUDGET_SPENT, **figures)


def _figures(pool: Pool, wanted: int) -> dict[str, Figure]:
    limit = pool.limit
    return {
        "who": limit.holder(pool.name),
        "owner": limit.owner,
        "attribute": limit.attribute,
        "unit": limit.unit,
        "most": limit.shown(limit.most),
        "used": limit.shown(limit.most - pool.free),
        "wanted": limit.shown(wanted),
        "enough": limit.value_for(pool.name, wanted),
    }
