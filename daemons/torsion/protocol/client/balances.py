"""The request for the balances of accounts, and its reply."""

from torsion.model.record import Message, Record


class ListBalances(Message, frozen=True, tag="ListBalances"):
    """Returns BalanceList: the accounts that the caller may use, or all for an operator."""

    account: str = ""  # only this one


class Balance(Record, frozen=True):
    """Amounts are in slot-seconds."""

    account: str
    default: bool = False  # the caller's jobs go to it unless they name another
    budget: int | None = None
    used: int = 0  # by runs that have ended since `since`
    reserved: int = 0  # by runs that have not ended
    available: int | None = None
    period: str = ""
    since: float = 0.0  # 0 if it has no period and was never charged
    renews_at: float = 0.0  # 0 for never


class BalanceList(Message, frozen=True, tag="BalanceList"):
    rows: list[Balance] = []
    levels: list[str] = []  # the service levels that the caller may ask for
