"""One look at Redis, which tells apart the ways in which it can be out of reach."""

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

_PATIENCE_SECONDS = 4.0


class Stage(StrEnum):
    """Where the attempt stopped."""

    AUTHORITY = "authority"  # this host's copy of it cannot be read
    REFUSED = "refused"
    NETWORK = "network"
    HANDSHAKE = "handshake"
    CERTIFICATE = "certificate"
    LOGIN = "login"
    GREETED = "greeted"  # all is well, as far as one can tell without a credential
    ADMITTED = "admitted"


NO_CONTACT = (Stage.REFUSED, Stage.NETWORK, Stage.HANDSHAKE)


class Probe(Record, frozen=True):
    stage: Stage
    error: str = ""
    expires_at: float = 0.0  # the earlier of Redis's certificate and the authority's


class ReplicationStatus(Record, frozen=True):
    """One of three heads. What does not answer is empty."""

    role: str = ""
    follows: str = ""  # the head from which its Redis takes writes
    watches: str = ""  # the head that its Sentinel takes for the primary
    known: int = 0  # as in a Belief
    tilted: bool = False  # its Sentinel distrusts its own timers, and judges nobody


async def standings(
    redis: RedisSettings, credential: Credential, heads: Sequence[str]
) -> dict[str, ReplicationStatus]:
    names = dict(zip(redis.addresses, heads, strict=True))

    async def look(instance: RedisSettings) -> ReplicationStatus:
        facts, belief, own = await asyncio.gather(
            discovery.facts_of(instance, credential),
            sentinels.belief_of(instance, credential),
            discovery.facts_of(replace(instance, port=redis.sentinel_port), credential, "sentinel"),
        )
        followed = facts["master_host"] if facts.get("master_link_status") == "up" else ""
        watched, known = (belief.primary, belief.known) if belief else ("", 0)
        follows, watches = (names.get(each, each) for each in (followed, watched))
        return ReplicationStatus(
            facts.get("role", ""), follows, watches, known, own.get("sentinel_tilt") == "1"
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
        plain = socket.create_connection((redis.address, redis.port), _PATIENCE_SECONDS)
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
    async with RedisConnection.open(redis, credential) as link:
        await link.call("PING")


def _cause(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {_PATIENCE_SECONDS:g} s"
    return error.strerror or str(error)
