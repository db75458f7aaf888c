"""Tokens, which let the web daemon act for a user with exactly that user's rights.

Whoever asks for one makes up its secret and sends only the digest, so no secret is ever stored.
"""

import secrets
from enum import StrEnum
from hashlib import sha256

from torsion.model.job.spec import Identity
from torsion.model.record import Record

MAX_TOKENS = 100  # of each kind, for one user
SITE_SESSION_SECONDS = 12 * 3600  # Signing in again is easy, and the site may close the account.
_ID_LENGTH = 12


class TokenKind(StrEnum):
    LINK = "link"  # good for one RedeemLink and nothing else
    SESSION = "session"  # a browser's
    PROGRAM = "program"


class Token(Record, frozen=True):
    digest: str
    kind: TokenKind
    holder: Identity
    host: str  # where it was asked for, which decides the holder's role and where output goes
    created_at: float
    expires_at: float = 0.0  # 0 for never
    label: str = ""
    by_site: bool = False  # Only torsion_web has vouched for the holder, by password or proxy.

    @property
    def key(self) -> str:
        return self.digest

    @property
    def id(self) -> str:
        return self.digest[:_ID_LENGTH]

    def expired(self, now: float) -> bool:
        return 0 < self.expires_at <= now


def new_secret() -> str:
    return f"torsion_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()
