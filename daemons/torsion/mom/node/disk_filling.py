"""Finding the job that is filling a file system, without ever blaming one that only uses it.

While there is room, each job's files are measured whenever the free space has moved. Once the disk
is full, the growth since then is traced back from the newest write.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from torsion.model.job.ids import RunId
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.node import checks, disk_use
from torsion.mom.node.disk_use import JobUse
from torsion.mom.supervisor import run_record

_BLAME_THRESHOLD_BYTES = 1 << 30
_MEASURING_SECONDS = 3.0  # well within the time that a health check may take
_MEASURING_SHARE = 0.02  # of the daemon's time, once a measurement is not brief
_BRIEF_SECONDS = 0.5
_CLOCK_TICK = 0.02  # by which a file's times lag the clock


class DiskSample(NamedTuple):
    free: int
    jobs: Mapping[RunId, JobUse]
    owners: Mapping[RunId, int]


class _Growth(NamedTuple):
    changed_at: float
    size: int
    run: RunId
    temporary: bool


def find_filler(
    before: DiskSample, now: DiskSample, threshold: int, had_room_at: float
) -> RunId | None:
    """The job that wrote the last `modest` bytes, alone or with its owner's other jobs.

    Less is never blamed, or a disk that is all but full would end every job that is sent to it.
    """
    growth = [
        _Growth(file.changed_at, file.size - (old.size if old else 0), run, file.temporary)
        for run, files in now.jobs.items()
        for inode, file in files.items()
        if not (old := before.jobs.get(run, {}).get(inode)) or file.size > old.size
    ]
    consumed = before.free - now.free
    if sum(each.size for each in growth) - consumed >= threshold:
        # Some job has opened a large file that was there before.
        growth = [each for each in growth if each.temporary]
    writing = {each.run for each in growth if each.changed_at >= had_room_at}
    untraced = consumed - sum(each.size for each in growth)
    by_run: Counter[RunId] = Counter()
    by_owner: Counter[int] = Counter()
    for each in sorted(growth, reverse=True):
        owner = now.owners[each.run]
        by_run[each.run] += each.size
        by_owner[owner] += each.size
        if by_owner[owner] >= threshold:
            run = max((run for run in by_run if now.owners[run] == owner), key=by_run.__getitem__)
            # Something other than a job may have written after it.
            explained = untraced < max(threshold, by_owner[owner] / 2)
            return run if run in writing and explained else None
    return None


class DiskWatch:
    """Of one file system, which several of the node's directories may share."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._lock = threading.Lock()
        self._sample: DiskSample | None = None
        self._next_sample_at = -inf
        self._had_room_at = 0.0

    def check(
        self, path: str, needed: int, runs: Sequence[RunId]
    ) -> tuple[Reason | None, RunId | None]:
        """What is wrong with `path`, and the job to end for it, if one is to blame."""
        with self._lock:
            began, space = time.time(), os.statvfs(path)
            threshold = min(_BLAME_THRESHOLD_BYTES, space.f_blocks * space.f_frsize // 10)
            if not checks.check_space(path, needed):
                self._had_room_at = began - _CLOCK_TICK
                self._refresh(path, runs, needed + threshold, threshold // 4)
                return None, None
            now = self._measure(path, runs, inf)
            # A job that was just ended may have taken its files along meanwhile.
            fault = checks.check_space(path, needed)
            run = (
                fault
                and self._sample
                and find_filler(self._sample, now, threshold, self._had_room_at)
            )
            if not run:
                return fault, None
            used = sum(file.size for file in now.jobs[run].values())
            return because(ReasonKind.FILLED_DISK, path=path, used_bytes=used), run

    def _refresh(self, path: str, runs: Sequence[RunId], least_free: int, step: int) -> None:
        """A sample of a disk that is nearly full would hide most of what a slow writer wrote."""
        began, free = time.monotonic(), _free(path)
        if self._sample and (free < least_free or abs(free - self._sample.free) < step):
            return
        if began >= self._next_sample_at:
            with suppress(TimeoutError):
                self._sample = self._measure(path, runs, began + _MEASURING_SECONDS)
            if (took := time.monotonic() - began) > _BRIEF_SECONDS:
                self._next_sample_at = began + took / _MEASURING_SHARE

    def _measure(self, path: str, runs: Sequence[RunId], deadline: float) -> DiskSample:
        jobs, owners = {}, {}
        for run in runs:
            recorded = run_record.read(run_record.record_path(self._home, run))
            if recorded and (record := recorded.record):
                jobs[run] = disk_use.measure(record, path, deadline)
                owners[run] = record.account.uid
        return DiskSample(_free(path), jobs, owners)


def _free(path: str) -> int:
    space = os.statvfs(path)
    return space.f_bavail * space.f_frsize
