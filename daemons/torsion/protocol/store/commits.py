"""What the server's decisions ask the store to keep, besides the rows of its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torsion.model.job.job import Job
from torsion.model.job.run import Run
from torsion.model.record import Record
from torsion.protocol.client.replies import TraceLine
from torsion.protocol.store.packs import Contents
from torsion.protocol.store.tables import Change


class BlobRef(Record, frozen=True):
    """One more use of a script or an environment, which is stored once under its hash."""

    digest: str
    data: bytes


class BlobUnref(Record, frozen=True):
    """One use fewer. The blob is deleted with its last use."""

    digest: str


class MemberEnded(Record, frozen=True):
    run: Run


class OutputKept(Record, frozen=True):
    job: int
    member: int
    data: bytes  # Empty data removes the output of an earlier run.


class Traced(Record, frozen=True):
    job: int
    line: TraceLine


class TracePacked(Record, frozen=True):
    """The first lines of the job's trace have gone into its pack."""

    job: int
    count: int


class TraceUnpacked(Record, frozen=True):
    """They come back, and go before any lines that have been added since."""

    job: int
    lines: Sequence[TraceLine]


class Accounted(Record, frozen=True):
    at: float
    text: str  # `T;job id;details`


class Mail(Record, frozen=True):
    sender: str
    recipients: tuple[str, ...]
    subject: str
    body: str


class Archive(Record, frozen=True):
    """The job leaves the live tables for the history."""

    job: Job


class Unarchive(Record, frozen=True):
    """The job comes back from the history, to run again."""

    job: int
    stored: Job  # as the history has it, from which its entries in the indexes follow


Write = (
    BlobRef
    | BlobUnref
    | MemberEnded
    | OutputKept
    | Traced
    | TracePacked
    | TraceUnpacked
    | Accounted
    | Mail
    | Archive
    | Unarchive
)


def writes_to_unpack(contents: Contents) -> list[Write]:
    blobs = (BlobRef(digest, data) for digest, data in contents.blobs.items())
    return [TraceUnpacked(contents.job.number, contents.trace), *blobs]


@dataclass
class Commit:
    """One atomic write: all of it is stored, or none."""

    changes: list[Change] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    answered: str = ""

    def __bool__(self) -> bool:
        return bool(self.changes or self.writes or self.answered)
