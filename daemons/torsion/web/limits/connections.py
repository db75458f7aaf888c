"""Limits the open connections. At the limit an idle one is closed, so nobody is shut out."""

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
        self._open: list[OpenConnection] = []  # oldest first

    def add(self, added: OpenConnection) -> None:
        """Past the limit, closes the oldest idle connection of the address that has the most."""
        self._open.append(added)
        if len(self._open) > MAX_CONNECTIONS:
            self._open = [each for each in self._open if each.connection.fileno() >= 0]
        if len(self._open) > MAX_CONNECTIONS:
            idle = [each for each in self._open if not each.is_being_answered()]
            held = Counter(each.address for each in idle)
            cut = max(idle, key=lambda each: held[each.address])
            self._open.remove(cut)
            with suppress(OSError):  # its transport sees the end, and closes it
                cut.connection.shutdown(socket.SHUT_RDWR)
