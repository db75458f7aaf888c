"""What the API says of a run's stdout and stderr."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from torsion.client.bodies import ResponseBody

StreamName = Literal["stdout", "stderr"]


@dataclass(frozen=True, kw_only=True)
class Output(ResponseBody):
    source: Literal["live", "file", "kept", "none"]
    """`live` and `file` are read on a node. `kept` is all that stays with a task that has ended."""
    text: str
    """Bytes that are not UTF-8 come as U+FFFD."""
    next_offset: int | None
    """The `offset` at which to go on; null at the end of an ended run's output."""
    note: str
    """What is missing, and where it is; may be empty."""
    offset: int = 0
    """Where `text` begins, in bytes."""
    size: int | None = None
    """Of the whole file, if `source` is `file`."""
    path: str = ""
    modified_at: datetime | None = None
    has_file: bool = False
    """The stream goes to a file, which can be searched and downloaded."""
    joined: bool = False
    """stdout and stderr go to one place, so either gives both."""


@dataclass(frozen=True, kw_only=True)
class Match(ResponseBody):
    line: int
    """From 1."""
    offset: int
    """Where `text` begins, in bytes."""
    text: str
    """The line, or of a long one the part around the match."""


@dataclass(frozen=True, kw_only=True)
class MatchPage(ResponseBody):
    matches: list[Match]
    """At most 100. A page may be empty and still have a `next`."""
    searched_bytes: int
    size: int
    next: str | None
    """The `cursor` of the next page; null after the last."""
