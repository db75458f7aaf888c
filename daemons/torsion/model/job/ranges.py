"""Sets of array indices, kept as spans so that a million members cost as much as one."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, starmap
from operator import itemgetter, sub

from torsion.model.job.bitmaps import Bitmap, Span, integer_of
from torsion.model.record import Record

_MOST_SPANS = 128
_MOST_BITS = 1 << 21
_LOW, _HIGH = itemgetter(0), itemgetter(1)
_ITEM = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([0-9]{1,9}))?)?")


class Ranges(Record, frozen=True):
    """Sorted, disjoint, inclusive spans, each holding every `step`th number.

    The operands of `|` and `-` must be parts of one array, and so share its step.

    A set of more than `_MOST_SPANS` spans, such as the failures of a large sweep, is kept as a bit
    for each number. Then `spans` holds only its bounds, so read `stretches()`.
    """

    spans: tuple[Span, ...] = ()
    step: int = 1
    bits: bytes = b""  # of each number divided by the step
    size: int = 0  # how many of them are set

    @staticmethod
    def of(spans: Iterable[Span], step: int = 1) -> "Ranges":
        merged: list[Span] = []
        for low, high in sorted(spans):
            if merged and low <= merged[-1][1] + step:
                merged[-1] = merged[-1][0], max(high, merged[-1][1])
            else:
                merged.append((low, high))
        plain = Ranges(tuple(merged), step) if merged else EMPTY
        if len(merged) > _MOST_SPANS and (window := plain._window(plain)):
            return plain._from_integer(plain._as_integer(plain, window), window)
        return plain

    @staticmethod
    def parse(text: str) -> "Ranges":
        """`1-10,15` or one stepped range, `0-20:5`. Raises ValueError."""
        items = text.split(",")
        spans, step = [], 1
        for item in items:
            match = _ITEM.fullmatch(item.strip())
            if not match:
                raise ValueError(f"'{item}' is not an index or a range; write them as 1-10,15")
            low, high, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
            if high < low:
                raise ValueError(f"the range {item} runs backwards; write {high}-{low}")
            if step == 0 or (step > 1 and len(items) > 1):
                raise ValueError(f"in {item}, the step must be 1 or more and the range stand alone")
            spans.append((low, high - (high - low) % step))
        return Ranges.of(spans, step)

    @property
    def first(self) -> int:
        return self.spans[0][0]

    @property
    def last(self) -> int:
        return self.spans[-1][1]

    def is_sound(self, greatest: int) -> bool:
        """Whether a set from a request is not empty, in normal form, and within 0 to `greatest`."""
        step, spans = self.step, self.spans
        if (
            step < 1
            or not spans
            or not all(
                0 <= low <= high <= greatest
                and (low - self.first) % step == (high - low) % step == 0
                for low, high in spans
            )
        ):
            return False
        if not self.bits:
            return not self.size and all(a[1] + step < b[0] for a, b in pairwise(spans))
        size = int.from_bytes(self.bits, "little").bit_count()
        return bool(self._window(self)) and self == self._packed(self._bitmap.trimmed(), size)

    def stretches(self) -> Iterator[Span]:
        if not self.bits:
            return iter(self.spans)
        step, rest = self.step, self.first % self.step
        return ((low * step + rest, high * step + rest) for low, high in self._bitmap.spans())

    def __str__(self) -> str:
        stride = f":{self.step}" if self.step > 1 else ""
        return ",".join(f"{a}-{b}{stride}" if a < b else str(a) for a, b in self.stretches())

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __len__(self) -> int:
        spans = self.spans
        if len(spans) == 1:
            return self.size or (spans[0][1] - spans[0][0]) // self.step + 1
        return len(spans) - sum(starmap(sub, spans)) // self.step if spans else 0

    def __iter__(self) -> Iterator[int]:
        for low, high in self.stretches():
            yield from range(low, high + 1, self.step)

    def __contains__(self, number: int) -> bool:
        position = bisect_right(self.spans, number, key=_LOW)
        if not position:
            return False
        low, high = self.spans[position - 1]
        if number > high or (number - low) % self.step:
            return False
        bit = number // self.step - low // self.step // 8 * 8
        return not self.bits or bool(self.bits[bit // 8] >> bit % 8 & 1)

    def __or__(self, other: "Ranges") -> "Ranges":
        if not (self.spans and other.spans):
            return self if self.spans else other
        if self._is_one_span(other) and not self.bits and len(self.spans) < _MOST_SPANS:
            return self._joined(*other.spans[0])
        if (self.bits or other.bits) and (window := self._window(other)):
            if self._is_one_span(other):
                return self._with_bits(*other.spans[0], present=True)
            both = self._as_integer(self, window) | self._as_integer(other, window)
            return self._from_integer(both, window)
        return Ranges.of((*self.stretches(), *other.stretches()), max(self.step, other.step))

    def __sub__(self, other: "Ranges") -> "Ranges":
        if not (self.spans and other.spans):
            return self
        if self == other:
            return EMPTY
        if self._is_one_span(other):
            if self.bits:
                low, high = max(self.first, other.first), min(self.last, other.last)
                return self if low > high else self._with_bits(low, high, present=False)
            if len(self.spans) < _MOST_SPANS:
                return self._cut(*other.spans[0])
        if (self.bits or other.bits) and (window := self._window(self)):
            left = self._as_integer(self, window) & ~self._as_integer(other, window)
            return self._from_integer(left, window)
        # Spans that both have cancel out, as do most of an array's waiting and lined-up members.
        own, removed = set(self.stretches()), set(other._stretches_near(self))
        edges = [-1, *chain.from_iterable(sorted(removed - own)), 2**62]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        windows = [(after + 1, before - 1) for after, before in gaps]
        return _clipped(sorted(own - removed), windows, self.step)

    def __and__(self, other: "Ranges") -> "Ranges":
        """The numbers that are in both sets. `other` may have any step."""
        if not (self.spans and other.spans) or other.last < self.first or other.first > self.last:
            return EMPTY
        if other.first == other.last:
            return self.only(other.first) if other.first in self else EMPTY
        alike = other.step == self.step and (other.first - self.first) % self.step == 0
        solid = alike or (other.step == 1 and not other.bits)
        if solid and (self.bits or other.bits) and (window := self._window(self)):
            both = self._as_integer(self, window) & self._as_integer(other, window)
            return self._from_integer(both, window)
        near = _clipped(self._stretches_near(other), list(other._stretches_near(self)), self.step)
        return near if solid else Ranges.of(((n, n) for n in near if n in other), self.step)

    def only(self, number: int) -> "Ranges":
        """A set of that one member, with this set's step."""
        return Ranges(((number, number),), self.step)

    def head(self, count: int) -> "Ranges":
        """Its `count` least numbers."""
        spans = []
        for low, high in self.stretches() if count > 0 else ():
            spans.append((low, min(high, low + (count - 1) * self.step)))
            if (count := count - (high - low) // self.step - 1) <= 0:
                break
        return Ranges.of(spans, self.step)

    def starting_at(self, number: int) -> "Ranges":
        return self if not self or number <= self.first else self & Ranges(((number, 2**62),))

    def ordinal(self, number: int) -> int:
        """The position of a number in this set, counted from 1."""
        return len(self) - len(self.starting_at(number)) + 1

    def at(self, ordinal: int) -> int | None:
        for low, high in self.stretches() if ordinal > 0 else ():
            if (number := low + (ordinal - 1) * self.step) <= high:
                return number
            ordinal -= (high - low) // self.step + 1
        return None

    @property
    def _bitmap(self) -> Bitmap:
        return Bitmap(self.first // self.step // 8, self.bits)

    def _window(self, other: "Ranges") -> tuple[int, int] | None:
        """The offset and length of a bitmap that holds both sets; None if it is too large."""
        first = min(self.first, other.first) // self.step // 8
        length = max(self.last, other.last) // self.step // 8 + 1 - first
        return (first, length) if length * 8 <= _MOST_BITS else None

    def _as_integer(self, other: "Ranges", window: tuple[int, int]) -> int:
        """`other`, with a bit for each number of this array."""
        if other.bits:
            return other._bitmap.as_integer(*window)
        step, rest = self.step, self.first % self.step
        spans = ((-((rest - low) // step), (high - rest) // step) for low, high in other.spans)
        return integer_of(spans, *window)

    def _from_integer(self, bits: int, window: tuple[int, int]) -> "Ranges":
        bitmap = Bitmap(window[0], bits.to_bytes(window[1], "little")).trimmed()
        packed = self._packed(bitmap, bits.bit_count())
        if bits and (bits ^ bits << 1).bit_count() // 2 <= _MOST_SPANS:
            return Ranges(tuple(packed.stretches()), self.step)
        return packed

    def _is_one_span(self, other: "Ranges") -> bool:
        """Most changes are of one span of the same array, and need not visit the other spans."""
        low, high = other.spans[0]
        if len(other.spans) > 1 or other.bits or (low - self.spans[0][0]) % self.step:
            return False
        return other.step == self.step or low == high

    def _stretches_near(self, other: "Ranges") -> Iterable[Span]:
        """At least those that reach between the first and the last number of `other`."""
        if self.bits:
            return self.stretches()
        start = bisect_left(self.spans, other.first, key=_HIGH)
        return self.spans[start : bisect_right(self.spans, other.last, key=_LOW)]

    def _joined(self, low: int, high: int) -> "Ranges":
        spans, step = self.spans, self.step
        start = bisect_left(spans, low - step, key=_HIGH)
        end = bisect_right(spans, high + step, key=_LOW)
        if start < end:
            low, high = min(low, spans[start][0]), max(high, spans[end - 1][1])
        return Ranges((*spans[:start], (low, high), *spans[end:]), step)

    def _cut(self, low: int, high: int) -> "Ranges":
        spans, step = self.spans, self.step
        start, end = bisect_left(spans, low, key=_HIGH), bisect_right(spans, high, key=_LOW)
        if start == end:
            return self
        first, last = spans[start][0], spans[end - 1][1]
        before = ((first, low - step),) if first < low else ()
        after = ((high + step, last),) if high < last else ()
        left = spans[:start] + before + after + spans[end:]
        return Ranges(left, step) if left else EMPTY

    def _with_bits(self, low: int, high: int, present: bool) -> "Ranges":
        bitmap, growth = self._bitmap.with_span(low // self.step, high // self.step, present)
        return self._packed(bitmap, self.size + growth) if growth else self

    def _packed(self, bitmap: Bitmap, size: int) -> "Ranges":
        if not size:
            return EMPTY
        low, high = (bit * self.step + self.first % self.step for bit in bitmap.bounds())
        return Ranges(((low, high),), self.step, bitmap.data, size)


def _clipped(spans: Iterable[Span], windows: list[Span], step: int) -> Ranges:
    kept, first = [], 0
    for low, high in spans:
        while first < len(windows) and windows[first][1] < low:
            first += 1
        for position in range(first, len(windows)):
            start, stop = windows[position]
            if start > high:
                break
            start, stop = max(start, low), min(stop, high)
            start, stop = start + (low - start) % step, stop - (stop - low) % step
            if start <= stop:
                kept.append((start, stop))
    return Ranges.of(kept, step)


EMPTY = Ranges()
SOLE_MEMBER = Ranges(((0, 0),))
