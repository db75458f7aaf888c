"""Limits the wrong passwords for each account, and from each address."""

from collections import OrderedDict
from ipaddress import IPv4Address, IPv6Address, ip_network
from math import ceil

from starlette.exceptions import HTTPException

WINDOW_SECONDS = 15 * 60
MOST_FOR_AN_ACCOUNT = 5
MOST_FROM_AN_ADDRESS = 30
_MOST_KEYS = 100_000


class Attempts:
    """An attempt counts as wrong from its start, so that many at once gain nothing."""

    def __init__(self) -> None:
        self._times: OrderedDict[str, list[float]] = OrderedDict()  # the longest idle first

    def begin(self, account: str, address: IPv4Address | IPv6Address, now: float) -> None:
        """Raises HTTPException, and counts nothing, if either has had too many."""
        oldest = now - WINDOW_SECONDS
        while self._times and max(next(iter(self._times.values())), default=oldest) <= oldest:
            self._times.popitem(last=False)
        limits = _limits(account, address)
        for key, most in limits.items():
            recent = [at for at in self._times.get(key, ()) if at > oldest]
            # A full table refuses, since forgetting an account would let the guessing go on.
            if len(recent) >= most or len(self._times) >= _MOST_KEYS:
                minutes = ceil((min(recent, default=now) - oldest) / 60)
                advice = f"try again in {minutes} min, or use a link from `torsion web login`"
                raise HTTPException(429, f"there were too many wrong passwords {key}; {advice}")
        for key in limits:
            self._times[key] = [*(at for at in self._times.pop(key, ()) if at > oldest), now]

    def succeeded(self, account: str, address: IPv4Address | IPv6Address, began: float) -> None:
        """Takes back only this attempt, so that a user's sign-ins give a guesser no more tries."""
        for key in _limits(account, address):
            if began in self._times.get(key, ()):
                self._times[key].remove(began)


def _limits(account: str, address: IPv4Address | IPv6Address) -> dict[str, int]:
    # One IPv6 host may use a whole /64.
    source = ip_network((address, 64), strict=False) if address.version == 6 else address
    return {f"for {account}": MOST_FOR_AN_ACCOUNT, f"from {source}": MOST_FROM_AN_ADDRESS}
