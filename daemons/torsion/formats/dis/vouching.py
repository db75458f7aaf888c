"""What libtorque asks on /tmp/trqauthd-unix. These messages are not DIS: each field ends in `|`."""

from enum import IntEnum
from typing import NamedTuple

from torsion.formats.dis.codec import MOST_DIGITS, Grammar, Malformed

MOST_QUESTION_BYTES = 2048
# On this error Torque's commands ask for the active server, and try that one.
WRONG_SERVER = 15096


class Question(IntEnum):
    VOUCH = 1
    ACTIVE_SERVER = 2
    CHECK_SERVER = 3
    PING = 5


class AuthQuestion(NamedTuple):
    kind: int
    server: str = ""  # This and the ports describe the connection to vouch for.
    server_port: int = 0
    client_port: int = 0


def _read_number() -> Grammar[int]:
    digits = b""
    while (byte := (yield 1)) != b"|" or not digits:
        digits += byte
        if not byte.isdigit() or len(digits) > MOST_DIGITS:
            raise Malformed(f"{digits!r} is not a number")
    return int(digits)


def _read_text() -> Grammar[str]:
    value = yield (yield from _read_number())
    if (yield 1) != b"|":
        raise Malformed(f"{value[:40]!r} is longer than its length says")
    return value.decode(errors="replace")


def read_question() -> Grammar[AuthQuestion]:
    if (kind := (yield from _read_number())) != Question.VOUCH:
        return AuthQuestion(kind)
    server, port = (yield from _read_text()), (yield from _read_number())
    yield from _read_number()  # The method, user and pid are only the caller's word.
    yield from _read_text()
    yield from _read_number()
    return AuthQuestion(kind, server, port, (yield from _read_number()))


def answer(code: int, message: str = "", *numbers: int) -> bytes:
    data = message.encode(errors="replace")
    return b"%d|%d|%b|" % (code, len(data), data) + b"".join(b"%d|" % each for each in numbers)
