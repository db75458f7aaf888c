"""A series as its supervisor runs it: the members that are left, and the step to the next."""

import os
import time
from collections import deque
from contextlib import suppress

from msgspec.structs import replace

from torsion.model.job.run import Obit
from torsion.model.job.step import Step
from torsion.mom.supervisor.processes.hooks import only_present
from torsion.mom.supervisor.records.run_record import RunRecord, record_path
from torsion.mom.supervisor.records.series_journal import JournalEntry, JournalWriter
from torsion.protocol.attach import SOCKET_SUFFIX
from torsion.protocol.mom import EndedMember, SeriesProgress
from torsion.protocol.supervisor import LaunchSpec, SeriesSpec

_MOST_OUTPUT_BYTES = 256 * 1024  # This bounds a report, which may carry all of the members' output.


class RunningSeries:
    def __init__(self, spec: LaunchSpec, series: SeriesSpec) -> None:
        self.report_seconds = series.report_seconds
        self.until = series.until
        prologues, epilogues = only_present(spec.prologues), only_present(spec.epilogues)
        self._first = replace(spec, prologues=prologues, epilogues=epilogues, series=None)
        self._left = deque(series.members)
        self._current = spec.run
        self._began = time.monotonic()
        self._output_bytes = 0
        self._path = record_path(spec.home, spec.run)
        self._journal: JournalWriter | None = None
        self._link = ""

    @property
    def is_open(self) -> bool:
        return bool(self._left)

    @property
    def has_moved_on(self) -> bool:
        return self._current is not self._first.run

    def create_journal(self) -> None:
        self._journal = self._journal or JournalWriter(self._path)

    def progress(self) -> SeriesProgress:
        """Also makes sure that what is about to be reported will outlast a power cut."""
        try:
            if self._journal:
                self._journal.sync()
        except OSError:
            self.close()
        return SeriesProgress(self._first.run.member, len(self._left))

    def close(self) -> None:
        """No further member will start."""
        self._left.clear()

    def release(self) -> None:
        if self._journal:
            self._journal.close()

    def following(self) -> LaunchSpec | None:
        """Returns the spec of the next member, unless it is too late for one."""
        if time.monotonic() >= self.until or self._output_bytes > _MOST_OUTPUT_BYTES:
            self.close()
        return self._first.for_member(self._left[0]) if self._left else None

    def move_on(self, record: RunRecord, obit: Obit, session: int, steps: tuple[Step, ...]) -> None:
        """Records the current member's end, and makes the next current. Raises OSError if not."""
        assert self._journal
        member, at = self._left[0].member, time.monotonic() - self._began
        ended = EndedMember(self._current.member, member, at, session, obit, steps)
        following = self._current.of_member(member)
        self._link_socket(record_path(self._first.home, following) + SOCKET_SUFFIX)
        self._journal.add(JournalEntry(record.job_id, record.tmpdir, record.spooled, ended))
        self._left.popleft()
        self._current = following
        self._output_bytes += len(obit.output)

    def amend(self, record: RunRecord, obit: Obit | None = None) -> None:
        """Records the current member's new TMPDIR, or its provisional obit."""
        assert self._journal
        self._journal.add(JournalEntry(record.job_id, record.tmpdir, record.spooled, obit=obit))
        self._journal.sync()

    def _link_socket(self, link: str) -> None:
        """A member's steps look for the socket under the name of their own run."""
        if self._link:
            os.rename(self._link, link)
        else:
            with suppress(FileNotFoundError):
                os.unlink(link)
            os.symlink(f"{self._first.run}{SOCKET_SUFFIX}", link)
        self._link = link
