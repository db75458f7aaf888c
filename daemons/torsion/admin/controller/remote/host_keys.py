"""Checks a host's key as ssh does.

Paramiko's own reading of known_hosts has no patterns, authorities or revocations, and Fabric's
default accepts any key that it has not seen.
"""

import subprocess
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from torsion.admin.controller.remote.targets import Unreached

_CERTIFICATE = "-cert-v01@openssh.com"
_AUTHORITY, _REVOKED, _PLAIN = "@cert-authority", "@revoked", ""


class KnownHost:
    """A Paramiko policy. `new_keys` is the file for a first key, if ssh is set to accept those."""

    def __init__(self, name: str, port: int, files: Sequence[Path], new_keys: Path | None) -> None:
        self._name = name
        self._entry = name if port == 22 else f"[{name}]:{port}"
        self._new_keys = new_keys
        self._keys: dict[str, set[str]] = defaultdict(set)
        for path in filter(Path.is_file, files):
            argv = ["ssh-keygen", "-F", self._entry, "-f", str(path)]
            found = subprocess.run(argv, capture_output=True, text=True, errors="replace").stdout
            for words in map(str.split, found.splitlines()):
                if words and not words[0].startswith("#"):
                    marker = words.pop(0) if words[0].startswith("@") else _PLAIN
                    self._keys[marker].add(" ".join(words[1:3]))

    def in_order(self, algorithms: Sequence[str]) -> list[str]:
        """Puts the known algorithms first, so that the host shows a key that can be checked."""
        known = {key.partition(" ")[0] for key in self._keys[_PLAIN]}

        def is_unknown(algorithm: str) -> bool:
            if algorithm.endswith(_CERTIFICATE):
                return not self._keys[_AUTHORITY]
            return ("ssh-rsa" if algorithm.startswith("rsa-") else algorithm) not in known

        return sorted(algorithms, key=is_unknown)

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        shown = f"{key.get_name()} {key.get_base64()}"
        if shown in self._keys[_REVOKED]:
            raise Unreached("its host key is revoked in known_hosts", "give the host a new key")
        if shown in self._keys[_PLAIN] or (key.public_blob and self._certifies(key.public_blob)):
            return
        if self._keys[_PLAIN]:
            fix = f"if the host was reinstalled, run `ssh-keygen -R '{self._entry}'`, and log in"
            raise Unreached(f"its host key has changed, to {key.fingerprint}", fix)
        if self._new_keys is None:
            fix = "log in to it once with ssh, and compare the fingerprint"
            raise Unreached("its host key is not in known_hosts", fix)
        with suppress(OSError), self._new_keys.open("a") as file:  # ssh goes on too
            file.write(f"{self._entry} {shown}\n")

    def _certifies(self, blob: Any) -> bool:
        try:
            text = blob.key_type.encode() + b" " + b64encode(blob.key_blob)
            certificate = serialization.load_ssh_public_identity(text)
            if not isinstance(certificate, serialization.SSHCertificate):
                return False
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return False
        form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        signer = certificate.signature_key().public_bytes(*form).decode()
        return (
            signer in self._keys[_AUTHORITY] - self._keys[_REVOKED]
            and certificate.type is serialization.SSHCertificateType.HOST
            and not certificate.critical_options
            and self._name.lower().encode() in certificate.valid_principals
            and certificate.valid_after <= time.time() < certificate.valid_before
        )
