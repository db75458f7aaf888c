"""A new terminal for a process in a job, wired to the one that the user sits at."""

import os
import select
import signal
import sys
import termios
import tty
from contextlib import suppress
from typing import Self

_CHUNK = 65536
_LAST_CHUNKS = 16  # more than a terminal buffers, and an end even if something goes on writing


class Terminal:
    """While it is open every key passes through, so Ctrl-C and Ctrl-Z act inside the job."""

    def __enter__(self) -> Self:
        self._near_end, self.far_end = os.openpty()
        os.set_blocking(self._near_end, False)
        self._modes = termios.tcgetattr(0)
        termios.tcsetattr(self.far_end, termios.TCSANOW, self._modes)
        signal.signal(signal.SIGWINCH, self._resize)
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        self._resize()
        tty.setraw(0, termios.TCSADRAIN)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, self._modes)
        os.close(self._near_end)
        os.close(self.far_end)

    def relay_until_readable(self, descriptor: int) -> None:
        """Exits if the user's terminal goes away, which the job then sees as a hang-up."""
        typed = b""
        try:
            while True:
                sources = [descriptor, self._near_end, *([] if typed else [0])]
                readable, writable, _ = select.select(sources, [self._near_end] * bool(typed), [])
                if descriptor in readable:
                    break
                if self._near_end in readable:
                    self._show()
                if writable:
                    with suppress(BlockingIOError):
                        typed = typed[os.write(self._near_end, typed) :]
                if 0 in readable and not (typed := os.read(0, _CHUNK)):
                    raise EOFError
            for _chunk in range(_LAST_CHUNKS):
                if not self._show():
                    break
        except (OSError, EOFError):
            sys.exit(128 + signal.SIGHUP)

    def _show(self) -> bool:
        try:
            data = os.read(self._near_end, _CHUNK)
        except BlockingIOError:
            return False
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return bool(data)

    def _resize(self, *_: object) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(self._near_end, termios.tcgetwinsize(0))
