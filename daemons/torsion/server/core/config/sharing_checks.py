"""Checks that the settings which name an account name one that exists."""

from collections.abc import Iterator

from torsion.model.cluster.settings import ServerSettings
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.server.core.state import ServerState


def check_accounts(state: ServerState, before: ServerSettings) -> Iterator[str]:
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


def _references(settings: ServerSettings) -> Iterator[tuple[str, str]]:
    for attribute in ("account_budget", "account_period", "account_period_start"):
        yield from ((f"{attribute}.{name}", name) for name in settings.each(attribute))
    for user, account in settings.each("default_account").items():
        yield f"default_account.{user}", account
    for level, values in settings.named("qos").items():
        for account in filter(None, values.get("accounts", "").split(",")):
            yield f"accounts of qos {level}", account
