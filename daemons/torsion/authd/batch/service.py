"""Accepts libtorque's two kinds of connection, and learns from the kernel whose each one is."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from torsion.authd.accounts import Accounts
from torsion.authd.batch.call import BatchCall
from torsion.authd.batch.conversation import Conversation
from torsion.authd.connection import MAX_CONNECTIONS_PER_USER, UsageByUser, uid_of
from torsion.authd.rates import RateLimiter
from torsion.bus.channels.client import RequestChannel
from torsion.formats.dis import batch_replies, vouching
from torsion.formats.dis.batch_replies import NotSupported
from torsion.formats.dis.codec import Decoder, Malformed
from torsion.formats.dis.vouching import AuthQuestion, Question
from torsion.model.errors import Code, Refused
from torsion.runtime import loopback
from torsion.runtime.logs import Log
from torsion.runtime.loopback import LOOPBACK
from torsion.runtime.settings import Settings

_QUESTION_SECONDS = 10.0
_READ_BYTES = 1 << 16
_LARGEST_PORT = 65535
_TOO_MANY = Refused(
    Code.UNAVAILABLE,
    f"you have {MAX_CONNECTIONS_PER_USER} connections on this host, which is the limit; close some",
)


class BatchService:
    def __init__(
        self,
        settings: Settings,
        log: Log,
        client: RequestChannel,
        accounts: Accounts,
        rate_limiter: RateLimiter,
        usage: UsageByUser,
        port: int,
    ) -> None:
        self._settings = settings
        self._log = log
        self._client = client
        self._accounts = accounts
        self._rate_limiter = rate_limiter
        self._usage = usage
        self._port = port

    async def serve_requests(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        connection: socket.socket = writer.get_extra_info("socket")

        async def receive() -> bytes:
            """Raises OSError if the client has gone without reading its last reply."""
            if not (data := await reader.read(_READ_BYTES)):
                connection.getpeername()  # Such a client's end has answered with a reset.
            return data

        async def send(data: bytes) -> None:
            writer.write(data)
            await writer.drain()

        # Each reply has reached the kernel before the next step, so an abort loses none of it.
        writer.transport.set_write_buffer_limits(0)
        try:
            if not (peer := loopback.peer_of(connection)):
                return
            with self._counted(peer.uid) as admitted, suppress(OSError):
                if not admitted:
                    writer.write(batch_replies.refusal(_TOO_MANY.code, str(_TOO_MANY)))
                    return
                call = BatchCall(
                    peer.uid, self._settings, self._client, self._accounts, self._usage
                )
                await Conversation(call, self._rate_limiter, self._log, receive, send).run()
        except asyncio.CancelledError:  # trqauthd is stopping, and asyncio would log a traceback.
            pass
        finally:
            writer.transport.abort()

    async def serve_question(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        connection: socket.socket = writer.get_extra_info("socket")
        uid = uid_of(connection)
        decoder = Decoder(vouching.read_question, vouching.MOST_QUESTION_BYTES)
        with closing(writer), self._counted(uid) as admitted, suppress(OSError):
            if not admitted:
                writer.write(vouching.answer(_TOO_MANY.code, _TOO_MANY.detail))
                return
            try:
                async with asyncio.timeout(_QUESTION_SECONDS):
                    while (question := decoder.take()) is None:
                        if not (data := await reader.read(vouching.MOST_QUESTION_BYTES)):
                            return
                        decoder.feed(data)
                writer.write(self._answer(uid, question))
            except Malformed as error:
                writer.write(vouching.answer(Code.INVALID_REQUEST, str(error)))

    def _answer(self, uid: int, question: AuthQuestion) -> bytes:
        match question.kind:
            case Question.ACTIVE_SERVER | Question.PING:
                return vouching.answer(0, "localhost", self._port)
            case Question.CHECK_SERVER:  # Its caller reads only the name.
                return vouching.answer(0, f"localhost:{self._port}", self._port)
            case Question.VOUCH:
                return self._vouch(uid, question)
        return vouching.answer(NotSupported.code, NotSupported.heading)

    def _vouch(self, uid: int, question: AuthQuestion) -> bytes:
        """This grants nothing. It keeps a client from sending its job to another listener."""
        port = min(question.client_port, _LARGEST_PORT)
        owner = loopback.owner_of((LOOPBACK, port), (LOOPBACK, self._port))
        if owner and owner.uid == uid and question.server_port == self._port:
            return vouching.answer(0)
        dialled = f"{question.server[:80]}:{question.server_port}"
        advice = f"{dialled} is not trqauthd; name localhost:{self._port} as the server"
        return vouching.answer(vouching.WRONG_SERVER, advice)

    @contextmanager
    def _counted(self, uid: int) -> Iterator[bool]:
        """Yields whether the user is within the limit that their commands count against too."""
        self._usage.connections[uid] += 1
        try:
            yield self._usage.connections[uid] <= MAX_CONNECTIONS_PER_USER
        finally:
            self._usage.connections[uid] -= 1
