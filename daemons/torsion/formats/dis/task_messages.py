"""The requests and replies of Torque's task manager (TM) protocol."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from torsion.formats.dis.codec import (
    Grammar,
    Malformed,
    number,
    read_bytes,
    read_list,
    read_number,
    read_string,
)

PROTOCOL, VERSION = 5, 2
MOST_REQUEST_BYTES = 1 << 20
_MOST_WORDS = 50_000
_OKAY, _ERROR = 0, 999
NOT_ADOPTED = number(_ERROR)  # tm_adopt reads only this number.


class TaskCommand(IntEnum):
    INIT = 100
    TASKS = 101
    SPAWN = 102
    SIGNAL = 103
    OBIT = 104
    RESOURCES = 105
    PUBLISH = 106
    SUBSCRIBE = 107
    ADOPT_BY_OTHER_ID = 113
    ADOPT = 114


class TaskError(IntEnum):
    SYSTEM = 17000
    UNKNOWN_COMMAND = 17003
    NOT_IMPLEMENTED = 17004
    BAD_ENVIRONMENT = 17005
    NOT_FOUND = 17006


class TaskRequest(NamedTuple):
    job_id: bytes
    cookie: bytes
    command: int
    event: int  # The reply repeats it.
    caller: int  # the task that asks
    node: int = 0  # a line of the node file, from 0
    task: int = 0
    signal: int = 0
    argv: tuple[bytes, ...] = ()
    variables: tuple[bytes, ...] = ()  # each NAME=VALUE


def _read_variables() -> Grammar[tuple[bytes, ...]]:
    variables = []
    while variable := (yield from read_string()):
        variables.append(variable)
    return tuple(variables)


_READERS: dict[str, Callable[[], Grammar[Any]]] = {
    "node": read_number,
    "task": read_number,
    "signal": read_number,
    "argv": lambda: read_list(read_string, _MOST_WORDS, "arguments"),
    "variables": _read_variables,
    "_number": read_number,
    "_bytes": read_bytes,
}
# The fields of each body, in order. Those that begin with an underscore are read and left out.
FIELDS: dict[int, tuple[str, ...]] = {
    TaskCommand.INIT: (),
    TaskCommand.TASKS: ("node",),
    TaskCommand.SPAWN: ("node", "argv", "variables"),
    TaskCommand.SIGNAL: ("node", "task", "signal"),
    TaskCommand.OBIT: ("node", "task"),
    TaskCommand.RESOURCES: ("node",),
    TaskCommand.PUBLISH: ("_bytes", "_bytes"),
    TaskCommand.SUBSCRIBE: ("node", "task", "_bytes"),
    TaskCommand.ADOPT_BY_OTHER_ID: ("_number", "_number", "_bytes"),
    TaskCommand.ADOPT: ("_number", "_number", "_bytes"),
}


def read_request() -> Grammar[TaskRequest]:
    """Stops after the header if the command is unknown."""
    found = (yield from read_number()), (yield from read_number())
    if found != (PROTOCOL, VERSION):
        raise Malformed(f"its protocol and version are {found}, not {(PROTOCOL, VERSION)}")
    names = (yield from read_string()), (yield from read_string())
    numbers = (yield from read_number()), (yield from read_number()), (yield from read_number())
    request = TaskRequest(*names, *numbers)
    for field in FIELDS.get(request.command, ()):
        value = yield from _READERS[field]()
        request = request if field[0] == "_" else request._replace(**{field: value})
    return request


def success(event: int, *numbers: int) -> bytes:
    return b"".join(map(number, (PROTOCOL, VERSION, _OKAY, event, *numbers)))


def failure(event: int, error: TaskError) -> bytes:
    return b"".join(map(number, (PROTOCOL, VERSION, _ERROR, event, error)))
