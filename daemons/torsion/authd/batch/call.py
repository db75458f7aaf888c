"""One connection's way to the server, and what it holds in trqauthd's memory."""

import secrets
from datetime import tzinfo
from itertools import count

from torsion.authd.accounts import Accounts
from torsion.authd.connection import MAX_BYTES_PER_USER, UsageByUser
from torsion.authd.zones import zone_of
from torsion.bus.channels.client import RequestChannel, Unreachable
from torsion.commands import relay
from torsion.commands.framework.call import Expected, expect
from torsion.formats.dis.batch_replies import ServerDown
from torsion.formats.dis.job_attributes import without_loopback
from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import Identity
from torsion.protocol.client.requests import Body, Query
from torsion.runtime.settings import Settings


def job_named(text: str) -> JobRef:
    try:
        return JobRef.parse(without_loopback(text))
    except ValueError:
        raise Refused(Code.UNKNOWN_JOB, f"{text[:80]!a} is not a job's id") from None


class BatchCall:
    def __init__(
        self,
        uid: int,
        settings: Settings,
        client: RequestChannel,
        accounts: Accounts,
        usage: UsageByUser,
    ) -> None:
        self.uid = uid
        self.host, self.server_name = settings.host, settings.server_name
        self.accounts = accounts
        self._client = client
        self._usage = usage
        self._held: dict[str, int] = {}
        self._id = secrets.token_hex(12)
        self._serials = count()

    @property
    def zone(self) -> tzinfo:
        """libtorque does not say which zone its caller is in, so this is the host's."""
        return zone_of(None)

    async def caller(self) -> Identity:
        """A connection may last for months, so the account and its groups are looked up anew."""
        if (caller := await self.accounts.find(self.uid)) is None:
            raise Refused(Code.BAD_USER, f"uid {self.uid} has no account on {self.host}")
        return caller

    async def ask(
        self, body: Body, expected: type[Expected], patience: float | None = None
    ) -> Expected:
        request_id, caller = f"{self._id}.{next(self._serials)}", await self.caller()
        patience = patience or relay.RETRY_SECONDS
        try:
            result = await self._client.ask(request_id, caller, body, patience, None, "", patience)
        except Unreachable as error:
            maybe_done = error.maybe_done and not isinstance(body, Query)
            raise ServerDown(f"{error}; {relay.outcome(maybe_done)}") from None
        return expect(result, expected)

    def hold(self, purpose: str, size: int) -> None:
        """Counts bytes against the limit that the user's commands have too. Raises Refused."""
        more = size - self._held.get(purpose, 0)
        if more > 0 and self._usage.bytes[self.uid] + more > MAX_BYTES_PER_USER:
            fact = (
                f"your requests and replies on this host would hold {MAX_BYTES_PER_USER >> 20} MB"
            )
            raise Refused(Code.UNAVAILABLE, f"{fact}; ask for fewer jobs or attributes at once")
        self._usage.bytes[self.uid] += more
        self._held[purpose] = size

    def release_all(self) -> None:
        self._usage.bytes[self.uid] -= sum(self._held.values())
        self._held.clear()
