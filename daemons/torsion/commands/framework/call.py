"""Call, the interface through which a running command reaches its caller and the server.

Commands run inside trqauthd, for many users at once. So they touch the caller's files, streams and
environment variables only through a Call, and never use the process's own.
"""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import NamedTuple, NoReturn, Protocol, TypeVar

from torsion.commands.programs import Program
from torsion.model.errors import Code, Failure, Refused
from torsion.model.job.spec import Identity
from torsion.protocol.client.replies import Refusal, Result
from torsion.protocol.client.requests import Body

Expected = TypeVar("Expected", bound=Result)


class ServerRefused(Refused):
    """The server's refusal. `subject` is the full name of what it concerns, if it knows one."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.code, refusal.detail, refusal.field)
        self.subject = refusal.subject


def cause(error: Refused) -> str:
    """Returns a refusal's cause without Torque's wording and error number."""
    if error.code is Code.UNKNOWN_JOB and isinstance(error, ServerRefused) and not error.detail:
        return f"there is no job {error.subject}; the id is wrong, or it has left the history"
    return error.detail or error.code.text


class NoAnswer(Failure):
    """Retrying has lasted too long. The message names the missing part."""


class Finished(NamedTuple):
    status: int
    stdout: bytes


def expect(result: Result, expected: type[Expected]) -> Expected:
    if isinstance(result, expected):
        return result
    if isinstance(result, Refusal):
        raise ServerRefused(result)
    raise Failure(f"the server sent {type(result).__name__}; is it another version of Torsion?")


class Call(Protocol):
    @property
    def caller(self) -> Identity: ...
    @property
    def host(self) -> str: ...
    @property
    def server_name(self) -> str: ...
    @property
    def home(self) -> str:
        """This host's Torque home, which holds torque.cfg."""

    @property
    def directory(self) -> str: ...
    @property
    def environment(self) -> Mapping[bytes, bytes]: ...
    @property
    def umask(self) -> int: ...
    @property
    def zone(self) -> tzinfo:
        """The caller's time zone."""

    def is_terminal(self, descriptor: int) -> bool: ...

    def retry_for(self, seconds: float) -> None:
        """Sets how long `ask` keeps trying while the server is unavailable."""

    async def account(self, user: str) -> Identity | None:
        """Looks up another user on this host."""

    async def out(self, text: str | bytes) -> None:
        """Writes to stdout, adding nothing. Waits while the reader is slow."""

    async def err(self, text: str | bytes) -> None: ...

    async def read_file(self, path: str, most: int) -> bytes:
        """Reads up to `most` bytes as the caller. Raises OSError."""

    async def read_stdin(self, most: int) -> bytes: ...

    async def resolve_directory(self, path: str) -> str | None:
        """Returns the real path, or None unless the caller sees a directory there."""

    async def run(self, argv: Sequence[str], stdin: bytes) -> Finished:
        """Runs a program as the caller, whose stderr it shares. Raises OSError."""

    async def exec_program(self, program: Program, arguments: Sequence[str]) -> NoReturn:
        """Replaces the relay with that program, for interactive and long commands."""

    async def ask(self, body: Body, expected: type[Expected]) -> Expected:
        """Raises Refused for a Refusal, and NoAnswer once retrying has lasted too long."""
