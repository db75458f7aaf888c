"""The signal that a job asks to get before its walltime ends, as in `-l signal=USR1@300`."""

import signal
from typing import NamedTuple

from torsion.model.job.step import SignalTarget
from torsion.model.units import parse_duration

_DEFAULT_SECONDS = 60
_UNHANDLED = (signal.SIGKILL, signal.SIGSTOP)
_FORM = "write SIGNAL@SECONDS, as in USR1@300"


class WarningSignal(NamedTuple):
    number: signal.Signals
    seconds: int
    target: SignalTarget = SignalTarget.JOB

    def __str__(self) -> str:
        text = f"{self.number.name.removeprefix('SIG')}@{self.seconds}"
        return f"{text}:{self.target}" if self.target else text


def parse_warning_signal(text: str) -> WarningSignal:
    """Reads `SIGNAL[@TIME][:script|:steps]`. Raises ValueError."""
    rest, _, last = text.rpartition(":")
    target = SignalTarget.JOB
    if last.lower() in (SignalTarget.SCRIPT, SignalTarget.STEPS):
        text, target = rest, SignalTarget(last.lower())
    name, at, time = text.partition("@")
    wanted = name.upper().removeprefix("SIG")
    found = next((each for each in signal.Signals if wanted in (each.name[3:], str(each))), None)
    if found is None:
        raise ValueError(f"'{name[:40]}' is not a signal; {_FORM}")
    if found in _UNHANDLED:
        raise ValueError(f"no program can handle {found.name}; {_FORM}")
    try:
        return WarningSignal(found, parse_duration(time) if at else _DEFAULT_SECONDS, target)
    except ValueError:
        raise ValueError(f"'{time[:40]}' is not a time; {_FORM}") from None
