"""The requests that issue, list and revoke tokens, and their reply."""

from torsion.model.cluster.tokens import Token, TokenKind
from torsion.model.record import Message


class IssueToken(Message, frozen=True, tag="IssueToken"):
    """Returns TokenList, with the new one. A token cannot be used to get another."""

    digest: str
    kind: TokenKind = TokenKind.PROGRAM
    seconds: float = 0.0  # 0 for no end, which only a program's may have
    label: str = ""
    holder: str = ""  # from torsion_web, whose trqauthd then sends the request as this user


class RedeemLink(Message, frozen=True, tag="RedeemLink"):
    """Returns TokenList, with the session that replaces the link in the request."""

    digest: str
    seconds: float


class ListTokens(Message, frozen=True, tag="ListTokens"):
    """Returns TokenList: the caller's own, or for a manager those of `user`."""

    user: str = ""


class RevokeTokens(Message, frozen=True, tag="RevokeTokens"):
    """Returns TokenList, with those that match every field. Only a manager may revoke others'."""

    id: str = ""
    user: str = ""
    host: str = ""


class TokenList(Message, frozen=True, tag="TokenList"):
    tokens: list[Token] = []
