"""Keeps the end of a task's output, which comes through a pipe and so cannot fill a disk."""

import os

from torsion.mom.supervisor.loop import EventLoop
from torsion.protocol.client.node_queries import PEEK_BYTES, Peeked

_LARGEST_PIPE = 1 << 20


class OutputTail:
    def __init__(self, loop: EventLoop, max_bytes: int, uid: int) -> None:
        self.data = b""
        self.printed = 0
        self._loop = loop
        self._max_bytes = max_bytes
        self._read_end, self.write_end = os.pipe()
        os.set_blocking(self._read_end, False)
        os.fchown(self.write_end, uid, -1)  # Otherwise the task could not open /dev/stderr.
        loop.watch(self._read_end, self.drain)

    def drain(self) -> None:
        try:
            data = os.read(self._read_end, _LARGEST_PIPE)
        except BlockingIOError:
            return
        self.add(data)

    def add(self, data: bytes) -> None:
        self.data = (self.data + data)[-self._max_bytes :]
        self.printed += len(data)

    def peek(self, offset: int) -> Peeked:
        """A negative offset counts from the end. What is no longer kept is skipped."""
        oldest = self.printed - len(self.data)
        start = min(max(oldest, self.printed + offset if offset < 0 else offset), self.printed)
        data = self.data[start - oldest :][:PEEK_BYTES]
        return Peeked(data, start + len(data))

    def close(self) -> None:
        self._loop.unwatch(self._read_end)
        os.close(self._read_end)
        os.close(self.write_end)
