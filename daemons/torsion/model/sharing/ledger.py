"""Works out what runs reserve and are charged. The server, scheduler and simulator share this."""

from collections.abc import Iterator, Mapping
from math import inf
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from torsion.model.cluster.fair_share_usage import BUDGET, FairShareUsage
from torsion.model.cluster.node import Node
from torsion.model.cluster.scheduler_settings import FAIRSHARE_KINDS
from torsion.model.cluster.settings import ServerSettings
from torsion.model.job.job import Job
from torsion.model.job.run import Run
from torsion.model.resources.placement import FreeResources
from torsion.model.resources.request import ALL_MEMORY, Arrangement, HostRules, ResourceRequest
from torsion.model.sharing.consumer import Consumer
from torsion.model.sharing.periods import Period
from torsion.model.sharing.policy import SharingPolicy
from torsion.model.sharing.run_charge import RunCharge

UNBOUNDED = 1 << 62  # the most that a job with no walltime may cost


class Tables(Protocol):
    """What the ledger reads of the live tables."""

    @property
    def settings(self) -> ServerSettings: ...
    @property
    def sharing(self) -> SharingPolicy: ...
    @property
    def nodes(self) -> Mapping[str, Node]: ...
    @property
    def consumption(self) -> Mapping[str, FairShareUsage]: ...


class Spending(NamedTuple):
    """What an account has been charged in its current period."""

    used: int
    since: float
    renews_at: float  # infinity for never


def spending(tables: Tables, account: str, now: float) -> Spending:
    """An account that the site has deleted keeps what it was charged, in case it comes back."""
    budget = tables.sharing.budgets.get(account)
    began, ends = (budget.period if budget else Period()).around(now)
    row = tables.consumption.get(f"{BUDGET}:{account}")
    if row is None or row.at < began:
        return Spending(0, began, ends)
    return Spending(int(row.slot_seconds), row.since, ends)


def ceiling(tables: Tables, account: str, now: float) -> int | None:
    """The most that the account will ever have available, or None if it has no budget."""
    budget = tables.sharing.budgets.get(account)
    if budget is None or budget.seconds is None:
        return None
    spent = spending(tables, account, now)
    return max(0, budget.seconds - spent.used) if spent.renews_at == inf else budget.seconds


def next_renewal(tables: Tables, now: float) -> float:
    """When the first budget renews that something has been charged to."""
    spent = (spending(tables, account, now) for account in tables.sharing.budgets)
    return min((each.renews_at for each in spent if each.used), default=inf)


def highest_rate(tables: Tables, consumer: Consumer, request: ResourceRequest) -> float:
    """A job that takes all of something on its nodes is priced on the nodes that cost it most."""
    slots, gpus, memory = request.slots, request.gpus, request.memory
    hosts = request.hosts or HostRules()
    if request.exclusive or hosts.memory == ALL_MEMORY:
        whole = _whole_nodes(tables, tables.settings.resources.bind(request), hosts)
        slots = max(slots, whole.slots) if request.exclusive else slots
        gpus = max(gpus, whole.gpus) if hosts.whole else gpus
        memory = whole.memory if hosts.memory == ALL_MEMORY else memory
    return tables.sharing.rate(consumer, slots, gpus, memory)


def most_cost(tables: Tables, consumer: Consumer, request: ResourceRequest) -> int:
    """What must be left of a budget for one run to start."""
    rate = highest_rate(tables, consumer, request)
    return round(rate * request.walltime) if request.walltime or not rate else UNBOUNDED


class _Size(NamedTuple):
    slots: int = 0
    gpus: int = 0
    memory: int = 0


def _whole_nodes(tables: Tables, request: ResourceRequest, hosts: HostRules) -> _Size:
    """The most that the job's nodes may have together, if the nodes of each chunk are alike."""
    nodes = [node for node in tables.nodes.values() if node.usable_gpus >= hosts.gpus]
    least, totals = hosts.least if len(request.chunks) == 1 else 1, []
    for chunk in request.chunks:
        kinds = {
            (pieces, _Size(node.np, node.usable_gpus, node.memory))
            for node in nodes
            if (pieces := FreeResources.whole(node).holds(chunk))
        }
        options = [_Size()]
        for pieces, size in kinds:
            on_each = {Arrangement.SCATTER: 1, Arrangement.PACK: chunk.count}
            count = -(-chunk.count // on_each.get(request.arrangement, pieces))
            options.append(_Size(*(max(count, least) * each for each in size)))
        totals.append([max(column) for column in zip(*options, strict=True)])
    together = max if request.arrangement is Arrangement.PACK else sum
    return _Size(*map(together, zip(*totals, strict=True)))


def held_slots(tables: Tables, run: Run) -> int:
    return sum(tables.nodes[part.node].np for part in run.parts) if run.exclusive else run.slots


def opening_charge(tables: Tables, job: Job, run: Run) -> RunCharge | None:
    """None for a run that costs just its slots and has no balance. `job` is for its task."""
    policy = tables.sharing
    if not (policy.charges and run.slots):
        return None
    consumer, request, slots = Consumer.of(job), job.request, held_slots(tables, run)
    gpus, memory = sum(len(p.gpus) for p in run.parts), sum(p.memory for p in run.parts)
    rate = policy.rate(consumer, slots, gpus, memory)
    if consumer.account not in policy.budgets:
        return None if rate == slots else RunCharge(rate)
    request = request.on_hosts(len(run.parts), run.slots, gpus)
    # The budget was checked against the estimate, so the run must not cost more.
    rate = min(rate, highest_rate(tables, consumer, request))
    return RunCharge(rate, consumer.account, round(rate * request.walltime))


def with_cost(run: Run, seconds: int) -> Run:
    """The time that a run takes to die after its walltime is free."""
    if not (charge := run.charge):
        return run
    cost = max(round(charge.rate * seconds), int(charge.rate > 0))
    return replace(run, charge=replace(charge, charged=min(cost, charge.reserved or cost)))


def closing_rows(tables: Tables, job: Job, run: Run, now: float) -> Iterator[FairShareUsage]:
    """Yields the usage of the run's user, group and account, and its balance, now that it ended."""
    half_life = tables.settings.seconds("fairshare_half_life")
    charge, until = run.charge, run.lent_at or run.ended_at or now
    seconds = until - run.started_at - run.paused_seconds
    used = (charge.rate if charge else held_slots(tables, run)) * max(0.0, seconds)
    names = job.owner.user, job.group, job.spec.account
    for kind, name in zip(FAIRSHARE_KINDS, names, strict=True):
        if name:
            had = tables.consumption.get(f"{kind}:{name}")
            before = had.decayed(now, half_life) if had else 0.0
            yield FairShareUsage(kind, name, before + used, now)
    if charge and charge.account and charge.charged:
        yield _charged(tables, charge, now)


def _charged(tables: Tables, charge: RunCharge, now: float) -> FairShareUsage:
    row = tables.consumption.get(f"{BUDGET}:{charge.account}")
    used, since, _ = spending(tables, charge.account, now)
    # If the clock steps back over a renewal, the charges must not seem to be of the earlier period.
    at = max(now, row.at) if row else now
    return FairShareUsage(BUDGET, charge.account, used + charge.charged, at, since or now)
