"""The Call of a command that runs in trqauthd. It reaches the caller's files through the relay."""

import asyncio
import hashlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from functools import cached_property
from typing import NoReturn

from torsion.authd.accounts import Accounts
from torsion.authd.connection import Connection
from torsion.authd.forwarding import Forwarder
from torsion.authd.zones import zone_of
from torsion.bus.channels.client import RequestChannel
from torsion.commands import relay
from torsion.commands.framework.call import Expected, Finished, expect
from torsion.commands.programs import Program
from torsion.model.errors import Failure
from torsion.model.job.spec import Identity
from torsion.protocol.client.requests import Body, Submit
from torsion.runtime.settings import Settings

_HEAD_FIELDS = 6
_MAX_WORDS = 100_000
_CHUNK_BYTES = 1 << 16


class RelayReplaced(BaseException):
    """The relay has been told to exec another program, which ends the command here."""


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


class RelayedCall:
    def __init__(
        self,
        data: bytes,
        connection: Connection,
        caller: Identity,
        settings: Settings,
        client: RequestChannel,
        accounts: Accounts,
    ) -> None:
        """`data` is the relay's first frame. Raises ValueError."""
        *head, rest = data.split(b"\0", _HEAD_FIELDS)
        self._directory, call_id, umask, self._terminals, acted, count = map(_text, head)
        if not 0 < int(count) <= _MAX_WORDS:
            raise Failure(f"a command takes at most {_MAX_WORDS} arguments")
        *words, self._environ = rest.split(b"\0", int(count))
        self.name, *self.words = map(_text, words)
        self.caller, self.umask = caller, int(umask)
        self.host, self.server_name, self.home = settings.host, settings.server_name, settings.home
        self._id = call_id[:64]
        self._connection = connection
        self._accounts = accounts
        self._asked: Counter[str] = Counter()
        self._one_request_at_a_time = asyncio.Lock()
        patience = relay.patience_in(self.environment.get(b"PBS_CLIENTRETRY", b""))
        self._forwarder = Forwarder(
            client, connection, caller, patience, bool(acted), self.is_terminal(2)
        )

    @property
    def directory(self) -> str:
        if not self._directory:
            raise Failure("the current directory no longer exists; change to another")
        return self._directory

    @cached_property
    def environment(self) -> Mapping[bytes, bytes]:
        return relay.variables_in(self._environ)

    @cached_property
    def zone(self) -> tzinfo:
        return zone_of(self.environment.get(b"TZ"))

    def is_terminal(self, descriptor: int) -> bool:
        return str(descriptor) in self._terminals

    def retry_for(self, seconds: float) -> None:
        self._forwarder.patience = seconds

    async def account(self, user: str) -> Identity | None:
        return await self._accounts.find(user)

    async def out(self, text: str | bytes) -> None:
        await self._print(relay.STDOUT, _bytes(text))

    async def err(self, text: str | bytes) -> None:
        await self._print(relay.STDERR, _bytes(text))

    async def read_file(self, path: str, most: int) -> bytes:
        return await self._request(relay.READ_FILE, b"%d\0%b" % (most, _path(path)))

    async def read_stdin(self, most: int) -> bytes:
        try:
            return await self._request(relay.READ_STDIN, b"%d" % most)
        except OSError as error:
            raise Failure(f"cannot read standard input: {error.strerror}") from None

    async def resolve_directory(self, path: str) -> str | None:
        try:
            return _text(await self._request(relay.RESOLVE, _path(path)))
        except OSError:
            return None

    async def run(self, argv: Sequence[str], stdin: bytes) -> Finished:
        request = b"\0".join((b"%d" % len(argv), *map(_path, argv), stdin))
        status, _, stdout = (await self._request(relay.RUN, request)).partition(b"\0")
        return Finished(_code(status), stdout)

    async def exec_program(self, program: Program, arguments: Sequence[str]) -> NoReturn:
        words = b"\0".join(map(_bytes, (program, *arguments)))
        self._connection.post(relay.frame(relay.EXEC, words))
        raise RelayReplaced

    async def ask_job(self, socket: str, packet: bytes) -> bytes:
        return await self._request(relay.ASK_JOB, b"%b\0%b" % (_path(socket), packet))

    async def run_step(self, data: bytes) -> NoReturn:
        self._connection.post(relay.frame(relay.STEP, data))
        raise RelayReplaced

    async def ask(self, body: Body, expected: type[Expected]) -> Expected:
        # A command that is retried may send other requests, as `qdel all` does. So a request's id
        # comes from its content, and not from its position. A submission is the exception: one
        # qsub must make one job, even if -a gives another time at the retry.
        what = "submit" if isinstance(body, Submit) else _digest(body)
        self._asked[what] += 1
        request_id = f"{self._id}.{what}.{self._asked[what]}"
        return expect(await self._forwarder.ask(request_id, body), expected)

    async def _print(self, verb: int, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK_BYTES):
            await self._connection.send(relay.frame(verb, data[start : start + _CHUNK_BYTES]))

    async def _request(self, verb: int, data: bytes) -> bytes:
        async with self._one_request_at_a_time:
            await self._connection.send(relay.frame(verb, data))
            verb, answer = await self._connection.receive()
        if verb == relay.OS_ERROR:
            raise OSError(_code(answer), os.strerror(_code(answer)))
        return answer


def _code(data: bytes) -> int:
    """Parses an exit status or an errno that the relay has sent."""
    if not (len(data) <= 4 and data.removeprefix(b"-").isdigit()):
        raise Failure(f"the command answered trqauthd with {data[:20]!r} in place of a number")
    return int(data)


def _path(text: str) -> bytes:
    if "\0" in text:
        raise Failure(f"{text!a} holds a NUL character")
    return _bytes(text)


def _digest(body: Body) -> str:
    return hashlib.blake2b(repr(body).encode(), digest_size=8).hexdigest()
