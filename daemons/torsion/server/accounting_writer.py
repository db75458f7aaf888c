"""Moving accounting records from the store to the day's file, each exactly once.

The store remembers where in the file the first waiting record belongs. After a crash between
writing records and removing them from the store, they are found there already, and skipped.
"""

import asyncio
import os
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from torsion.bus.connection import RedisUnavailable
from torsion.bus.store.outbox import AccountingOutbox, AccountingPosition
from torsion.formats.torque import accounting
from torsion.runtime.logs import Log, remove_old_days

_RECORDS_AT_ONCE = 2000
_GATHER_SECONDS = 0.1
_RETRY_SECONDS = 5
_POLL_SECONDS = 1.0  # a standby head hears of no commits, so it looks this often


def append_once(path: Path, offset: int, data: bytes) -> int:
    """Appends the part of `data` that is not already at `offset`. Returns where `data` ends."""
    path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o640)) as file:
        size = file.tell()
        file.seek(offset)
        found = file.read(len(data))
        if b"\0" in found and all(a in (0, b) for a, b in zip(found, data, strict=False)):
            # A power cut may keep a file's new length, with zeros in place of some of its data.
            size, found = file.truncate(offset), b""
        # Otherwise someone has moved or edited the file, and all that we can do is append.
        intact = offset <= size and data.startswith(found)
        file.write(data[len(found) :] if intact else data)
        file.flush()
        os.fdatasync(file.fileno())
    return (offset if intact else size) + len(data)


class AccountingWriter:
    def __init__(self, directory: Path, log: Log) -> None:
        self.wake = asyncio.Event()
        self._directory = directory
        self._log = log

    async def run(self, outbox: AccountingOutbox) -> NoReturn:
        while True:
            self.wake.clear()
            try:
                if await self._write_some(outbox):
                    continue
            except RedisUnavailable:
                raise
            except Exception as error:
                cause = error if isinstance(error, OSError) else traceback.format_exc()
                self._log.error(f"accounting records wait in the store: {cause}")
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wake.wait(), _POLL_SECONDS)
            await asyncio.sleep(_GATHER_SECONDS)

    async def _write_some(self, outbox: AccountingOutbox) -> bool:
        """Writes one batch of records. Returns whether more are known to be waiting."""
        waiting, mark = await outbox.waiting(_RECORDS_AT_ONCE)
        if not waiting:
            return False
        if len(waiting) == _RECORDS_AT_ONCE and await outbox.may_overflow():
            self._note_gap()
        day = accounting.day_of(waiting[0])
        path = self._directory / day
        # An earlier day's file may have been archived, so only its directory must exist.
        written_to = path if day == mark.day else self._directory
        if outbox.replicated and mark.offset and not written_to.exists():
            self._note_gap()
        if day != mark.day:
            await outbox.written(
                0, AccountingPosition(day, path.stat().st_size if path.exists() else 0)
            )
            if keep_days := await outbox.keep_days():
                await asyncio.to_thread(remove_old_days, self._directory, keep_days)
            return True
        lines = accounting.lines_of_day(waiting, day)
        end = await asyncio.to_thread(append_once, path, mark.offset, "".join(lines).encode())
        await outbox.written(len(lines), AccountingPosition(day, end))
        return len(lines) < len(waiting) or len(waiting) == _RECORDS_AT_ONCE

    def _note_gap(self) -> None:
        if not (note := self._directory.with_name(accounting.GAP_NOTE)).exists():
            note.touch()
            self._log.error(
                "this head fell far behind or lost files; its accounting may lack records"
            )
