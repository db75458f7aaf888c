"""Decides when a job gets the signal that it asked to have before its walltime ends."""

from contextlib import suppress
from math import inf

from torsion.model.resources.resource_names import Resources, limit
from torsion.model.resources.warning_signal import WarningSignal, parse_warning_signal

# A signal that is due from the start waits this long, so that the program can install its handler.
_STARTING_SECONDS = 30


class WarningTimer:
    """Its times are the job's walltime so far, which stands still while the job is suspended."""

    def __init__(self, resources: Resources) -> None:
        self._warning: WarningSignal | None = None
        self._due = inf
        self._sent = False
        self.set(resources, 0.0)

    def set(self, resources: Resources, walltime: float) -> None:
        """A signal that was sent is sent again only if a change has put it in the future."""
        self._warning, self._due = None, inf
        if "signal" in resources and (allowed := limit(resources, "walltime")):
            with suppress(ValueError):  # The first release stored any value.
                self._warning = parse_warning_signal(resources["signal"])
                self._due = allowed - self._warning.seconds
                if self._due <= 0:
                    self._due = min(_STARTING_SECONDS, allowed / 2)
        self._sent &= self._due <= walltime

    def seconds_left(self, walltime: float) -> float:
        return inf if self._sent else max(0.0, self._due - walltime)

    def take(self, walltime: float) -> WarningSignal | None:
        """Returns the signal if it is to be sent now."""
        if self.seconds_left(walltime):
            return None
        self._sent = True
        return self._warning
