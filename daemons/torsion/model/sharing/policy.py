"""The settings for limits, accounts, service levels and costs, read once for each change."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from torsion.model.cluster.account_names import share_key
from torsion.model.cluster.settings import AttributeValues, Queue, ServerSettings
from torsion.model.job.spec import Identity
from torsion.model.resources.request import ResourceRequest
from torsion.model.sharing.accounts import Member, ServiceLevel, SiteAccount, entries_for
from torsion.model.sharing.attributes import QUEUED_LIMIT, RUN_LIMIT, WAITING_LIMIT
from torsion.model.sharing.consumer import Consumer
from torsion.model.sharing.limits import SERVER, Limit, Rule, rules_of
from torsion.model.sharing.periods import Period

_GIGABYTE = 1 << 30
Rules = dict[str, tuple[Rule, ...]]  # by their owner


class Budget(NamedTuple):
    seconds: int | None  # None if the account's use is only counted
    period: Period


class Prices(NamedTuple):
    """What a GPU and a gigabyte of memory cost, in slots, and a factor on the sum."""

    gpu: float = 0.0
    gigabyte: float = 0.0
    factor: float = 1.0


class SharingPolicy:
    def __init__(self, settings: ServerSettings, queues: Mapping[str, Queue]) -> None:
        self.accounts = {name: SiteAccount(v) for name, v in settings.named("account").items()}
        self._by_member: dict[Member, list[str]] = {}
        for name, account in self.accounts.items():
            for member in account.members:
                self._by_member.setdefault(member, []).append(name)
        self.levels = {name: ServiceLevel(v) for name, v in settings.named("qos").items()}
        self.default_accounts = settings.each("default_account")
        self.requires_account = settings.flag("require_account")
        self.budgets = _budgets(settings, self.accounts)
        self.prices = {
            name: prices
            for name, queue in queues.items()
            if (prices := _prices(settings, queue)) != Prices()
        }
        self.site = site = settings.resources
        owners: dict[str, AttributeValues] = {
            SERVER: settings,
            **{f"queue {name}": queue for name, queue in queues.items()},
            **{f"qos {name}": level for name, level in self.levels.items()},
        }
        self.run_rules, self.queued_rules, self.waiting_rules = (
            {
                name: rules
                for name, each in owners.items()
                if (rules := rules_of(each, name, kind, site))
            }
            for kind in (RUN_LIMIT, QUEUED_LIMIT, WAITING_LIMIT)
        )
        self.charges = bool(self.budgets or self.prices or self.levels)

    def accounts_of(self, owner: Identity) -> list[str]:
        """The accounts with a balance that the user may name."""
        if not self.accounts:
            return list(self.budgets)
        own = {name for each in entries_for(owner) for name in self._by_member.get(each, ())}
        default = self.default_accounts.get(share_key(owner.user), "")
        return sorted(own | {default} if default in self.budgets else own)

    def may_charge(self, owner: Identity, account: str) -> bool:
        """While a site lists no accounts, anybody may name any, also one that has a budget."""
        if not self.accounts or self.default_accounts.get(share_key(owner.user)) == account:
            return True
        return account in self.accounts and self.accounts[account].names(owner)

    def closed_to(self, owner: Identity, consumer: Consumer) -> str:
        """Names the job's account or level if it exists and does not admit the owner."""
        account, level = consumer.account, self.levels.get(consumer.qos)
        if account in self.budgets and not self.may_charge(owner, account):
            return f"account {account}"
        return f"service level {consumer.qos}" if level and not level.admits(owner, account) else ""

    def default_account(self, owner: Identity) -> str:
        """The user's default account, or else the only one that the user is a member of."""
        if named := self.default_accounts.get(share_key(owner.user)):
            return named
        own = self.accounts_of(owner) if self.accounts else []
        return own[0] if len(own) == 1 else ""

    def rate_asked(self, consumer: Consumer, request: ResourceRequest) -> float:
        if not self.charges:
            return request.slots
        return self.rate(consumer, request.slots, request.gpus, request.memory)

    def rate(self, consumer: Consumer, slots: int, gpus: int, memory: int) -> float:
        """What one second of a run that holds these costs, in slot-seconds."""
        prices, level = self.prices.get(consumer.queue, Prices()), self.levels.get(consumer.qos)
        factor = prices.factor * float((level and level.text("cost_factor")) or 1)
        extras = gpus * prices.gpu + memory / _GIGABYTE * prices.gigabyte
        return round((slots + extras) * factor, 6)


def limits_on(rules: Rules, consumer: Consumer) -> Iterator[tuple[Limit, str]]:
    """Yields each limit that binds the consumer, with the name of its holder."""
    for owner in (f"qos {consumer.qos}", f"queue {consumer.queue}", SERVER) if rules else ():
        for rule in rules.get(owner, ()):
            if found := rule.limit_for(consumer):
                yield found


def _budgets(settings: ServerSettings, accounts: Iterable[str]) -> dict[str, Budget]:
    hours, lengths = settings.each("account_budget"), settings.each("account_period")
    starts = settings.each("account_period_start")
    return {
        name: Budget(
            round(float(hours[name]) * 3600) if name in hours else None,
            Period(lengths.get(name, ""), starts.get(name, "")),
        )
        for name in sorted({*accounts, *hours})
    }


def _prices(settings: ServerSettings, queue: Queue) -> Prices:
    gpu, gigabyte = (
        float(queue.text(name) or settings.text(name) or 0) for name in ("gpu_cost", "memory_cost")
    )
    return Prices(gpu, gigabyte, float(queue.text("cost_factor") or 1))
