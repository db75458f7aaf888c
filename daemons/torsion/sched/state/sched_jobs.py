"""The scheduler's jobs by number. A packed job is made whenever it is asked for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from torsion.protocol.store.pack_table import PackTable
from torsion.protocol.store.packs import Entry
from torsion.sched.state.order_keys import ENCODED_KEY
from torsion.sched.state.sched_job import SchedJob


class SchedJobs(Mapping[int, SchedJob]):
    def __init__(self) -> None:
        self.rows: dict[int, SchedJob] = {}
        self.packs = PackTable()
        self.requests: dict[int, SchedJob] = {}  # what each shared request's outline makes

    def __getitem__(self, number: int) -> SchedJob:
        if job := self.rows.get(number) or self.get(number):
            return job
        raise KeyError(number)

    def get(self, number: int, default: Any = None, /) -> SchedJob | None:  # type: ignore[override]
        if (job := self.rows.get(number)) or not (found := self.packs.find(number)):
            return job or default
        return self.packed(number, found[0].entry(found[1]))

    def __contains__(self, number: Any) -> bool:
        return number in self.rows or bool(self.packs.find(number))

    def __len__(self) -> int:
        return len(self.rows) + self.packs.job_count

    def __iter__(self) -> Iterator[int]:
        yield from self.rows
        yield from self.packs.numbers()

    def packed(self, number: int, entry: Entry) -> SchedJob:
        shared = self.requests[entry[0]]
        order_key = shared.order_key and (entry[2], number, number)
        return SchedJob(number, shared.user, shared.is_array, order_key, shared.tasks)

    def packed_order_keys(self) -> list[tuple[SchedJob, bytearray]]:
        """Returns each shared request whose jobs may start, with their encoded keys."""
        keys, encode = defaultdict[int, bytearray](bytearray), ENCODED_KEY.pack
        for _, pack in sorted(self.packs.by_page.items()):
            for number, (request, _, eligible_at, _) in self.packs.jobs_in(pack):
                keys[request] += encode(eligible_at, number, number)
        return [(job, own) for each, own in keys.items() if (job := self.requests[each]).order_key]
