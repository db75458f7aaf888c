"""The requests of Torque's batch protocol, as libtorque 6.1 sends them."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from torsion.formats.dis.codec import (
    Grammar,
    Malformed,
    read_bytes,
    read_list,
    read_number,
    read_text,
)
from torsion.model.job.spec import MAX_ENVIRONMENT_BYTES

PROTOCOL, VERSION = 2, 2
MOST_REQUEST_BYTES = 2 * MAX_ENVIRONMENT_BYTES
MOST_ATTRIBUTES = 500
SCRIPT_CHUNK_BYTES = 65536


class Kind(IntEnum):
    """The requests whose grammar is known. Those that end in 2 leave out the commit."""

    QUEUE_JOB = 1
    SCRIPT = 3
    READY_TO_COMMIT = 4
    COMMIT = 5
    DELETE = 6
    HOLD = 7
    LOCATE = 8
    MANAGER = 9
    MESSAGE = 10
    ALTER = 11
    MOVE = 12
    RELEASE = 13
    RERUN = 14
    RUN = 15
    SELECT = 16
    SHUTDOWN = 17
    SIGNAL = 18
    JOB_STATUS = 19
    QUEUE_STATUS = 20
    SERVER_STATUS = 21
    RUN_ASYNC = 23
    QUERY_RESOURCES = 24
    RESERVE_RESOURCES = 25
    RELEASE_RESOURCES = 26
    CHECKPOINT = 27
    ALTER_ASYNC = 28
    QUEUE_JOB_2 = 29
    COMMIT_2 = 30
    SCRIPT_2 = 31
    STAGE_IN = 48
    ORDER = 50
    SELECT_STATUS = 51
    NODE_STATUS = 58
    DISCONNECT = 59
    SIGNAL_ASYNC = 60
    MUNGE_CREDENTIAL = 61
    GPU_CONTROL = 62
    SELECT_ATTRIBUTES = 64
    MODIFY_NODE = 66


class Operator(IntEnum):
    SET = 0
    UNSET = 1
    INCR = 2
    DECR = 3
    EQ = 4
    NE = 5
    GE = 6
    GT = 7
    LE = 8
    LT = 9


class BatchObject(IntEnum):
    SERVER = 0
    QUEUE = 1
    JOB = 2
    NODE = 3


class BatchAttribute(NamedTuple):
    name: str
    resource: str = ""
    value: str = ""
    operator: int = Operator.SET

    @property
    def full_name(self) -> str:
        return f"{self.name}.{self.resource}" if self.resource else self.name


class BatchRequest(NamedTuple):
    """The user's name in the header is left out, since only the kernel's word counts."""

    kind: int
    subject: str = ""  # the job, queue or node
    text: str = ""  # a destination, a signal, a message, or a second job
    verb: int = 0  # of a manager's request
    target: int = 0  # a BatchObject
    option: int = 0  # a message's streams, or the position of a script's chunk
    attributes: tuple[BatchAttribute, ...] = ()
    wanted: tuple[BatchAttribute, ...] = ()  # the attributes to report; all if there are none
    data: bytes = b""
    extension: str = ""


def _read_attribute() -> Grammar[BatchAttribute]:
    yield from read_number()  # the size of its three strings together
    name = yield from read_text()
    resource = (yield from read_text()) if (yield from read_number()) else ""
    return BatchAttribute(name, resource, (yield from read_text()), (yield from read_number()))


def _read_attributes() -> Grammar[tuple[BatchAttribute, ...]]:
    return read_list(_read_attribute, MOST_ATTRIBUTES, "attributes")


_READERS: dict[str, Callable[[], Grammar[Any]]] = {
    "subject": read_text,
    "text": read_text,
    "verb": read_number,
    "target": read_number,
    "option": read_number,
    "attributes": _read_attributes,
    "wanted": _read_attributes,
    "data": read_bytes,
    "_number": read_number,
    "_texts": lambda: read_list(read_text, MOST_ATTRIBUTES, "resources"),
}
# The fields of each body, in order. Those that begin with an underscore are read and left out.
_BODIES = {
    "subject text attributes": (Kind.QUEUE_JOB, Kind.QUEUE_JOB_2),
    "option _number _number subject data": (Kind.SCRIPT, Kind.SCRIPT_2),
    "subject": (Kind.READY_TO_COMMIT, Kind.COMMIT, Kind.COMMIT_2, Kind.LOCATE, Kind.RERUN),
    "verb target subject attributes": (
        *(Kind.DELETE, Kind.HOLD, Kind.RELEASE, Kind.ALTER, Kind.ALTER_ASYNC, Kind.CHECKPOINT),
        *(Kind.MANAGER, Kind.MODIFY_NODE),
    ),
    "subject option text": (Kind.MESSAGE,),
    "subject text": (Kind.MOVE, Kind.ORDER, Kind.SIGNAL, Kind.SIGNAL_ASYNC),
    "subject text _number": (Kind.RUN, Kind.RUN_ASYNC, Kind.STAGE_IN),
    "attributes": (Kind.SELECT, Kind.SELECT_STATUS),
    "attributes wanted": (Kind.SELECT_ATTRIBUTES,),
    "subject wanted": (Kind.JOB_STATUS, Kind.QUEUE_STATUS, Kind.SERVER_STATUS, Kind.NODE_STATUS),
    "_number": (Kind.SHUTDOWN,),
    "_number _texts": (Kind.QUERY_RESOURCES, Kind.RESERVE_RESOURCES, Kind.RELEASE_RESOURCES),
    "_number text": (Kind.MUNGE_CREDENTIAL,),
    "subject text _number _number _number": (Kind.GPU_CONTROL,),
}
FIELDS: dict[int, list[str]] = {
    kind: fields.split() for fields, kinds in _BODIES.items() for kind in kinds
}


def read_request() -> Grammar[BatchRequest]:
    """Stops after the header if the kind has no known body. A disconnect has none at all."""
    for name, expected in (("protocol", PROTOCOL), ("version", VERSION)):
        if (found := (yield from read_number())) != expected:
            raise Malformed(f"its {name} is {found}, and only {expected} is served")
    request = BatchRequest((yield from read_number()))
    yield from read_text()
    if request.kind not in FIELDS:
        return request
    for field in FIELDS[request.kind]:
        value = yield from _READERS[field]()
        request = request if field[0] == "_" else request._replace(**{field: value})
    if (yield from read_number()):
        return request._replace(extension=(yield from read_text()))
    return request
