"""The replies of Torque's batch protocol."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from torsion.formats.dis.batch_requests import PROTOCOL, VERSION, BatchAttribute, BatchObject
from torsion.formats.dis.codec import number, text
from torsion.formats.torque.listings.documents import Attributes, Value, plain

_REMEMBERED = 4096
_LONGEST_REMEMBERED = 4096


class ReplyKind(IntEnum):
    NOTHING = 1
    QUEUED = 2
    READY = 3
    COMMITTED = 4
    SELECTION = 5
    STATUS = 6
    TEXT = 7
    LOCATION = 8


class BatchError(Exception):
    """A refusal with one of Torque's error numbers that pbs_server has no use for."""

    code: int
    heading: str

    def __str__(self) -> str:
        return f"{self.heading} MSG={self.args[0]}"


class NotSupported(BatchError):
    code, heading = 15031, "No support for requested service"


class ProtocolError(BatchError):
    code, heading = 15058, "Bad DIS based Request Protocol"


class ServerDown(BatchError):
    code, heading = 15062, "Server is down"


def _header(choice: ReplyKind, code: int = 0) -> bytes:
    return b"".join(map(number, (PROTOCOL, VERSION, code, 0, choice)))


DONE = _header(ReplyKind.NOTHING)


def refusal(code: int, message: str) -> bytes:
    return _header(ReplyKind.TEXT, code) + text(message)


def named(choice: ReplyKind, name: str) -> bytes:
    """A reply that holds a job's id, or the name of its server."""
    return _header(choice) + text(name)


def listing(choice: ReplyKind, entries: Sequence[bytes]) -> list[bytes]:
    return [_header(choice) + number(len(entries)), *entries]


class StatusWriter:
    """Writes the entries of one status reply. Most jobs share most values, so it keeps some."""

    def __init__(self, kind: BatchObject, wanted: Iterable[BatchAttribute]) -> None:
        self._kind = number(kind)
        self._wanted = {each.full_name.lower() for each in wanted if each.name}
        self._known: dict[tuple[str, Value], bytes] = {}

    def wants(self, name: str) -> bool:
        name = name.lower()
        return not self._wanted or name in self._wanted or name.partition(".")[0] in self._wanted

    def entry(self, name: str, attributes: Attributes) -> bytes:
        known, pieces = self._known, []
        if len(known) > _REMEMBERED:
            known.clear()
        for key, value in attributes:
            pair = key, value if isinstance(value, (str, int)) else plain(value)
            if (piece := known.get(pair)) is None:
                piece = _attribute(*pair) if self.wants(key) else b""
                if len(piece) < _LONGEST_REMEMBERED:
                    known[pair] = piece
            if piece:
                pieces.append(piece)
        return b"".join((self._kind, text(name), number(len(pieces)), *pieces))


def _attribute(full_name: str, value: Value) -> bytes:
    name, _, resource = full_name.partition(".")
    shown = plain(value)
    size = len(full_name.encode()) + len(shown.encode(errors="backslashreplace")) + 2
    qualifier = b"+1" + text(resource) if resource else b"+0"
    return b"".join((number(size), text(name), qualifier, text(shown), b"+0"))
