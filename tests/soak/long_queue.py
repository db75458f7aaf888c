"""Held jobs that make the queue long, so that the heads fail while jobs are packed."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from testhosts.machine import LabError
from tests.soak.evidence import Submission, now
from torsion.bus import redis_keys
from torsion.protocol.store.packs import PAGE_SIZE
from torsion.protocol.store.tables import Table

_IDS_AT_ONCE = 500
_PACKING_SECONDS = 60
_PACKED_SHARE = 0.9


class LongQueue:
    """A job is entered in the evidence when it is released or deleted."""

    def __init__(self, cluster, folder):
        self._cluster, self._folder = cluster, folder
        self.jobs = []

    def fill(self, submitters, keys):
        shares = [keys[first :: len(submitters)] for first in range(len(submitters))]
        with ThreadPoolExecutor(len(submitters)) as pool:
            list(pool.map(self._submit, submitters, shares))
        deadline, key = now() + _PACKING_SECONDS, redis_keys.table(Table.PACKS)
        packs = partial(self._cluster.redis, self._cluster.heads[0], "HLEN", key)
        while int(packs()) < len(keys) * _PACKED_SHARE // PAGE_SIZE:
            if now() > deadline:
                raise LabError(f"{len(keys)} held jobs made only {packs().strip()} packs")
            time.sleep(1)

    def release_some(self, calm):
        """Returns how many."""
        return self._act("qrls", held=False, calm=calm)

    def delete_the_rest(self):
        while self.jobs:
            self._act("qdel", deleted=True)

    def _submit(self, doors, keys):
        for key in keys:
            job = Submission(key, now(), door="program", rerunnable=bool(key % 2))
            job.held = True
            job.id, job.said = doors.program(job)
            job.ended, job.host = now(), doors.last_host
            if not job.id:
                raise LabError(f"a job for the long queue was refused: {job.said}")
            self.jobs.append(job)

    def _act(self, command, **outcome):
        some, self.jobs = self.jobs[:_IDS_AT_ONCE], self.jobs[_IDS_AT_ONCE:]
        for job in some:
            self._folder.add(replace(job, **outcome))
        self._cluster.shell(self._cluster.heads[0], " ".join([command, *(job.id for job in some)]))
        return len(some)
