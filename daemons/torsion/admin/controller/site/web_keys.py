"""The web daemon's certificate, and the authority that browsers are asked to trust.

Browsers and Windows take no Ed25519 certificate, so these are of P-256, signed deterministically.
The authority can vouch for the heads' names only: trusting it risks no other site.
"""

import ipaddress
from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from torsion.admin.controller.site.description import Site

_VALID = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_PEM = serialization.Encoding.PEM
_BYTES_BELOW_THE_ORDER = 31


class WebKeys:
    def __init__(self, derive: Callable[[str], bytes], site: Site) -> None:
        """`derive` gives the cluster's secret bytes for a purpose."""
        names = [urlsplit(site.web.url).hostname or site.server.name]
        names += [name for head in site.servers for name in (*head.names, head.address)]
        self._names = list(dict.fromkeys(map(_general_name, names)))
        self._issuer = _subject(f"Torsion web authority of {site.server_name}"[:64])
        self._authority, self._key = (
            ec.derive_private_key(
                1 + int.from_bytes(derive(f"key of {purpose}")[:_BYTES_BELOW_THE_ORDER]),
                ec.SECP256R1(),
            )
            for purpose in ("web authority", "web")
        )
        self._derive = derive

    def key(self) -> str:
        form, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return self._key.private_bytes(_PEM, form, plain).decode().strip()

    def authority(self) -> str:
        permitted = [
            x509.IPAddress(ipaddress.ip_network(name.value))
            if isinstance(name, x509.IPAddress)
            else name
            for name in self._names
        ]
        return self._certificate(
            self._issuer,
            self._authority,
            (x509.BasicConstraints(ca=True, path_length=0), True),
            (x509.NameConstraints(permitted, None), True),
        )

    def certificate(self) -> str:
        return self._certificate(
            _subject("Torsion Job Manager"),
            self._key,
            (x509.BasicConstraints(ca=False, path_length=None), True),
            (x509.SubjectAlternativeName(self._names), False),
        )

    def _certificate(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        *extensions: tuple[x509.ExtensionType, bool],
    ) -> str:
        public, signs = key.public_key(), key is self._authority
        # Firefox refuses a second certificate with the issuer and serial number of an earlier one.
        serial = self._derive(f"serial of {subject.rfc4514_string()} for {self._names}")
        builder = x509.CertificateBuilder(
            self._issuer, subject, public, 1 + int.from_bytes(serial[:16]), *_VALID
        )
        uses = x509.KeyUsage(not signs, False, False, False, False, signs, False, False, False)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._authority.public_key())
        for extension, critical in (
            *extensions,
            (uses, True),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
            (x509.SubjectKeyIdentifier.from_public_key(public), False),
            (issuer, False),
        ):
            builder = builder.add_extension(extension, critical)
        signed = builder.sign(self._authority, hashes.SHA256(), ecdsa_deterministic=True)
        return signed.public_bytes(_PEM).decode().strip()


def _subject(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _general_name(name: str) -> x509.DNSName | x509.IPAddress:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.lower())
