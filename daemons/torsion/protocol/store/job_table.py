"""The live jobs by number, whether they are rows or entries of packs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from torsion.model.job.job import Job
from torsion.protocol.store import packs
from torsion.protocol.store.blobs import blob_digest
from torsion.protocol.store.pack_table import NumberedEntries, PackChange, PackTable
from torsion.protocol.store.packs import PAGE_SIZE, Contents, Pack, SharedRequest
from torsion.protocol.store.tables import Row, Table


class JobTable(Mapping[int, Job]):
    """Builds a packed job whenever it is asked for, so a pass over all of them is slow.

    Such a pass takes *outlines* instead. A packed job's outline is its shared request with its own
    number, rank, name, created_at and eligible_at. The outline of any other job is the job.
    """

    def __init__(self) -> None:
        self.rows: dict[int, Job] = {}  # This includes those that have ended but are still listed.
        self.packs = PackTable()
        self.requests: dict[int, SharedRequest] = {}
        self.requests_by_digest: dict[bytes, SharedRequest] = {}
        self.uses = Counter[int]()  # how many packed jobs have each request
        self._built: tuple[Pack, Job] | None = None  # A handler asks for one job many times.
        self._outlined: tuple[int, dict[int, Job]] | None = None  # A listing goes page by page.

    def __getitem__(self, number: int) -> Job:
        if job := self.rows.get(number) or self._build(number):
            return job
        raise KeyError(number)

    def get(self, number: int, default: Any = None, /) -> Job | None:  # type: ignore[override]
        return self.rows.get(number) or self._build(number) or default

    def __contains__(self, number: Any) -> bool:
        return number in self.rows or bool(self.packs.by_page and self.packs.find(number))

    def __len__(self) -> int:
        return len(self.rows) + self.packs.job_count

    def __iter__(self) -> Iterator[int]:
        yield from self.rows
        yield from self.packs.numbers()

    def _build(self, number: int) -> Job | None:
        if not (self.packs.by_page and (found := self.packs.find(number))):
            return None
        pack, position = found
        if not (self._built and self._built[0] is pack and self._built[1].number == number):
            self._built = pack, packs.read_job(pack, position, self.requests)
        return self._built[1]

    def contents(self, number: int) -> Contents | None:
        """Returns None unless the job is packed."""
        found = self.packs.find(number)
        return packs.read_contents(*found, self.requests) if found else None

    def packed_blobs(self, numbers: Iterable[int]) -> dict[str, bytes]:
        """Returns the scripts and variables of these jobs that are not among the store's blobs."""
        found = filter(None, map(self.packs.find, numbers if self.packs.by_page else ()))
        blobs = (data for each in found for data in packs.read_blobs(*each, self.requests))
        return {blob_digest(data): data for data in blobs}

    def outline(self, number: int) -> Job | None:
        """This is quick if the last call was for the same page."""
        if job := self.rows.get(number):
            return job
        page = number // PAGE_SIZE
        if not (self._outlined and self._outlined[0] == page):
            if not (pack := self.packs.by_page.get(page)):
                return None
            outlines = self.outlines_in(pack, self.packs.jobs_in(pack))
            self._outlined = page, {job.number: job for job in outlines}
        return self._outlined[1].get(number)

    def outlines(self) -> Iterator[Job]:
        yield from self.rows.values()
        for _, pack in sorted(self.packs.by_page.items()):
            yield from self.outlines_in(pack, self.packs.jobs_in(pack))

    def outlines_in(self, pack: Pack, jobs: NumberedEntries) -> list[Job]:
        names = dict(zip(pack.slots, pack.joined_names().split("\0"), strict=True)) if jobs else {}
        requests = self.requests
        return [
            replace(
                shared := requests[request].outline,
                number=number,
                spec=replace(shared.spec, name=names[number % PAGE_SIZE]),
                created_at=created_at,
                rank=number,
                eligible_at=eligible_at,
            )
            for number, (request, created_at, eligible_at, _) in jobs
        ]

    def search_packs(
        self, first: int, last: int, name: str, wanted: Callable[[set[int]], set[int]]
    ) -> list[Job]:
        """Returns the outlines of the packed jobs from `first` to `last` that may match a search.

        `name` is part of a name, in folded case. `wanted` chooses among the ids of requests.
        """
        found, by_page = list[Job](), self.packs.by_page
        low, high = first // PAGE_SIZE, last // PAGE_SIZE
        pages = range(low, high + 1) if high - low < len(by_page) else sorted(by_page)
        for pack in filter(None, map(by_page.get, pages)):
            if not low <= pack.page <= high or (
                name and name not in pack.joined_names().casefold()
            ):
                continue
            jobs = self.packs.jobs_in(pack)
            if ids := wanted({entry[0] for _, entry in jobs}):
                jobs = [(n, entry) for n, entry in jobs if entry[0] in ids and first <= n <= last]
                found += self.outlines_in(pack, jobs)
        return found

    def packed_namesakes(self, job: Job, low: int, high: int, backwards: bool) -> Iterator[int]:
        """Yields in order the packed jobs of its owner and name that lie between two numbers."""
        wanted, first, last = packs.name_hash(job), low // PAGE_SIZE, high // PAGE_SIZE
        by_page, own = self.packs.by_page, (job.owner.user, job.spec.name)
        pages = [
            n for n, pack in by_page.items() if first <= n <= last and wanted in pack.name_hashes
        ]
        for page in sorted(pages, reverse=backwards):
            pack = by_page[page]
            slots = [slot for at, slot in enumerate(pack.slots) if pack.name_hash(at) == wanted]
            for slot in sorted(slots, reverse=backwards):
                number = page * PAGE_SIZE + slot
                other = self._build(number) if low < number < high else None
                if other and (other.owner.user, other.spec.name) == own:
                    yield number

    def counted(self) -> Iterator[tuple[Job, int]]:
        """Yields each row with 1, and each shared request's outline with its number of jobs."""
        yield from ((job, 1) for job in self.rows.values())
        yield from ((self.requests[each].outline, count) for each, count in self.uses.items())

    def apply_to_packs(self, table: Table, key: str, row: Row | None) -> PackChange:
        """Takes a row of one of PACK_TABLES."""
        if table is Table.REQUESTS:
            old = self.requests.pop(int(key), None)
            # If one commit replaces a request with an equal one, the removal comes last.
            if old and self.requests_by_digest.get(old.digest) is old:
                del self.requests_by_digest[old.digest]
            if isinstance(row, SharedRequest):
                self.requests[row.id] = self.requests_by_digest[row.digest] = row
            return PackChange(old)
        change, self._outlined = self.packs.apply(table, key, row), None
        if change.sign > 0:
            self.uses.update([entry[0] for _, entry in change.jobs])
            return change
        for _, entry in change.jobs:
            if left := self.uses.pop(entry[0]) - 1:
                self.uses[entry[0]] = left
        return change
