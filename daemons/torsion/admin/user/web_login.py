"""`torsion web login`: a link that signs its maker in to the Job Manager."""

import argparse
import sys

from torsion.admin.user.token import issue
from torsion.commands.framework.call import Failure
from torsion.protocol.client.tokens import TokenKind
from torsion.runtime.settings import Misconfigured, default_path, load_settings

_LINK_SECONDS = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", dest="action", required=True)
    for action, summary in (
        ("login", f"print a link that signs you in, once, within {_LINK_SECONDS // 60} minutes"),
        ("url", "print the address of the Job Manager and the REST API"),
    ):
        actions.add_parser(action, help=summary, description=summary)


def run(arguments: argparse.Namespace) -> int:
    try:
        web = load_settings(default_path()).web
    except Misconfigured as error:
        raise Failure(str(error)) from None
    if not web:
        raise Failure("this cluster has no Job Manager; the operator sets pbs_web in the inventory")
    if arguments.action == "url":
        print(web.url)
        return 0
    secret, token = issue(TokenKind.LINK, _LINK_SECONDS)
    # A browser sends what follows # to no server, so it reaches no log and no Referer.
    print(f"{web.url}/#login={secret}")
    if sys.stdout.isatty():
        within = f"within {_LINK_SECONDS // 60} minutes"
        print(f"It signs in as {token.holder.user}, once, {within}.", file=sys.stderr)
    return 0
