"""Answers the requests of one connection, one after another."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable

from torsion.authd.batch import changes, status, submission
from torsion.authd.batch.call import BatchCall
from torsion.authd.rates import RateExceeded, RateLimiter
from torsion.commands.framework.call import NoAnswer
from torsion.commands.framework.session import NOT_TEXT
from torsion.formats.dis import batch_replies, batch_requests
from torsion.formats.dis.batch_replies import BatchError, NotSupported, ProtocolError, ServerDown
from torsion.formats.dis.batch_requests import BatchRequest, Kind
from torsion.formats.dis.codec import Decoder, Malformed
from torsion.formats.torque.submission.choices import BadOption
from torsion.model.errors import Code, Refused
from torsion.runtime.logs import Log

STALL_SECONDS = 60.0  # A connection may be idle for ever, but not in the middle of a message.
_PIECES_AT_ONCE = 100
_SCRIPTS = (Kind.SCRIPT, Kind.SCRIPT_2)
_COMMITS = (Kind.READY_TO_COMMIT, Kind.COMMIT, Kind.COMMIT_2)


class Conversation:
    def __init__(
        self,
        call: BatchCall,
        rate_limiter: RateLimiter,
        log: Log,
        receive: Callable[[], Awaitable[bytes]],
        send: Callable[[bytes], Awaitable[None]],
    ) -> None:
        self._call = call
        self._rate_limiter = rate_limiter
        self._log = log
        self._receive = receive
        self._send = send
        self._decoder = Decoder(batch_requests.read_request, batch_requests.MOST_REQUEST_BYTES)
        self._submission = submission.Submission(call)

    async def run(self) -> None:
        """Returns when the connection is to be closed. Raises OSError."""
        try:
            while request := await self._next_request():
                believed = self._submission.may_be_whole or self._submission.may_be_empty
                if believed and request.kind not in (*_SCRIPTS, *_COMMITS):
                    await self._commit_unasked()
                if request.kind == Kind.DISCONNECT:
                    return
                await self._reply(request)
                if request.kind not in batch_requests.FIELDS:  # Its body cannot be skipped.
                    return
                await asyncio.sleep(0)
            if self._submission.may_be_whole and not self._decoder.held:
                await self._commit_unasked(client_has_gone=True)
        except (Malformed, Refused) as error:
            await self._send(self._refusal(error))
        finally:
            self._call.release_all()

    async def _next_request(self) -> BatchRequest | None:
        decoder = self._decoder
        while (request := decoder.take()) is None:
            self._call.hold("request", decoder.held)
            idle_seconds = submission.SILENCE_SECONDS if self._submission.may_be_whole else None
            try:
                async with asyncio.timeout(STALL_SECONDS if decoder.held else idle_seconds):
                    data = await self._receive()
            except TimeoutError:
                if decoder.held:
                    raise Malformed(f"its rest did not come within {STALL_SECONDS:g} s") from None
                await self._commit_unasked()
                continue
            if not data:
                return None
            decoder.feed(data)
        return request

    async def _commit_unasked(self, client_has_gone: bool = False) -> None:
        try:
            await self._submission.commit_unasked(client_has_gone)
        except (Refused, BatchError, NoAnswer) as error:  # No request is there to refuse.
            self._log.error(f"a job that uid {self._call.uid} submitted is lost: {error}")

    async def _reply(self, request: BatchRequest) -> None:
        try:
            pieces = await self._answer(request)
        except Exception as error:
            pieces = [self._refusal(error)]
        for start in range(0, len(pieces), _PIECES_AT_ONCE):
            async with asyncio.timeout(STALL_SECONDS):
                await self._send(b"".join(pieces[start : start + _PIECES_AT_ONCE]))
        self._call.hold("reply", 0)

    async def _answer(self, request: BatchRequest) -> list[bytes]:
        call, kind = self._call, request.kind
        # As for qsub, a whole submission counts once against the rate.
        if kind in _SCRIPTS:
            return [await self._submission.add_chunk(request)]
        if kind in _COMMITS:
            return [await self._submission.commit(request)]
        self._rate_limiter.admit(call.uid)
        if kind in (Kind.QUEUE_JOB, Kind.QUEUE_JOB_2):
            return [await self._submission.begin(request)]
        if kind in status.KINDS:
            return await status.answer(call, request)
        if kind == Kind.LOCATE:
            return [await status.locate(call, request)]
        if kind in changes.KINDS:
            await changes.carry_out(call, request)
        elif kind != Kind.MUNGE_CREDENTIAL:  # The kernel has already said who the user is.
            name = f" ({Kind(kind).name.lower()})" if kind in batch_requests.FIELDS else ""
            raise NotSupported(f"Torsion does not serve batch request {kind}{name}")
        return [batch_replies.DONE]

    def _refusal(self, error: Exception) -> bytes:
        refused: Refused | BatchError
        match error:
            case Refused() | BatchError():
                refused = error
            case Malformed():
                refused = ProtocolError(f"trqauthd cannot read the request: {error}")
            case BadOption():
                refused = Refused(Code.BAD_VALUE, str(error))
            case UnicodeEncodeError():
                refused = Refused(Code.BAD_VALUE, NOT_TEXT)
            case RateExceeded():
                refused = Refused(Code.UNAVAILABLE, str(error))
            case NoAnswer():
                refused = ServerDown(str(error))
            case _:
                self._log.error(f"serving uid {self._call.uid}: {traceback.format_exc()}")
                refused = Refused(
                    Code.INTERNAL, f"the details are in {self._call.host}'s client_logs"
                )
        return batch_replies.refusal(refused.code, str(refused))
