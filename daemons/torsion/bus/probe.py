"""Tries to connect to Redis once, and finds at which stage that fails. The doctor uses this."""

import asyncio
import socket
import ssl
from collections.abc import Sequence
from enum import StrEnum

from msgspec.structs import replace

from torsion.bus.connection import RedisConnection, RedisUnavailable
from torsion.bus.failover import discovery, sentinels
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
    tilted: bool = False  # In TILT mode, a Sentinel distrusts its timers and starts no failover.


async def replication_statuses(
    redis: RedisSettings, credential: Credential, heads: Sequence[str]
) -> dict[str, ReplicationStatus]:
    names = dict(zip(redis.addresses, heads, strict=True))

    async def look(instance: RedisSettings) -> ReplicationStatus:
        info, view, own = await asyncio.gather(
            discovery.read_info(instance, credential),
            sentinels.read_view(instance, credential),
            discovery.read_info(
                replace(instance, port=redis.sentinel_port), credential, "sentinel"
            ),
        )
        followed = info["master_host"] if info.get("master_link_status") == "up" else ""
        watched, known = (view.primary, view.known) if view else ("", 0)
        follows, watches = (names.get(each, each) for each in (followed, watched))
        return ReplicationStatus(
            info.get("role", ""), follows, watches, known, own.get("sentinel_tilt") == "1"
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
