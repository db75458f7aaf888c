"""The requests that issue, list and revoke tokens, and their reply."""

from torsion.model.cluster.tokens import Token, TokenKind
from torsion.model.record import Message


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
