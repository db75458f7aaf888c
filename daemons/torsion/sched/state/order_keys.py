"""The order of a group's jobs, in 24 bytes for each."""

from bisect import bisect_left
from collections.abc import Iterator
from struct import Struct

from torsion.sched.state.sched_job import OrderKey

ENCODED_KEY = Struct("<dqq")
_SIZE, _unpack = ENCODED_KEY.size, ENCODED_KEY.unpack_from
_NO_KEY: OrderKey = 0.0, 0, 0


class OrderKeys:
    """A sorted sequence. Adding the last key and removing the first take constant time."""

    __slots__ = ("_data", "first")

    def __init__(self) -> None:
        self._data = bytearray()
        self.first = _NO_KEY  # This is quicker to read than `self[0]`.

    def __len__(self) -> int:
        return len(self._data) // _SIZE

    def __getitem__(self, position: int) -> OrderKey:
        if not -len(self._data) <= position * _SIZE < len(self._data):
            raise IndexError(position)
        return _unpack(self._data, position * _SIZE)

    def __iter__(self) -> Iterator[OrderKey]:
        """`iter_unpack` would forbid changes for as long as anyone kept the iterator."""
        offset = 0
        while offset < len(self._data):
            yield _unpack(self._data, offset)
            offset += _SIZE

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OrderKeys) and self._data == other._data

    def add(self, key: OrderKey) -> None:
        data = self._data
        is_last = not data or _unpack(data, -_SIZE) < key
        offset = len(data) if is_last else bisect_left(self, key) * _SIZE
        data[offset:offset] = ENCODED_KEY.pack(*key)
        if not offset:
            self.first = key

    def add_encoded(self, keys: bytearray) -> None:
        """Adds many keys at once, which may be in any order."""
        merged = sorted(ENCODED_KEY.iter_unpack(self._data + keys))
        self._data = data = bytearray(len(merged) * _SIZE)
        for position, key in enumerate(merged):
            ENCODED_KEY.pack_into(data, position * _SIZE, *key)
        self.first = self[0] if data else _NO_KEY

    def discard(self, key: OrderKey) -> None:
        data = self._data
        offset = 0 if key == self.first else bisect_left(self, key) * _SIZE
        if offset < len(data) and _unpack(data, offset) == key:
            del data[offset : offset + _SIZE]
            if not offset:
                self.first = _unpack(data) if data else _NO_KEY
