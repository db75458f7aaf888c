"""A cap on connections that shuts nobody out: at the cap, an idle one makes room."""

import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

MAX_CONNECTIONS = 512


class OpenConnection(NamedTuple):
    connection: socket.socket
    address: str
    is_being_answered: Callable[[], bool]


class OpenConnections:
    def __init__(self) -> None:
        self._visits: list[OpenConnection] = []  # oldest first

    def add(self, visit: OpenConnection) -> None:
        """Past the cap, cuts the oldest idle one of the address with the most, maybe this one."""
        self._visits.append(visit)
        if len(self._visits) > MAX_CONNECTIONS:
            self._visits = [each for each in self._visits if each.connection.fileno() >= 0]
        if len(self._visits) > MAX_CONNECTIONS:
            idle = [each for each in self._visits if not each.is_being_answered()]
            held = Counter(each.address for each in idle)
            cut = max(idle, key=lambda each: held[each.address])
            self._visits.remove(cut)
            with suppress(OSError):  # its transport sees the end, and closes it
                cut.connection.shutdown(socket.SHUT_RDWR)
