"""Reads and writes DIS numbers and strings.

A number is a sign and its digits. If it has several digits, their count comes before the sign, and
so on for that count: 7 is `+7`, 15001 is `5+15001`, and 1234567890 is `210+1234567890`. A string is
its length and then its bytes. A message gives no length of its own, so only its grammar can tell
where it ends.

A grammar is a generator that yields how many bytes it needs next, and is sent exactly those. So no
byte is read twice however slowly it arrives, and a length is checked before its bytes are awaited.
"""

from collections.abc import Callable, Generator
from typing import Generic, TypeVar

T = TypeVar("T")
Grammar = Generator[int, bytes, T]

MOST_DIGITS = 20  # of a 64-bit number


class Malformed(Exception):
    """The bytes break the grammar or a limit, so nothing after them can be read."""


def number(value: int) -> bytes:
    digits = b"%d" % abs(value)
    encoded = (b"-" if value < 0 else b"+") + digits
    while len(digits) > 1:
        digits = b"%d" % len(digits)
        encoded = digits + encoded
    return encoded


_SHORT_LENGTHS = tuple(map(number, range(256)))


def string(value: bytes) -> bytes:
    size = len(value)
    return (_SHORT_LENGTHS[size] if size < len(_SHORT_LENGTHS) else number(size)) + value


def text(value: str) -> bytes:
    """libtorque's strings end at a NUL, so one would cut a reply short."""
    return string(value.encode(errors="backslashreplace").replace(b"\0", b"\\x00"))


def read_number() -> Grammar[int]:
    count = 1
    while (first := (yield 1)) not in (b"+", b"-"):
        digits = first + (yield count - 1)
        if not digits.isdigit() or not count < int(digits) <= MOST_DIGITS:
            raise Malformed(f"{digits!r} is where a number should begin")
        count = int(digits)
    digits = yield count
    if not digits.isdigit():
        raise Malformed(f"{digits!r} is not a number")
    return int(first + digits)


def read_count(most: int, what: str) -> Grammar[int]:
    count = yield from read_number()
    if not 0 <= count <= most:
        raise Malformed(f"it gives {count} {what}, and the limit is {most}")
    return count


def read_bytes() -> Grammar[bytes]:
    return (yield (yield from read_number()))


def read_string() -> Grammar[bytes]:
    if b"\0" in (value := (yield from read_bytes())):
        raise Malformed(f"the string {value[:40]!r} holds a NUL")
    return value


def read_text() -> Grammar[str]:
    return (yield from read_string()).decode(errors="surrogateescape")


def read_list(read_item: Callable[[], Grammar[T]], most: int, what: str) -> Grammar[tuple[T, ...]]:
    items = []
    for _ in range((yield from read_count(most, what))):
        items.append((yield from read_item()))
    return tuple(items)


class Decoder(Generic[T]):
    """Turns a stream of bytes into messages of at most `most_bytes` each."""

    def __init__(self, grammar: Callable[[], Grammar[T]], most_bytes: int) -> None:
        self._grammar = grammar
        self._most_bytes = most_bytes
        self._buffer = bytearray()
        self._used = self._needed = 0
        self._begin()

    @property
    def held(self) -> int:
        """How many bytes have been fed that belong to no whole message yet."""
        return self._used + len(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> T | None:
        """Returns the next message, or None if it needs more bytes. Raises Malformed."""
        while 0 <= self._needed <= self._most_bytes - self._used:
            if len(self._buffer) < self._needed:
                return None
            piece = bytes(self._buffer[: self._needed])
            del self._buffer[: self._needed]
            self._used += self._needed
            try:
                self._needed = self._reader.send(piece)
            except StopIteration as end:
                self._begin()
                message: T = end.value
                return message
        limit = f"a message may have {self._most_bytes} bytes in all"
        raise Malformed(f"it gives a length of {self._needed}, and {limit}")

    def _begin(self) -> None:
        self._reader, self._used = self._grammar(), 0
        self._needed = next(self._reader)
