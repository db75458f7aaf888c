"""Tries to connect to Redis once, and finds at which stage that fails. The doctor uses this."""

import asyncio
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum

from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.failover import discovery, promotion, roles, sentinels
from torsion.model.record import Record
from torsion.runtime.settings import Credential, RedisSettings

_TIMEOUT_SECONDS = 4.0


class Stage(StrEnum):
    """Where the attempt stopped."""

    AUTHORITY = "authority"  # This host's copy of the CA certificate cannot be read.
    REFUSED = "refused"
    NETWORK = "network"
    HANDSHAKE = "handshake"
    CERTIFICATE = "certificate"
    LOGIN = "login"
    GREETED = "greeted"  # All is well, as far as one can tell without a credential.
    ADMITTED = "admitted"


NO_CONTACT = (Stage.REFUSED, Stage.NETWORK, Stage.HANDSHAKE)


class Probe(Record, frozen=True):
    stage: Stage
    error: str = ""
    expires_at: float = 0.0  # This is when Redis's certificate or the CA's expires, if sooner.


class ReplicationStatus(Record, frozen=True):
    """The state of one of three heads. If Redis or Sentinel is silent, its fields are empty."""

    role: str = ""
    follows: str = ""  # the head from which its Redis takes writes
    watches: str = ""  # the head that its Sentinel takes for the primary
    known: int = 0  # as in SentinelView
    tilted: bool = False  # Only the first release's doctor sets this.
    needed: bool = False  # The others cannot prove that they have all that it has.
    diverged: bool = False  # It and another head each have commits that the other must not drop.


async def replication_statuses(
    redis: RedisSettings, credential: Credential, heads: Sequence[str]
) -> dict[str, ReplicationStatus]:
    names = dict(zip(redis.addresses, heads, strict=True))

    async with roles.connect(redis, credential, redis.addresses) as connections:
        reports = await roles.read_reports(connections)
        needed = set(promotion.needed_heads(reports, redis.addresses) if len(reports) > 1 else ())
        with suppress(RedisUnavailable):
            for address in reports:
                needed |= await discovery.needed_heads(connections[address], redis)

    async def look(instance: RedisSettings) -> ReplicationStatus:
        info, view = await asyncio.gather(
            discovery.read_info(instance, credential), sentinels.read_view(instance, credential)
        )
        followed = info["master_host"] if info.get("master_link_status") == "up" else ""
        watched, known = (view.primary, view.known) if view else ("", 0)
        follows, watches = (names.get(each, each) for each in (followed, watched))
        diverged = promotion.has_diverged(reports, instance.address)
        return ReplicationStatus(
            info.get("role", ""),
            follows,
            watches,
            known,
            needed=instance.address in needed,
            diverged=diverged,
        )

    found = await asyncio.gather(*(look(redis.at(address)) for address in names))
    return dict(zip(heads, found, strict=True))


def probe(redis: RedisSettings, credential: Credential | None) -> Probe:
    try:
        context = ssl.create_default_context(cafile=redis.ca_file)
    except ssl.SSLError:
        return Probe(Stage.AUTHORITY, "it holds no certificate")
    except OSError as error:
        return Probe(Stage.AUTHORITY, _cause(error))
    try:
        plain = socket.create_connection((redis.address, redis.port), _TIMEOUT_SECONDS)
    except ConnectionRefusedError:
        return Probe(Stage.REFUSED)
    except OSError as error:
        return Probe(Stage.NETWORK, _cause(error))
    try:
        with plain, context.wrap_socket(plain, server_hostname=redis.address) as secure:
            certificates = [secure.getpeercert() or {}, *context.get_ca_certs()]
    except ssl.SSLCertVerificationError as error:
        return Probe(Stage.CERTIFICATE, error.verify_message)
    except OSError as error:
        return Probe(Stage.HANDSHAKE, _cause(error))
    expires_at = min(ssl.cert_time_to_seconds(str(each["notAfter"])) for each in certificates)
    if credential is None:
        return Probe(Stage.GREETED, "", expires_at)
    try:
        asyncio.run(_ping(redis, credential))
    except RedisUnavailable as error:
        return Probe(Stage.LOGIN, str(error), expires_at)
    return Probe(Stage.ADMITTED, "", expires_at)


async def _ping(redis: RedisSettings, credential: Credential) -> None:
    async with RedisConnection.open(redis, credential) as connection:
        await connection.call("PING")


def _cause(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {_TIMEOUT_SECONDS:g} s"
    return error.strerror or str(error)
