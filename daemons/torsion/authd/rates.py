"""Limits each user's rate of requests. A refusal comes before anything has been sent on."""

import time
from pathlib import Path

from torsion.formats.torque.submission.torque_cfg import parse_torque_cfg
from torsion.model.units import parse_count
from torsion.runtime.logs import Log

REQUESTS_PER_SECOND = 5000
BURST_SECONDS = 10
_SETTING = "MAXREQUESTRATE"
_REREAD_SECONDS = 1.0

Account = int | str  # the caller's uid, or the name of its token's holder


class RateExceeded(Exception):
    pass


class RateLimiter:
    """A leaky bucket for each account, kept as the time at which the bucket will be empty."""

    def __init__(self, home: str, log: Log) -> None:
        self._path, self._log = Path(home, "torque.cfg"), log
        self._rate, self._read_at = REQUESTS_PER_SECOND, -_REREAD_SECONDS
        self._logged_error = ""
        self._drained_at: dict[Account, float] = {}

    def admit(self, account: Account) -> None:
        """Counts one command, or one request of a program. Raises RateExceeded."""
        now = time.monotonic()
        if now - self._read_at >= _REREAD_SECONDS:
            self._reread()
            self._read_at = now
        drained_at = max(now, self._drained_at.get(account, now)) + 1 / self._rate
        if drained_at > now + BURST_SECONDS:
            raise RateExceeded(
                f"you are past this host's limit of {self._rate} requests a second; pause between "
                f"them, name several jobs in one, or have {_SETTING} raised in {self._path}"
            )
        self._drained_at[account] = drained_at

    def _reread(self) -> None:
        """Keeps the last good rate if the new one is malformed, so that commands still work."""
        text, error = str(REQUESTS_PER_SECOND), ""
        try:
            text = parse_torque_cfg(self._path.read_bytes()).get(_SETTING, text)
            self._rate = parse_count(text, least=1)
        except OSError:  # The file is optional, and qsub reports one that is unreadable.
            self._rate = REQUESTS_PER_SECOND
        except ValueError as advice:
            fact = f"{self._path}: {_SETTING} is {text[:80]!a}"
            error = f"{fact}; {advice}. The limit stays at {self._rate} requests a second"
        if error and error != self._logged_error:
            self._log.error(error)
        self._logged_error = error
