"""The packs in memory. The server and the scheduler both find packed jobs here."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torsion.protocol.store.packs import ENTRY, PAGE_SIZE, Entry, Gaps, Pack
from torsion.protocol.store.tables import Row, Table

NumberedEntries = list[tuple[int, Entry]]


class PackChange(NamedTuple):
    """What one change of a pack or of its gaps does. Such a change never both adds and removes."""

    old: Row | None
    pack: Pack | None = None
    jobs: NumberedEntries = []
    sign: int = 0  # +1 if they have entered the pack, and -1 if they have left it


class PackTable:
    def __init__(self) -> None:
        self.by_page: dict[int, Pack] = {}
        self.gaps: dict[int, Gaps] = {}  # by the pack's id
        self.job_count = 0
        self._by_id: dict[int, Pack] = {}

    def find(self, number: int) -> tuple[Pack, int] | None:
        """Returns the job's pack, and its position in that."""
        if pack := self.by_page.get(number // PAGE_SIZE):
            slot, gaps = number % PAGE_SIZE, self.gaps.get(pack.id)
            if (position := pack.slots.find(slot)) >= 0 and not (gaps and slot in gaps.slots):
                return pack, position
        return None

    def gaps_in(self, pack: Pack) -> bytes:
        return gaps.slots if (gaps := self.gaps.get(pack.id)) else b""

    def jobs_in(self, pack: Pack) -> NumberedEntries:
        numbers = map((pack.page * PAGE_SIZE).__add__, pack.slots)
        jobs = list(zip(numbers, ENTRY.iter_unpack(pack.entries), strict=True))
        if gaps := self.gaps_in(pack):
            return [job for job in jobs if job[0] % PAGE_SIZE not in gaps]
        return jobs

    def numbers(self) -> Iterator[int]:
        return (number for pack in self.by_page.values() for number, _ in self.jobs_in(pack))

    def _change_for(self, table: Table, key: str, row: Row | None) -> PackChange:
        had = self._by_id.get(int(key))
        if table is Table.PACKS:
            pack = row if isinstance(row, Pack) else had
            if pack is None or (had and row):  # A scan of Redis may return a row twice.
                return PackChange(had)
            return PackChange(had, pack, self.jobs_in(pack), -1 if had else +1)
        old = self.gaps.get(int(key))
        if had is None:
            return PackChange(old)
        before, after = self.gaps_in(had), row.slots if isinstance(row, Gaps) else b""
        # Slots are only ever added at the end, and an undo takes them off there.
        slots = after[len(before) :] or before[len(after) :]
        return PackChange(old, had, _entries(had, slots), -1 if len(after) > len(before) else +1)

    def apply(self, table: Table, key: str, row: Row | None) -> PackChange:
        change = self._change_for(table, key, row)
        self.job_count += change.sign * len(change.jobs)
        if isinstance(row, Pack):
            self._by_id[row.id] = self.by_page[row.page] = row
        elif isinstance(row, Gaps):
            self.gaps[row.pack] = row
        elif table is Table.GAPS:
            self.gaps.pop(int(key), None)
        elif change.pack:
            del self._by_id[change.pack.id], self.by_page[change.pack.page]
        return change


def _entries(pack: Pack, slots: Iterable[int]) -> NumberedEntries:
    return [(pack.page * PAGE_SIZE + slot, pack.entry(pack.slots.index(slot))) for slot in slots]
