"""Carries the output and the input of a step's processes on their node."""

import os
import tempfile
from collections.abc import Callable
from functools import partial

from torsion.commands.steps.poller import CHUNK_BYTES, StepPoller


class OutputPipe:
    """Reads one stream of one process until its end, and labels its lines."""

    def __init__(
        self,
        poller: StepPoller,
        descriptor: int,
        write: Callable[[bytes], None],
        label: bytes,
        by_line: bool,
        on_end: Callable[[], None],
    ) -> None:
        self.is_open = True
        self._poller = poller
        self._descriptor = descriptor
        self._write = write
        self._label = label
        self._by_line = by_line
        self._on_end = on_end
        self._held = b""
        self._in_line = False  # Part of a line has been written, with its label.
        os.set_blocking(descriptor, False)
        poller.watch(descriptor, self.read)

    def read(self) -> None:
        try:
            data = os.read(self._descriptor, CHUNK_BYTES) if self.is_open else b""
        except BlockingIOError:
            return
        except OSError:  # This is how a terminal ends.
            data = b""
        if not data:
            self.close()
            return
        data = self._held + data
        cut = data.rfind(b"\n") + 1 if self._by_line else len(data)
        if len(data) - cut >= CHUNK_BYTES:
            cut = len(data)
        self._held = data[cut:]
        self._emit(data[:cut])

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            is_unfinished = self._label and (self._held or self._in_line)
            self._emit(self._held + (b"\n" if is_unfinished else b""))
            self._poller.unwatch(self._descriptor)
            os.close(self._descriptor)
            self._on_end()

    def _emit(self, data: bytes) -> None:
        if data and self._label:
            start = b"" if self._in_line else self._label
            self._in_line = not data.endswith(b"\n")
            data = start + data[:-1].replace(b"\n", b"\n" + self._label) + data[-1:]
        if data:
            self._write(data)


class SharedInput:
    """Gives each process its own copy of the driver's stdin, at its own pace.

    A rank that never reads must not hold up one that does, so what it has not taken is in a file.
    """

    def __init__(self, poller: StepPoller, on_taken: Callable[[int], None]) -> None:
        self._poller = poller
        self._on_taken = on_taken
        self._file = -1
        self._file_start = 0  # the position in the input of the file's first byte
        self._total = 0
        self._ended = False
        self._positions: dict[int, int] = {}  # by the descriptor of each process's pipe

    def add(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._positions[descriptor] = 0

    def put(self, data: bytes) -> None:
        """Takes the next part of the input, or no bytes at its end."""
        self._ended = not data
        if data and self._positions:
            if self._file < 0:
                with tempfile.TemporaryFile(dir="/var/tmp") as file:
                    self._file = os.dup(file.fileno())
            if min(self._positions.values()) == self._total:
                self._file_start = self._total
            os.pwrite(self._file, data, self._total - self._file_start)
            self._total += len(data)
        for descriptor in list(self._positions):
            self._poller.watch(descriptor, partial(self._feed, descriptor), writing=True)

    def close(self) -> None:
        for descriptor in list(self._positions):
            self._drop(descriptor)
        if self._file >= 0:
            os.close(self._file)

    def _feed(self, descriptor: int) -> None:
        if left := min(CHUNK_BYTES, self._total - self._positions[descriptor]):
            data = os.pread(self._file, left, self._positions[descriptor] - self._file_start)
            try:
                self._positions[descriptor] += os.write(descriptor, data)
            except BlockingIOError:
                return
            except OSError:  # The process has ended, or has closed its stdin.
                self._drop(descriptor)
                return
        if self._positions[descriptor] < self._total:
            return
        if self._ended:
            self._drop(descriptor)
        else:
            self._poller.unwatch(descriptor)
            self._on_taken(self._total)

    def _drop(self, descriptor: int) -> None:
        del self._positions[descriptor]
        self._poller.unwatch(descriptor)
        os.close(descriptor)
