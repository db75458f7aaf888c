"""Daily log files in Torque's format. They mention every user's jobs, so users cannot read them."""

import logging
import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from itertools import pairwise
from pathlib import Path

from torsion.model.text import one_line

_ROTATED_FILES_KEPT = 5


class EventBit(IntEnum):
    ERROR = 1
    SYSTEM = 2
    ADMIN = 4
    JOB = 8
    SECURITY = 32
    SCHED = 64


_DIGITS = {event: f"{event.value:02d}" for event in EventBit}


def remove_old_days(directory: Path, keep_days: int) -> None:
    oldest = time.strftime("%Y%m%d", time.localtime(time.time() - keep_days * 86400))
    for path in directory.glob("[0-9]" * 8 + "*"):
        if path.name[:8] < oldest:
            path.unlink()


def _restrict_to_owner(directory: Path) -> None:
    """Fixes the modes, since earlier releases and log rotation leave files that anyone can read."""
    with suppress(OSError):
        directory.chmod(directory.stat().st_mode & ~stat.S_IRWXO)
    for entry in os.scandir(directory):
        with suppress(OSError):
            if entry.is_file(follow_symlinks=False):
                os.chmod(entry, 0o600)


class Log:
    """A daemon's log. It never raises, since a daemon must go on and report a full disk."""

    def __init__(self, directory: Path, daemon: str, keep_days: int, max_bytes: int) -> None:
        self._directory = directory
        self._daemon = daemon
        self._keep_days = keep_days
        self._max_bytes = max_bytes
        self._day = ""
        self._file: int | None = None
        self._size = 0

    def write(self, event: EventBit, category: str, subject: str, text: str) -> None:
        """`category` is one of Torque's classes: Svr, Que, Job, Req, node."""
        self.write_all([(event, category, subject, text)])

    def write_all(self, entries: Iterable[tuple[EventBit, str, str, str]]) -> None:
        now = time.time()
        local = time.localtime(now)
        stamp = f"{time.strftime('%m/%d/%Y %H:%M:%S', local)}.{int(now % 1 * 1000):03d}"
        source = f"{self._daemon:>10.10}.{os.getpid()}"
        openings = {event: f"{stamp};{digits};{source}" for event, digits in _DIGITS.items()}
        lines = "".join(
            [
                f"{openings[event]};{one_line(f'{category};{subject};{text}')}\n"
                for event, category, subject, text in entries
            ]
        )
        with suppress(OSError):
            file = self._open(time.strftime("%Y%m%d", local))
            self._size += os.write(file, lines.encode(errors="backslashreplace"))

    def job(self, job_id: str, text: str) -> None:
        self.write(EventBit.JOB, "Job", job_id, text)

    def system(self, text: str) -> None:
        self.write(EventBit.SYSTEM, "Svr", self._daemon, text)

    def error(self, text: str) -> None:
        self.write(EventBit.ERROR, "Svr", self._daemon, text)

    def _open(self, day: str) -> int:
        if self._file is not None:
            removed = os.fstat(self._file).st_nlink == 0
            if day == self._day and self._size < self._max_bytes and not removed:
                return self._file
            os.close(self._file)
            self._file = None
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        _restrict_to_owner(self._directory)
        path = self._directory / day
        if path.exists() and path.stat().st_size >= self._max_bytes:
            names = [path, *(path.with_suffix(f".{n}") for n in range(1, _ROTATED_FILES_KEPT + 1))]
            for newer, older in reversed(list(pairwise(names))):
                with suppress(FileNotFoundError):
                    newer.replace(older)
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._day, self._size = day, os.fstat(self._file).st_size
        if self._keep_days:
            remove_old_days(self._directory, self._keep_days)
        return self._file


class LibraryMessages(logging.Handler):
    """Brings what asyncio and other libraries report into the daemon's log."""

    def __init__(self, log: Log) -> None:
        super().__init__(logging.WARNING)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        self._log.error(self.format(record))
