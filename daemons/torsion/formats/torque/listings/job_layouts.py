"""The forms of a listing of jobs. Each is fed pages, and yields a piece of text for each row."""

from collections.abc import Iterable, Iterator
from itertools import chain

from torsion import __version__
from torsion.formats.torque.listings import documents
from torsion.formats.torque.listings.job_tables import BriefTable, DetailedTable
from torsion.formats.torque.listings.jobs import (
    ListingOptions,
    is_summary,
    job_attributes,
    member_attributes,
    members_of,
)
from torsion.protocol.client.replies import JobListing, JobRow

# Past this, listing the members unasked would bury every other job.
MOST_UNASKED_MEMBERS = 10_000


class JobLayout:
    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        raise NotImplementedError

    def closing(self) -> str:
        return ""


class Tabular(JobLayout):
    """With no rows there is no header either."""

    def __init__(self, table: BriefTable | DetailedTable) -> None:
        self._table, self._opened = table, False

    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        texts: Iterator[str] = (self._table.row(row, page) for row in rows)
        if page.lines and isinstance(self._table, BriefTable):
            texts = map(self._table.line, page.lines)
        if not self._opened and (first := next(texts, None)):
            self._opened = True
            return chain((self._table.header(page), first), texts)
        return texts


class Full(JobLayout):
    def __init__(self, view: ListingOptions, wrap: bool = True, with_members: bool = False) -> None:
        self._view, self._wrap, self._with_members = view, wrap, with_members

    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        view, wrap = self._view, self._wrap
        for row in rows:
            yield documents.full(f"Job Id: {row.id}", job_attributes(row, page, view), wrap)
            if self._with_members and self._lists_members(row):
                for each in members_of(row):
                    yield documents.full(f"Job Id: {each.id}", member_attributes(each, view), wrap)

    @staticmethod
    def _lists_members(row: JobRow) -> bool:
        array = row.job.array if is_summary(row) and not row.job.ended else None
        return array is not None and len(array.members) <= MOST_UNASKED_MEMBERS


class Delimited(JobLayout):
    def __init__(self, view: ListingOptions, delimiter: str) -> None:
        self._view, self._delimiter = view, delimiter

    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        for row in rows:
            attributes = job_attributes(row, page, self._view)
            yield documents.delimited(f"Job Id: {row.id}", attributes, self._delimiter)


class Xml(JobLayout):
    def __init__(self, view: ListingOptions) -> None:
        self._view, self._opened = view, False

    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        if not self._opened:
            self._opened = True
            yield f"{documents.XML_DECLARATION}<Data>"
        for row in rows:
            attributes = job_attributes(row, page, self._view)
            yield documents.xml_element("Job", [("Job_Id", row.id), *attributes])

    def closing(self) -> str:
        return "</Data>\n" if self._opened else ""


class Json(JobLayout):
    def __init__(self, view: ListingOptions) -> None:
        self._view = view
        self._document: documents.JsonDocument | None = None

    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        if self._document is None:
            self._document = documents.JsonDocument("Jobs", page.server, __version__, page.now)
            yield self._document.opening()
        for row in rows:
            yield self._document.member(row.id, job_attributes(row, page, self._view))

    def closing(self) -> str:
        return self._document.closing() if self._document else ""
