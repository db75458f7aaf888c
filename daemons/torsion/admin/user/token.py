"""`torsion token`: makes, lists and revokes the tokens that programs present to the REST API."""

import sys
from datetime import datetime

from torsion.admin.definitions.user import DEFAULT_TOKEN_DAYS
from torsion.commands.framework.definition import Arguments
from torsion.commands.framework.session import Session
from torsion.model.cluster.tokens import Token, TokenKind, digest_of, new_secret
from torsion.model.errors import Failure
from torsion.model.text import one_line
from torsion.protocol.client.tokens import IssueToken, ListTokens, RevokeTokens, TokenList

_DAY = 86400
_MOST_DAYS = 3660
_ROW = "{:14}{:9}{:18}{:18}{:15} {}"


def issue(kind: TokenKind, seconds: float, label: str = "") -> tuple[str, Token]:
    """Returns the new secret, and the server's record of it, which has only its digest."""
    secret = new_secret()
    return secret, _ask(IssueToken(digest_of(secret), kind, seconds, label))[0]


def _ask(body: IssueToken | ListTokens | RevokeTokens) -> list[Token]:
    with Session() as session:
        return session.ask(body, TokenList).tokens


def create(arguments: Arguments) -> int:
    days = arguments.read("--days", _days)
    seconds = (DEFAULT_TOKEN_DAYS if days is None else days) * _DAY
    secret, token = issue(TokenKind.PROGRAM, seconds, next(iter(arguments.operands), ""))
    print(secret)
    if sys.stdout.isatty():
        facts = f"It acts as {token.holder.user}, and expires: {_time(token.expires_at)}."
        print(f"{facts} To end it: torsion token revoke {token.id}", file=sys.stderr)
    return 0


def show(arguments: Arguments) -> int:
    tokens = _ask(ListTokens(arguments.value("--user") or ""))
    print(_ROW.format("ID", "KIND", "CREATED", "EXPIRES", "HOST", "LABEL"))
    for each in tokens:
        times = _time(each.created_at), _time(each.expires_at)
        print(one_line(_ROW.format(each.id, each.kind, *times, each.host, each.label)).rstrip())
    return 0


def revoke(arguments: Arguments) -> int:
    typed = next(iter(arguments.operands), "").strip()
    user, host = arguments.value("--user") or "", arguments.value("--host") or ""
    if not (typed or user or host):
        raise Failure("name a token, or give --user or --host; `torsion token list` shows ids", 2)
    for token in _ask(RevokeTokens(typed.lower(), user, host)):
        print(f"Revoked {token.id}, a {token.kind} token of {token.holder.user}.")
    return 0


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}" if at else "never"


def _days(text: str) -> int:
    if text.lower() == "never":
        return 0
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_DAYS):
        raise ValueError(f"{text!r} is not `never` or from 1 to {_MOST_DAYS}")
    return int(text)
