"""A small event loop, and the framing of messages. asyncio takes longer to import than a step."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterator
from math import inf

import msgspec

from torsion.model.record import Message

CHUNK_BYTES = 1 << 16
# A driver passes these on to its steps. Its agents ignore them, and end when it closes their input.
FORWARDED_SIGNALS = (
    signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2,
    signal.SIGALRM, signal.SIGURG, signal.SIGXCPU,
)  # fmt: skip
_LENGTH_BYTES = 4


class StepPoller:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}
        self._timers: list[tuple[float, Callable[[], object]]] = []
        self._unwatched: set[int] = set()

    def watch(self, descriptor: int, handler: Callable[[], object], writing: bool = False) -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, select.POLLOUT if writing else select.POLLIN)

    def unwatch(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._poll.unregister(descriptor)
            self._unwatched.add(descriptor)

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        self._timers.append((time.monotonic() + seconds, action))

    def run_until(self, done: Callable[[], object]) -> None:
        while not done():
            pause = min((due for due, _ in self._timers), default=inf) - time.monotonic()
            self._unwatched.clear()
            for descriptor, _ in self._poll.poll(max(0.0, min(pause, 3600)) * 1000):
                if descriptor not in self._unwatched:  # Its number may be another file's by now.
                    self._handlers[descriptor]()
            for timer in [each for each in self._timers if each[0] <= time.monotonic()]:
                self._timers.remove(timer)
                timer[1]()


def framed(message: Message) -> bytes:
    data = msgspec.msgpack.encode(message)
    return len(data).to_bytes(_LENGTH_BYTES) + data


def take_frames(buffer: bytearray) -> Iterator[bytes]:
    """Removes each whole frame from the buffer, and yields its content."""
    while len(buffer) >= (end := _LENGTH_BYTES + int.from_bytes(buffer[:_LENGTH_BYTES])):
        data = bytes(buffer[_LENGTH_BYTES:end])
        del buffer[:end]
        yield data


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # Another program that shares the file has made it non-blocking.
            select.select([], [descriptor], [])


def ignore_forwarded_signals() -> None:
    for number in FORWARDED_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
