"""Sets of whole numbers as one bit each, for `Ranges` that are too scattered to keep as spans.

A bitmap is its bytes and the position of the first of them, so that no change shifts the rest.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

Span = tuple[int, int]
_FILLED = re.compile(rb"\xff+|[^\0]")


class Bitmap(NamedTuple):
    offset: int
    data: bytes

    def trimmed(self) -> "Bitmap":
        data = self.data.lstrip(b"\0")
        return Bitmap(self.offset + len(self.data) - len(data), data.rstrip(b"\0"))

    def bounds(self) -> Span:
        """The least and greatest number of a trimmed bitmap."""
        first, last = self.data[0], self.data[-1]
        least = self.offset * 8 + (first & -first).bit_length() - 1
        return least, (self.offset + len(self.data) - 1) * 8 + last.bit_length() - 1

    def with_span(self, low: int, high: int, present: bool) -> tuple["Bitmap", int]:
        """Adds or removes those numbers, and also returns by how many the set has grown."""
        first, length = low // 8, high // 8 + 1 - low // 8
        old, span = self.as_integer(first, length), (1 << high + 1 - low) - 1 << low % 8
        new = old | span if present else old & ~span
        start, end = first - self.offset, first - self.offset + length
        pieces = (
            self.data[: max(0, start)],
            bytes(max(0, start - len(self.data))),
            new.to_bytes(length, "little"),
            bytes(max(0, -end)),
            self.data[max(0, end) :],
        )
        changed = Bitmap(min(self.offset, first), b"".join(pieces)).trimmed()
        return changed, new.bit_count() - old.bit_count()

    def as_integer(self, offset: int, length: int) -> int:
        """The part that lies in those bytes."""
        skipped = offset - self.offset
        part = self.data[max(0, skipped) : max(0, skipped + length)]
        return int.from_bytes(part, "little") << 8 * max(0, -skipped)

    def spans(self) -> Iterator[Span]:
        pieces = self._pieces()
        low, high = next(pieces)
        for start, stop in pieces:
            if start > high + 1:
                yield low, high
                low = start
            high = stop
        yield low, high

    def _pieces(self) -> Iterator[Span]:
        for found in _FILLED.finditer(self.data):
            start, byte = (self.offset + found.start()) * 8, self.data[found.start()]
            if byte == 0xFF:
                yield start, (self.offset + found.end()) * 8 - 1
            else:
                yield from ((start + bit, start + bit) for bit in range(8) if byte >> bit & 1)


def integer_of(spans: Iterable[Span], offset: int, length: int) -> int:
    """As `Bitmap.as_integer`, for disjoint spans. Each adds 2**(high + 1) - 2**low."""
    lows, ends = bytearray(length + 1), bytearray(length + 1)
    for low, high in spans:
        low, end = max(0, low - offset * 8), min(length * 8, high + 1 - offset * 8)
        if low < end:
            lows[low // 8] |= 1 << low % 8
            ends[end // 8] |= 1 << end % 8
    return int.from_bytes(ends, "little") - int.from_bytes(lows, "little")
