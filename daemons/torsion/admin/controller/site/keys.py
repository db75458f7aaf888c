"""Every password, key and certificate of a cluster, derived from its one secret.

So there is one thing to keep and to encrypt, and adding a host writes no new secret. Ed25519
signatures are deterministic, so a certificate comes out the same each time and need not be stored.
"""

import hashlib
import hmac
import ipaddress
import os
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from torsion.admin.controller.site.description import Site
from torsion.admin.controller.site.web_keys import WebKeys
from torsion.runtime.files import write_atomically

SHORTEST_SECRET = 32
# Certificates never expire, so neither a wrong clock nor their age can stop a cluster.
_VALID = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_FOREVER = 2**64 - 1
_PEM = serialization.Encoding.PEM
_KEY_USES = (
    "digital_signature content_commitment key_encipherment data_encipherment key_agreement"
    " key_cert_sign crl_sign encipher_only decipher_only"
)


def create_secret(path: Path) -> None:
    """Writes a new secret, unless the file exists or another process creates it meanwhile."""
    if path.exists():
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        print(secrets.token_hex(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)


def replace_secret(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.with_name(".gitignore").write_text("*\n")
    write_atomically(path, content, mode=0o600, fsync=True)


class Authority(msgspec.Struct, frozen=True):
    """The TLS and SSH certificate authorities that follow from a secret. Both are public."""

    tls: str
    ssh: str


class Trust(msgspec.Struct, frozen=True):
    """The credentials and keys that are revoked or still accepted, according to the ledger."""

    removals: dict[str, int] = {}  # by Redis user; a name that comes back gets a new password
    revoked_keys: tuple[str, ...] = ()
    barred_users: tuple[str, ...] = ()
    # While the secret changes, the old secret's authorities and passwords are accepted too.
    old_authorities: tuple[Authority, ...] = ()
    old_digests: dict[str, list[str]] = {}


class Keys:
    def __init__(self, secret: str, trust: Trust | None = None) -> None:
        self._secret = secret.strip().encode()
        self.trust = trust or Trust()

    def password(self, user: str) -> str:
        removals = self.trust.removals.get(user)
        return self._derive(f"redis user {user}" + (f" {removals}" if removals else "")).hex()

    def digest(self, user: str) -> str:
        """What Redis keeps in place of the password."""
        return hashlib.sha256(self.password(user).encode()).hexdigest()

    def digests(self, user: str) -> list[str]:
        return list(dict.fromkeys((*self.trust.old_digests.get(user, ()), self.digest(user))))

    def authority(self) -> Authority:
        return Authority(self.tls_authority(), self.ssh_authority())

    def authorities(self) -> list[Authority]:
        return [*self.trust.old_authorities, self.authority()]

    def web(self, site: Site) -> WebKeys:
        return WebKeys(self._derive, site)

    def tls_authority(self) -> str:
        return self._certificate(
            "Torsion cluster authority",
            self._key("tls authority"),
            "key_cert_sign",
            (x509.BasicConstraints(ca=True, path_length=0), True),
        )

    def redis_key(self, address: str) -> str:
        form, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return self._key(f"redis at {address}").private_bytes(_PEM, form, plain).decode().strip()

    def redis_certificate(self, address: str) -> str:
        name = x509.IPAddress(ipaddress.ip_address(address))
        return self._certificate(
            "Torsion Redis",
            self._key(f"redis at {address}"),
            "digital_signature",
            (x509.BasicConstraints(ca=False, path_length=None), True),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
            (x509.SubjectAlternativeName([name]), False),
        )

    def ssh_authority(self) -> str:
        return _openssh(self._key("ssh authority").public_key())

    def host_certificate(self, public_key: str, names: Sequence[str], current: str = "") -> str:
        """Keeps `current` if it is still right, since each new certificate has a random nonce."""
        key = serialization.load_ssh_public_key(public_key.encode())
        if not isinstance(key, Ed25519PublicKey):
            raise ValueError("the host key is not of type ed25519")
        principals = [name.lower().encode() for name in names]
        if self._certifies(current, key, principals):
            return current.strip()
        certificate = (
            serialization.SSHCertificateBuilder()
            .type(serialization.SSHCertificateType.HOST)
            .public_key(key)
            .key_id(principals[0])
            .valid_principals(principals)
            .valid_after(0)
            .valid_before(_FOREVER)
        )
        return certificate.sign(self._key("ssh authority")).public_bytes().decode()

    def _certifies(self, text: str, key: Ed25519PublicKey, principals: list[bytes]) -> bool:
        try:
            certificate = serialization.load_ssh_public_identity(text.encode())
            if not isinstance(certificate, serialization.SSHCertificate):
                return False
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return False
        return (
            certificate.signature_key() == self._key("ssh authority").public_key()
            and certificate.public_key() == key
            and certificate.valid_principals == principals
        )

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(), "sha256")

    def _key(self, purpose: str) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self._derive(f"key of {purpose}"))

    def _certificate(
        self,
        subject: str,
        key: Ed25519PrivateKey,
        use: str,
        *extensions: tuple[x509.ExtensionType, bool],
    ) -> str:
        authority, public = self._key("tls authority"), key.public_key()
        builder = x509.CertificateBuilder(
            issuer_name=_name("Torsion cluster authority"),
            subject_name=_name(subject),
            public_key=public,
            serial_number=int.from_bytes(public.public_bytes_raw()[:16]) + 1,
            not_valid_before=_VALID[0],
            not_valid_after=_VALID[1],
        )
        # Python 3.13 verifies strictly, and wants the key's uses and both identifiers.
        for extension, critical in (
            *extensions,
            (x509.KeyUsage(**{each: each == use for each in _KEY_USES.split()}), True),
            (x509.SubjectKeyIdentifier.from_public_key(public), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), False),
        ):
            builder = builder.add_extension(extension, critical)
        return builder.sign(authority, None).public_bytes(_PEM).decode().strip()


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _openssh(key: Ed25519PublicKey) -> str:
    form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return key.public_bytes(*form).decode()
