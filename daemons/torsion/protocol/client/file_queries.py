"""Requests about a user's files, which a node answers from a process that runs as the requestor.

No request names a file to read. The node works out a job's output files as it did for the run.
"""

from typing import Literal

from torsion.model.job.ids import JobRef
from torsion.model.record import Message, Record

MAX_READ_BYTES = 1 << 20
MAX_FIND_CHARACTERS = 200


class ReadOutput(Message, frozen=True, tag="ReadOutput"):
    """Returns OutputPiece, from the file of a member that is running or has run."""

    job: JobRef
    stream: Literal["o", "e"]
    offset: int = 0  # from the end, if negative
    length: int = 0  # at most MAX_READ_BYTES
    find: str = ""  # If given, the reply has the lines with this text in place of the data.
    node: str = ""  # The server does not keep in memory where an array's ended member ran.


class FindDirectory(Message, frozen=True, tag="FindDirectory"):
    """Returns DirectoryState, from one node. Nodes of other kinds may have other file systems."""

    path: str
    kind: int = 0  # from 0, among the sets of properties that the nodes have


class FoundLine(Record, frozen=True):
    offset: int
    line: int  # counted from 0 at the offset that was asked for
    text: bytes


class OutputPiece(Message, frozen=True, tag="OutputPiece"):
    path: bytes
    size: int
    modified_at: float
    start: int
    end: int  # where the next request should start
    data: bytes = b""
    found: tuple[FoundLine, ...] = ()
    lines: int = 0  # how many a search has passed


class DirectoryState(Message, frozen=True, tag="DirectoryState"):
    node: str
    error: str = ""  # why the requestor cannot enter it there


FileQuestion = ReadOutput | FindDirectory
FileAnswer = OutputPiece | DirectoryState
