"""Serves one connection, which carries either a relay's command or a Session's requests."""

import asyncio
import secrets
import traceback

import msgspec
from msgspec.structs import replace

from torsion.authd.accounts import Accounts
from torsion.authd.connection import Connection
from torsion.authd.forwarding import Forwarder
from torsion.authd.rates import RateExceeded, RateLimiter
from torsion.authd.relayed import RelayedCall, RelayReplaced
from torsion.authd.web_sessions import holder_of
from torsion.bus.channels.client import RequestChannel
from torsion.commands import relay
from torsion.commands.framework.call import NoAnswer
from torsion.commands.framework.registry import all_commands
from torsion.commands.framework.runner import run_command
from torsion.commands.framework.session import Ask
from torsion.model.cluster.token_holders import TokenHolderCache
from torsion.model.errors import Code, Failure, Refused
from torsion.model.job.spec import MAX_ENVIRONMENT_BYTES, Identity
from torsion.protocol.client.replies import Description, Refusal, Result
from torsion.protocol.client.requests import Describe
from torsion.protocol.client.tokens import IssueToken
from torsion.runtime.logs import Log
from torsion.runtime.settings import Settings

_FIRST_FRAME_SECONDS = 10.0
_UNREADABLE = "trqauthd cannot read the request; is this command from another version of Torsion?"
_ASK = msgspec.msgpack.Decoder(Ask)
MAX_REQUEST_BYTES = 2 * MAX_ENVIRONMENT_BYTES  # apart from a script


class _ScriptOnly(msgspec.Struct):
    script: bytes = b""


class _RequestWithScriptOnly(msgspec.Struct):
    body: _ScriptOnly


def _check_size(data: bytes) -> None:
    """Refuses a huge request undecoded, since millions of small values would stall the daemons."""
    if len(data) > MAX_REQUEST_BYTES:
        script = msgspec.msgpack.decode(data, type=_RequestWithScriptOnly).body.script
        if len(data) - len(script) > MAX_REQUEST_BYTES:
            over = f"the request is over the limit of {MAX_REQUEST_BYTES >> 20} MB"
            raise Failure(f"{over}, not counting a script; send it in several parts")


class AuthdService:
    def __init__(self, settings: Settings, log: Log, client: RequestChannel) -> None:
        self._settings = settings
        self._log = log
        self._client = client
        self.accounts = Accounts()  # libtorque's requests share this and the rate limiter.
        self.rate_limiter = RateLimiter(settings.home, log)
        self._holders = TokenHolderCache()
        self._commands = all_commands()

    async def serve(self, connection: Connection) -> None:
        try:
            verb, data = await self._first_frame(connection)
            if verb == relay.CALL:
                await self._serve_command(connection, data)
            while verb == relay.ASK:
                await self._serve_request(connection, data)
                connection.release()
                verb, data = await connection.receive()
        except RelayReplaced:
            pass
        except RateExceeded as error:
            connection.close(relay.BUSY, str(error))
        except NoAnswer as error:
            connection.close(relay.NO_ANSWER, str(error))
        except Failure as error:
            connection.close(relay.FAILURE, str(error))
        except Exception:
            self._log.error(f"serving uid {connection.uid}: {traceback.format_exc()}")
            logs = f"{self._settings.home}/client_logs"
            connection.close(relay.FAILURE, f"internal error; the details are in {logs}")
        finally:
            connection.close()

    async def _first_frame(self, connection: Connection) -> tuple[int, bytes]:
        reason = "trqauthd waited too long for the request"
        loop = asyncio.get_running_loop()
        timer = loop.call_later(_FIRST_FRAME_SECONDS, connection.close, relay.BUSY, reason)
        try:
            verb, data = await connection.receive()
        finally:
            timer.cancel()
        if verb not in (relay.CALL, relay.ASK):
            raise Failure(_UNREADABLE)
        return verb, data

    async def _admit(self, connection: Connection, holder: str = "") -> Identity:
        """Applies the rate limit, and returns the caller's identity.

        A request with a token counts against its holder, so that the web's users share no limit.
        """
        self.rate_limiter.admit(holder or connection.uid)
        caller = await self.accounts.find(connection.uid)
        if caller is None:
            raise Failure(f"uid {connection.uid} has no account on {self._settings.host}")
        return caller

    async def _serve_command(self, connection: Connection, data: bytes) -> None:
        try:
            caller = await self._admit(connection)
        except NoAnswer as error:  # The relay tries again, as in any other outage.
            connection.close(relay.BUSY, str(error))
            return
        try:
            call = RelayedCall(
                data, connection, caller, self._settings, self._client, self.accounts
            )
        except ValueError:
            raise Failure(_UNREADABLE) from None
        if call.name not in self._commands:
            raise Failure("Torsion has no command of this name; a link to one must keep its name")
        status = await run_command(self._commands[call.name], call, call.words)
        connection.post(relay.frame(relay.EXIT, bytes((status % 256,))))

    async def _serve_request(self, connection: Connection, data: bytes) -> None:
        try:
            if connection.uid:  # Root is exempt, since it declares a whole cluster in one request.
                _check_size(data)
            ask = _ASK.decode(data)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise Failure(f"trqauthd cannot read the request: {error}") from None
        holder = ask.token and self._holders.of(ask.token)
        caller = await self._admit(connection, holder)
        if isinstance(ask.body, IssueToken) and ask.body.holder:
            try:
                caller = await holder_of(ask.body, caller, self._settings, self.accounts)
            except Refused as refusal:
                return await _reply(connection, Refusal(refusal.code, refusal.detail))
            ask = replace(ask, body=replace(ask.body, holder=caller.user))
        forwarder = Forwarder(self._client, connection, caller, ask.patience, ask.acted, True)
        if ask.token and not holder:
            found = await forwarder.ask(secrets.token_hex(12), Describe(), ask.token)
            if isinstance(found, Description):
                self._holders.note(ask.token, found.caller)
        result = await forwarder.ask(ask.id[:128], ask.body, ask.token)
        if isinstance(result, Refusal) and result.code is Code.BAD_TOKEN:
            self._holders.forget(ask.token)
        return await _reply(connection, result)


async def _reply(connection: Connection, result: Result) -> None:
    await connection.send(relay.frame(relay.RESULT, msgspec.msgpack.encode(result)))
