"""Gives the server's decisions the time, which they do not read for themselves."""

import time

from torsion.server.core.state import ServerState


class Clock:
    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._loaded = time.monotonic()

    def advance(self) -> None:
        self._state.now = time.time()
        self._state.seconds_since_load = time.monotonic() - self._loaded
