"""Reading and writing a backup, which is a tar archive that only its owner may read."""

import hashlib
import io
import tarfile
from pathlib import Path
from typing import IO

import msgspec

from torsion.model.errors import Failure
from torsion.runtime.files import open_replacement

FORMAT = 1
_HEAD = "head.tar.gz"  # store.rdb and accounting/
_MANIFEST, _LEDGER, _SECRET = "manifest.json", "ledger.json", "secret"


class Manifest(msgspec.Struct, frozen=True):
    format: int
    server_name: str
    version: str
    taken: str
    sha256: str  # of the head's part
    head: str = ""  # whose accounting files it has


class Backup(msgspec.Struct, frozen=True):
    manifest: Manifest
    ledger: bytes
    secret: bytes  # as a secret's file holds it, so perhaps encrypted

    def write(self, path: Path, head_part: Path) -> None:
        """The file appears whole or not at all."""
        if checksum(head_part) != self.manifest.sha256:
            raise Failure("the backup was damaged on its way from the head; run this again")
        manifest = msgspec.json.encode(self.manifest)
        parts = {_MANIFEST: manifest, _LEDGER: self.ledger, _SECRET: self.secret}
        with (
            open_replacement(path, mode=0o600, fsync=True) as file,
            head_part.open("rb") as head,
            tarfile.open(fileobj=file, mode="w") as archive,
        ):
            for name, content in parts.items():
                archive.addfile(_member(name, len(content)), io.BytesIO(content))
            archive.addfile(_member(_HEAD, head_part.stat().st_size), head)

    @staticmethod
    def read(path: Path, head_part: Path) -> "Backup":
        """Checks the backup, and extracts the head's archive into `head_part`."""
        try:
            with tarfile.open(path) as archive:
                manifest, ledger, secret = (
                    _opened(archive, name).read() for name in (_MANIFEST, _LEDGER, _SECRET)
                )
                head_part.write_bytes(_opened(archive, _HEAD).read())
            backup = Backup(msgspec.json.decode(manifest, type=Manifest), ledger, secret)
        except (FileNotFoundError, IsADirectoryError) as error:
            advice = "name a file that torsion.cluster.backup wrote"
            raise Failure(f"{path}: {error.strerror}; {advice}") from None
        except (tarfile.TarError, KeyError, msgspec.DecodeError):
            raise Failure(
                f"{path} is no backup of Torsion's, or is cut short; use another"
            ) from None
        if backup.manifest.format > FORMAT:
            version = backup.manifest.version
            raise Failure(f"{path} is from Torsion {version}; install that version here")
        if checksum(head_part) != backup.manifest.sha256:
            raise Failure(f"{path} is damaged, since its checksum is wrong; use another")
        return backup


def _member(name: str, size: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size, member.mode = size, 0o600
    return member


def _opened(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    if file := archive.extractfile(name):
        return file
    raise KeyError(name)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
