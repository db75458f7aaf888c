"""Keeps runs within their accounts' budgets. `usage.settle` charges them when they end."""

from collections.abc import Sequence
from math import inf

from msgspec.structs import replace

from torsion.model.errors import Code, Refused, did_you_mean, listed
from torsion.model.job.job import Job
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.model.resources.placement import NodeAllocation
from torsion.model.sharing import ledger
from torsion.model.sharing.consumer import Consumer
from torsion.model.sharing.run_charge import slot_hours
from torsion.model.units import format_duration
from torsion.protocol.client.balances import Balance, BalanceList, ListBalances
from torsion.server.core.access import Requestor, Role
from torsion.server.core.jobs import transitions
from torsion.server.core.state import ServerState

_FIELD = "account"  # the part of a request that a refusal blames


def balance(state: ServerState, account: str) -> Balance:
    budget, spent = state.sharing.budgets[account], ledger.spending(state, account, state.now)
    reserved = state.reserved[account]
    return Balance(
        account=account,
        budget=budget.seconds,
        used=spent.used,
        reserved=reserved,
        available=None if budget.seconds is None else budget.seconds - spent.used - reserved,
        period=budget.period.length,
        since=spent.since,
        renews_at=0.0 if spent.renews_at == inf else spent.renews_at,
    )


def list_balances(state: ServerState, requestor: Requestor, query: ListBalances) -> BalanceList:
    policy, caller = state.sharing, requestor.identity
    own, default = policy.accounts_of(caller), policy.default_account(caller)
    names = list(policy.budgets) if requestor.role >= Role.OPERATOR else own
    if query.account and query.account not in names:
        advice = did_you_mean(query.account, names) or f"; you can see: {listed(names)}"
        raise Refused(Code.BAD_VALUE, f"you have no account {query.account[:80]}{advice}")
    return BalanceList(
        [
            replace(balance(state, name), default=name == default)
            for name in ([query.account] if query.account else names)
        ],
        [
            name
            for name, level in policy.levels.items()
            if any(level.admits(caller, account) for account in ("", *own))
        ],
    )


def may_start(state: ServerState, job: Job, task: Task, shares: Sequence[NodeAllocation]) -> bool:
    """Whether the budget covers one more run. A job is held if its owner may no longer run it.

    The scheduler does not know a user's other groups, so only the server can tell that.
    """
    policy = state.sharing
    if not policy.charges:
        return True
    job_for_task = job.for_task(task)
    consumer = Consumer.of(job_for_task)
    if closed := policy.closed_to(job.owner, consumer):
        reason = because(ReasonKind.NOT_ENTITLED, user=consumer.user, what=closed, job=job.number)
        transitions.hold(state, job, reason)
        return False
    left = _available(state, consumer.account)
    return left is None or _most_cost(state, job_for_task, shares) <= max(0, left)


def affordable(
    state: ServerState, job: Job, task: Task, shares: Sequence[NodeAllocation], wanted: int
) -> tuple[int, int]:
    """Returns how many members may follow a run in its series, and what to reserve for each.

    A series takes at most half of what is left, so that the account's other jobs can start too.
    """
    left = _available(state, job.spec.account)
    if left is None or not (each := _most_cost(state, job.for_task(task), shares)):
        return wanted, 0
    return max(0, min(wanted, (left - each) // (2 * each))), each


def _most_cost(state: ServerState, job: Job, shares: Sequence[NodeAllocation]) -> int:
    slots, gpus = sum(each.slots for each in shares), sum(each.gpus for each in shares)
    request = job.request.on_hosts(len(shares), slots, gpus)
    return ledger.most_cost(state, Consumer.of(job), request)


def require_affordable(state: ServerState, job: Job) -> None:
    """Refuses a job that no refund or renewal could let start. `job` is from `Job.for_task`."""
    account = job.spec.account
    if (left := ledger.ceiling(state, account, state.now)) is None:
        return
    consumer, request = Consumer.of(job), job.request
    if (most := ledger.most_cost(state, consumer, request)) <= left:
        return
    if not request.walltime:
        detail = f"account {account} has a budget, from which a job's whole walltime is reserved"
        raise Refused(Code.EXCEEDS_LIMITS, f"{detail}; give the job a walltime", _FIELD)
    figures, rate = balance(state, account), ledger.highest_rate(state, consumer, request)
    whole = slot_hours(figures.budget or 0)
    has = f"{whole} in a period" if figures.renews_at else f"{slot_hours(left)} of {whole} left"
    raise Refused(
        Code.EXCEEDS_LIMITS,
        f"the job may cost {slot_hours(most)} slot-hours ({rate:g} an hour for "
        f"{format_duration(request.walltime)}), and account {account} has {has}; ask for less, "
        f"or have a manager raise account_budget.{account}",
        _FIELD,
    )


def extend_reservations(state: ServerState, job: Job) -> None:
    """Reserves the cost of a running job's longer walltime. Raises Refused.

    A shorter one frees nothing before the end, or it would cancel what the run has already used.
    """
    for run in state.runs_of(job.number):
        if not (charge := run.charge) or not charge.account:
            continue
        walltime, left = job.for_run(run).request.walltime, _available(state, charge.account)
        if walltime == state.jobs[job.number].for_run(run).request.walltime or not charge.rate:
            continue
        seconds = max(walltime, 0 if charge.reserved else state.now - run.started_at)
        for_series = run.series.reserved * len(run.series.members) if run.series else 0
        own = max(charge.reserved - for_series, round(charge.rate * seconds)) if walltime else 0
        reserved = own + for_series
        if left is not None and not (walltime and reserved - charge.reserved <= max(0, left)):
            more = f"{slot_hours(reserved - charge.reserved)} slot-hours" if walltime else "any sum"
            raise Refused(
                Code.EXCEEDS_LIMITS,
                f"that walltime may cost {more} more, and account {charge.account} has "
                f"{slot_hours(left)} available; first raise account_budget.{charge.account}",
                _FIELD,
            )
        state.put(replace(run, charge=replace(charge, reserved=reserved)))


def _available(state: ServerState, account: str) -> int | None:
    return balance(state, account).available if account in state.sharing.budgets else None
