"""The marks by which heads and nodes remember the highest commit that they have seen.

A mark names a commit that was acknowledged, so a store that lacks it has gone back in time. The
server signs each mark, since a node could otherwise make it hold every job. To a node, a mark is
only bytes that sort in the order of the commits.
"""

import hashlib
import hmac
import os
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from torsion.bus.store.position import Position
from torsion.runtime.settings import Credential

FILE_NAME = "last_commit"
_NEW_STORE_MILLISECONDS = 3_600_000
_KEY_ID_BYTES = 4
_SIGNATURE_BYTES = 12
_FIELDS = struct.Struct(">5Q")
_RESTORED = slice(_KEY_ID_BYTES, _KEY_ID_BYTES + 8)
_MARK_BYTES = _KEY_ID_BYTES + _FIELDS.size + _SIGNATURE_BYTES


class Mark(NamedTuple):
    restored: int  # This comes first, since a restore takes the commits' numbers back.
    commit: int
    epoch: int
    nonce: int
    next_job: int = 0  # about where the job numbers stood

    @staticmethod
    def of(position: Position, commit: int) -> "Mark":
        epoch = position.epoch_of(commit)
        assert epoch
        return Mark(position.restored, commit, epoch.number, epoch.nonce)

    def is_missing_from(self, position: Position) -> bool:
        """A commit from before the last restore does not count, since that allowed for it."""
        if position.unnumbered:  # Only a store that was once unnumbered can go back to that.
            return bool(self.restored) and self.epoch > position.epoch
        if self.restored < position.restored:
            return False
        if self.commit > position.commit:
            return True
        epoch = position.epoch_of(self.commit)
        return epoch is not None and epoch[:2] != (self.epoch, self.nonce)


def same_restore(first: bytes, second: bytes) -> bool:
    """Whether no restore came between two signed marks."""
    return first[_RESTORED] == second[_RESTORED]


class MarkSigner:
    def __init__(self, credential: Credential) -> None:
        self._key = hashlib.sha256(f"commit marks {credential.password}".encode()).digest()
        self._key_id = hashlib.sha256(self._key).digest()[:_KEY_ID_BYTES]

    def sign(self, mark: Mark) -> bytes:
        fields = _FIELDS.pack(*mark)
        signature = hashlib.blake2b(fields, key=self._key, digest_size=_SIGNATURE_BYTES).digest()
        return self._key_id + fields + signature

    def verify(self, signed: bytes) -> Mark | None:
        if len(signed) != _MARK_BYTES:
            return None
        mark = Mark(*_FIELDS.unpack_from(signed, _KEY_ID_BYTES))
        return mark if hmac.compare_digest(self.sign(mark), signed) else None


class MarkFile:
    """Keeps the highest mark. There is no fsync, since a lost mark only means one witness fewer."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / FILE_NAME
        self._file: int | None = None
        self.highest = b""
        with suppress(OSError):
            self.highest = self._path.read_bytes()[:_MARK_BYTES]

    def note(self, signed: bytes) -> None:
        """A mark that was signed with another key is from before the secrets changed."""
        same_key = signed[:_KEY_ID_BYTES] == self.highest[:_KEY_ID_BYTES]
        if not signed or (same_key and signed <= self.highest):
            return
        self.highest = signed
        with suppress(OSError):
            if self._file is None:
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.pwrite(self._file, signed, 0)


class Witnesses:
    """What a server knows of the commits that its own head and the nodes have seen."""

    def __init__(self, host: str, credential: Credential, directory: Path) -> None:
        self.next_job = 0  # the highest job number that this server or any mark has told of
        self._host = host
        self._signer = MarkSigner(credential)
        self._own = MarkFile(directory)
        self._reported: dict[str, Mark] = {}  # by host, the marks that the store has lacked

    @property
    def last_epoch(self) -> int:
        return max((mark.epoch for mark in self._reported.values()), default=0)

    def remember(self, mark: Mark) -> bytes:
        self._own.note(signed := self._signer.sign(mark._replace(next_job=self.next_job)))
        return signed

    def note(self, host: str, signed: bytes, position: Position) -> bool:
        """Returns whether the host has seen a commit that the store lacks."""
        mark = self._signer.verify(signed)
        if not mark:
            return False
        self.note_next_job(mark.next_job)
        # A node that was off while the cluster was installed anew knows only of an earlier store.
        oldest = position.epochs[0].number if position.epochs else 0
        if mark.epoch < oldest < time.time() * 1000 - _NEW_STORE_MILLISECONDS:
            return False
        if missing := mark.is_missing_from(position):
            self._reported[host] = mark
        return missing

    def note_next_job(self, number: int) -> None:
        self.next_job = max(self.next_job, number)

    def loss(self, position: Position) -> str:
        """Says which commit the store lacks, if it is known to lack one."""
        self.note(self._host, self._own.highest, position)
        missing = [(m, host) for host, m in self._reported.items() if m.is_missing_from(position)]
        if not missing:
            return ""
        mark, host = max(missing)
        return f"the store has gone back in time: it lacks commit {mark.commit}, which {host} saw"
