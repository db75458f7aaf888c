"""How often each user may call. A refusal comes before anything has been sent on."""

import time
from pathlib import Path

from torsion.formats.torque.submission.torque_cfg import parse_torque_cfg
from torsion.model.units import parse_count
from torsion.runtime.logs import Log

REQUESTS_PER_SECOND = 5000
BURST_SECONDS = 10
_SETTING = "MAXREQUESTRATE"
_REREAD_SECONDS = 1.0

Payer = int | str  # the caller's uid, or the name of its token's holder


class TooFast(Exception):
    pass


class Rates:
    def __init__(self, home: str, log: Log) -> None:
        self._path, self._log = Path(home, "torque.cfg"), log
        self._rate, self._read_at = REQUESTS_PER_SECOND, -_REREAD_SECONDS
        self._mistake = ""
        self._paid_up_at: dict[Payer, float] = {}

    def admit(self, payer: Payer) -> None:
        """Counts one command, or one request of a program. Raises TooFast."""
        now = time.monotonic()
        if now - self._read_at >= _REREAD_SECONDS:
            self._reread()
            self._read_at = now
        paid_up_at = max(now, self._paid_up_at.get(payer, now)) + 1 / self._rate
        if paid_up_at > now + BURST_SECONDS:
            raise TooFast(
                f"you are past this host's limit of {self._rate} requests a second; pause between "
                f"them, name several jobs in one, or have {_SETTING} raised in {self._path}"
            )
        self._paid_up_at[payer] = paid_up_at

    def _reread(self) -> None:
        """A slip in the file must not stop every command on the host."""
        text, mistake = str(REQUESTS_PER_SECOND), ""
        try:
            text = parse_torque_cfg(self._path.read_bytes()).get(_SETTING, text)
            self._rate = parse_count(text, least=1)
        except OSError:  # qsub says so, unless there is none
            self._rate = REQUESTS_PER_SECOND
        except ValueError as advice:
            fact = f"{self._path}: {_SETTING} is {text[:80]!a}"
            mistake = f"{fact}; {advice}. The limit stays at {self._rate} requests a second"
        if mistake and mistake != self._mistake:
            self._log.error(mistake)
        self._mistake = mistake
