"""The layouts of a listing of jobs. Each takes pages of rows, and yields the text of each row."""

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

# The members of a larger array are listed only on request, since they would bury other jobs.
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
    def __init__(
        self, options: ListingOptions, wrap: bool = True, with_members: bool = False
    ) -> None:
        self._options, self._wrap, self._with_members = options, wrap, with_members

    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        options, wrap = self._options, self._wrap
        for row in rows:
            yield documents.full(f"Job Id: {row.id}", job_attributes(row, page, options), wrap)
            if self._with_members and self._lists_members(row):
                for each in members_of(row):
                    yield documents.full(
                        f"Job Id: {each.id}", member_attributes(each, options), wrap
                    )

    @staticmethod
    def _lists_members(row: JobRow) -> bool:
        array = row.job.array if is_summary(row) and not row.job.ended else None
        return array is not None and len(array.members) <= MOST_UNASKED_MEMBERS


class Delimited(JobLayout):
    def __init__(self, options: ListingOptions, delimiter: str) -> None:
        self._options, self._delimiter = options, delimiter

    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        for row in rows:
            attributes = job_attributes(row, page, self._options)
            yield documents.delimited(f"Job Id: {row.id}", attributes, self._delimiter)


class Xml(JobLayout):
    def __init__(self, options: ListingOptions) -> None:
        self._options, self._opened = options, False

    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        if not self._opened:
            self._opened = True
            yield f"{documents.XML_DECLARATION}<Data>"
        for row in rows:
            attributes = job_attributes(row, page, self._options)
            yield documents.xml_element("Job", [("Job_Id", row.id), *attributes])

    def closing(self) -> str:
        return "</Data>\n" if self._opened else ""


class Json(JobLayout):
    def __init__(self, options: ListingOptions) -> None:
        self._options = options
        self._document: documents.JsonDocument | None = None

    def page(self, page: JobListing, rows: Iterable[JobRow]) -> Iterator[str]:
        if self._document is None:
            self._document = documents.JsonDocument("Jobs", page.server, __version__, page.now)
            yield self._document.opening()
        for row in rows:
            yield self._document.member(row.id, job_attributes(row, page, self._options))

    def closing(self) -> str:
        return self._document.closing() if self._document else ""
