"""Checks that settings name only accounts that exist, and limit only what can be added up."""

from collections.abc import Iterator
from itertools import chain

from torsion.model.cluster.settings import ServerSettings
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.server.core.state import ServerState


def check_sharing(state: ServerState, before: ServerSettings) -> list[str]:
    """Raises Refused, or returns warnings. `before` has the settings from before the request."""
    _check_limits(state)
    return list(_check_accounts(state, before))


def _check_accounts(state: ServerState, before: ServerSettings) -> Iterator[str]:
    """Refuses a new setting that names no account, and yields warnings about earlier ones."""
    accounts = state.settings.named("account")
    if not accounts or state.settings is before:
        return
    earlier, listed_before = set(_references(before)), before.named("account")
    for setting, account in _references(state.settings):
        if account in accounts:
            continue
        if (setting, account) not in earlier:
            advice = did_you_mean(account, accounts) or f"; first `create account {account}`"
            raise Refused(Code.BAD_VALUE, f"{setting}: there is no account {account}{advice}")
        if account in listed_before or not listed_before:
            yield f"{setting} names {account}, which is not an account; create it, or unset that"


def _check_limits(state: ServerState) -> None:
    policy = state.sharing
    for by_owner in (policy.run_rules, policy.queued_rules, policy.waiting_rules):
        for rule in chain.from_iterable(by_owner.values()):
            limit = next(iter(rule.by_name.values()))
            if (resource := limit.definition) and not resource.is_quantity:
                fault = f"only an amount can be limited, and {resource.name} is a {resource.type}"
                raise Refused(Code.BAD_VALUE, f"{limit.attribute} ({limit.owner}): {fault}")


def _references(settings: ServerSettings) -> Iterator[tuple[str, str]]:
    for attribute in ("account_budget", "account_period", "account_period_start"):
        yield from ((f"{attribute}.{name}", name) for name in settings.each(attribute))
    for user, account in settings.each("default_account").items():
        yield f"default_account.{user}", account
    for level, values in settings.named("qos").items():
        for account in filter(None, values.get("accounts", "").split(",")):
            yield f"accounts of qos {level}", account
