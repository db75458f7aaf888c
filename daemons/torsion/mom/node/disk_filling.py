"""Finding the job that is filling a file system, without ever blaming one that only uses it.

While there is room, each job's files are measured whenever the free space has moved. Once the disk
is full, their growth is traced back from the newest write.
"""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from math import inf
from typing import NamedTuple

from torsion.model.job.ids import RunId
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.node import checks, disk_use
from torsion.mom.node.disk_use import JobUse
from torsion.mom.spool import Spool
from torsion.mom.supervisor.records import run_record
from torsion.protocol.mom import HEARTBEAT_SECONDS

_BLAME_THRESHOLD_BYTES = 1 << 30
_MEASURING_SECONDS = 3.0  # well within the time that a health check may take
_MEASURING_SHARE = 0.02  # of the daemon's time, once a measurement is not brief
_BRIEF_SECONDS = 0.5
_MOST_SAMPLES = 8  # a quarter of the threshold apart, so they reach back further than it
_FASTEST_WRITER = 4 << 30  # bytes a second
_SHORTEST_PAUSE = 0.1
_UNCHECKED_SECONDS = 60.0  # after which the node has stopped using this file system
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


def find_filler(samples: Sequence[DiskSample], threshold: int, had_room_at: float) -> RunId | None:
    """The job that wrote the last `threshold` bytes, alone or with its owner's other jobs.

    Less is never blamed, or a disk that is all but full would end every job that is sent to it.
    """
    owners, untraced = samples[-1].owners, 0
    writing: set[RunId] = set()
    by_run: Counter[RunId] = Counter()
    by_owner: Counter[int] = Counter()
    for before, after in reversed(list(pairwise(samples))):
        growth = [each for each in _growth(before, after, threshold) if each.run in owners]
        untraced += before.free - after.free - sum(each.size for each in growth)
        writing |= {each.run for each in growth if each.changed_at >= had_room_at}
        for each in sorted(growth, reverse=True):
            owner = owners[each.run]
            by_run[each.run] += each.size
            by_owner[owner] += each.size
            if by_owner[owner] >= threshold:
                run = max((run for run in by_run if owners[run] == owner), key=by_run.__getitem__)
                # Something other than a job may have written after it.
                explained = untraced < max(threshold, by_owner[owner] / 2)
                return run if run in writing and explained else None
    return None


def _growth(before: DiskSample, after: DiskSample, threshold: int) -> list[_Growth]:
    growth = [
        _Growth(file.changed_at, file.size - (old.size if old else 0), run, file.temporary)
        for run, files in after.jobs.items()
        for inode, file in files.items()
        if not (old := before.jobs.get(run, {}).get(inode)) or file.size > old.size
    ]
    if sum(each.size for each in growth) - (before.free - after.free) >= threshold:
        # Some job has opened a large file that was there before.
        return [each for each in growth if each.temporary]
    return growth


class DiskWatch:
    """Watches one file system, which several of the node's directories may share."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._path, self._needed = "", 0  # as of the last check
        self._lock = threading.Lock()
        self._samples: deque[DiskSample] = deque(maxlen=_MOST_SAMPLES)
        self._next_sample_at = -inf
        self._had_room_at = 0.0
        self._checked_at = -inf
        self._poller: threading.Thread | None = None

    def check(
        self, path: str, needed: int, runs: Sequence[RunId]
    ) -> tuple[Reason | None, RunId | None]:
        """What is wrong with `path`, and which of `runs` to end for it, if one is to blame."""
        with self._lock:
            self._checked_at, self._path, self._needed = time.monotonic(), path, needed
            if not (self._poller and self._poller.is_alive()):
                self._poller = threading.Thread(target=self._poll, daemon=True)
                self._poller.start()
            if not checks.check_space(path, needed):
                self._sample_if_moved()
                return None, None
            samples = [*self._samples, self._measure(runs, inf)]
            # A job that was just ended may have taken its files along meanwhile.
            fault = checks.check_space(path, needed)
            run = fault and find_filler(samples, _threshold(os.statvfs(path)), self._had_room_at)
            if not run:
                return fault, None
            used = sum(file.size for file in samples[-1].jobs[run].values())
            return because(ReasonKind.FILLED_DISK, path=path, used_bytes=used), run

    def _poll(self) -> None:
        """Looks between the health checks, and more often the sooner the disk could be full."""
        with suppress(OSError):
            while time.monotonic() - self._checked_at < _UNCHECKED_SECONDS:
                with self._lock:
                    free = self._sample_if_moved()
                time.sleep(min(max(free / _FASTEST_WRITER, _SHORTEST_PAUSE), HEARTBEAT_SECONDS))

    def _sample_if_moved(self) -> int:
        """Returns the free space."""
        looked_at, began, space = time.time(), time.monotonic(), os.statvfs(self._path)
        free = space.f_bavail * space.f_frsize
        if not checks.lacks_space(self._path, space, self._needed):
            self._had_room_at = looked_at - _CLOCK_TICK
            moved = not self._samples or abs(free - self._samples[-1].free) >= _threshold(space) / 4
            if moved and began >= self._next_sample_at:
                with suppress(TimeoutError):
                    sample = self._measure(self._spool.runs(), began + _MEASURING_SECONDS)
                    if sample.free >= self._needed:
                        self._samples.append(sample)
                if (took := time.monotonic() - began) > _BRIEF_SECONDS:
                    self._next_sample_at = began + took / _MEASURING_SHARE
        return free

    def _measure(self, runs: Sequence[RunId], deadline: float) -> DiskSample:
        jobs, owners = {}, {}
        for run in runs:
            recorded = run_record.read(run_record.record_path(self._spool.home, run))
            if recorded and (record := recorded.record) and not recorded.final_obit:
                jobs[run] = disk_use.measure(record, self._path, deadline)
                owners[run] = record.account.uid
        space = os.statvfs(self._path)
        return DiskSample(space.f_bavail * space.f_frsize, jobs, owners)


def _threshold(space: os.statvfs_result) -> int:
    return min(_BLAME_THRESHOLD_BYTES, space.f_blocks * space.f_frsize // 10)
