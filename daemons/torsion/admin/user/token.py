"""`torsion token`: what programs present to the REST API."""

import argparse
import sys
from datetime import datetime

from torsion.commands.framework.call import Failure
from torsion.commands.framework.session import Session
from torsion.model.text import one_line
from torsion.protocol.client.tokens import (
    IssueToken,
    ListTokens,
    RevokeTokens,
    Token,
    TokenKind,
    TokenList,
    digest_of,
    new_secret,
)

_DAY = 86400
_USUAL_DAYS = 90
_MOST_DAYS = 3660
_ROW = "{:14}{:9}{:18}{:18}{:15} {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=summary, description=summary)

    create = action("create", "print a new token, which has your rights and is shown only once")
    create.add_argument("label", nargs="?", default="", help="what it is for, to know it again")
    lasts = "how long it lasts, or `never` for no end (default: %(default)s)"
    create.add_argument("--days", type=_days, default=_USUAL_DAYS, metavar="N", help=lasts)
    create.set_defaults(action=_create)
    listing = action("list", "show your tokens and browser sessions")
    listing.add_argument("--user", default="", help="another user's (for managers)")
    listing.set_defaults(action=_list)
    revoke = action("revoke", "end a token or a browser session at once")
    revoke.add_argument("id", nargs="?", default="", help="as `torsion token list` shows it")
    revoke.add_argument("--user", default="", help="all of a user's (of others, for managers)")
    revoke.add_argument("--host", default="", help="all that were made on a host")
    revoke.set_defaults(action=_revoke)


def run(arguments: argparse.Namespace) -> int:
    arguments.action(arguments)
    return 0


def issue(kind: TokenKind, seconds: float, label: str = "") -> tuple[str, Token]:
    """The secret, and what the server keeps."""
    secret = new_secret()
    return secret, _ask(IssueToken(digest_of(secret), kind, seconds, label))[0]


def _ask(body: IssueToken | ListTokens | RevokeTokens) -> list[Token]:
    with Session() as session:
        return session.ask(body, TokenList).tokens


def _create(arguments: argparse.Namespace) -> None:
    secret, token = issue(TokenKind.PROGRAM, arguments.days * _DAY, arguments.label)
    print(secret)
    if sys.stdout.isatty():
        facts = f"It acts as {token.holder.user}, and expires: {_time(token.expires_at)}."
        print(f"{facts} To end it: torsion token revoke {token.id}", file=sys.stderr)


def _list(arguments: argparse.Namespace) -> None:
    tokens = _ask(ListTokens(arguments.user))
    print(_ROW.format("ID", "KIND", "CREATED", "EXPIRES", "HOST", "LABEL"))
    for each in tokens:
        times = _time(each.created_at), _time(each.expires_at)
        print(one_line(_ROW.format(each.id, each.kind, *times, each.host, each.label)).rstrip())


def _revoke(arguments: argparse.Namespace) -> None:
    typed = arguments.id.strip()
    if not (typed or arguments.user or arguments.host):
        raise Failure("name a token, or give --user or --host; `torsion token list` shows ids", 2)
    for token in _ask(RevokeTokens(typed.lower(), arguments.user, arguments.host)):
        print(f"Revoked {token.id}, a {token.kind} token of {token.holder.user}.")


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}" if at else "never"


def _days(text: str) -> int:
    if text.lower() == "never":
        return 0
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_DAYS):
        raise argparse.ArgumentTypeError(f"{text!r} is not `never` or from 1 to {_MOST_DAYS}")
    return int(text)
