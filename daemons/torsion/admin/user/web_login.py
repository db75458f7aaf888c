"""`torsion web`: prints the Job Manager's address, or a link that signs the user in to it."""

import sys

from torsion.admin.definitions.user import LOGIN_LINK_MINUTES
from torsion.admin.user.token import issue
from torsion.commands.framework.definition import Arguments
from torsion.model.cluster.tokens import TokenKind
from torsion.model.errors import Failure
from torsion.runtime.settings import Misconfigured, default_path, load_settings


def login(_: Arguments) -> int:
    address = _address()
    secret, token = issue(TokenKind.LINK, 60 * LOGIN_LINK_MINUTES)
    # A browser sends what follows # to no server, so it reaches no log and no Referer.
    print(f"{address}/#login={secret}")
    if sys.stdout.isatty():
        within = f"within {LOGIN_LINK_MINUTES} minutes"
        print(f"It signs in as {token.holder.user}, once, {within}.", file=sys.stderr)
    return 0


def url(_: Arguments) -> int:
    print(_address())
    return 0


def _address() -> str:
    try:
        web = load_settings(default_path()).web
    except Misconfigured as error:
        raise Failure(str(error)) from None
    if not web:
        raise Failure("this cluster has no Job Manager; the operator sets pbs_web in the inventory")
    return web.url
