"""Tokens, which let the web daemon act for a user with exactly that user's rights.

Whoever asks for one makes up its secret and sends only the digest, so no secret is ever stored.
"""

import secrets
from collections import OrderedDict
from enum import StrEnum
from hashlib import sha256

from torsion.model.job.spec import Identity
from torsion.model.record import Message, Record

MAX_TOKENS = 100  # of each kind, for one user
_ID_LENGTH = 12
_HOLDERS_REMEMBERED = 10_000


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

    @property
    def key(self) -> str:
        return self.digest

    @property
    def id(self) -> str:
        return self.digest[:_ID_LENGTH]

    def expired(self, now: float) -> bool:
        return 0 < self.expires_at <= now


class IssueToken(Message, frozen=True, tag="IssueToken"):
    """TokenList, with the new one. A token cannot be used to get another."""

    digest: str
    kind: TokenKind = TokenKind.PROGRAM
    seconds: float = 0.0  # 0 for no end, which only a program's may have
    label: str = ""


class RedeemLink(Message, frozen=True, tag="RedeemLink"):
    """TokenList, with the session that takes the place of the link that the request carries."""

    digest: str
    seconds: float


class ListTokens(Message, frozen=True, tag="ListTokens"):
    """TokenList: the caller's own, or for a manager those of `user`."""

    user: str = ""


class RevokeTokens(Message, frozen=True, tag="RevokeTokens"):
    """TokenList, with those that match all that is given. Only a manager reaches others'."""

    id: str = ""
    user: str = ""
    host: str = ""


class TokenList(Message, frozen=True, tag="TokenList"):
    tokens: list[Token] = []


def new_secret() -> str:
    return f"torsion_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


class Holders:
    """Whose the tokens last seen are, to share out a daemon. Only the server gives rights."""

    def __init__(self) -> None:
        self._users: OrderedDict[str, str] = OrderedDict()

    def of(self, secret: str) -> str:
        """Empty for a stranger."""
        if user := self._users.get(digest := digest_of(secret), ""):
            self._users.move_to_end(digest)
        return user

    def note(self, secret: str, user: str) -> None:
        self._users[digest_of(secret)] = user
        if len(self._users) > _HOLDERS_REMEMBERED:
            self._users.popitem(last=False)

    def forget(self, secret: str) -> None:
        """Or whoever has a revoked token could go on using up its holder's share."""
        self._users.pop(digest_of(secret), None)
