"""Lets torsion_web begin a browser session for a user whom PAM or the site's proxy has named.

This is the only request in which one account speaks for another, and only if the site asks for it.
"""

from torsion.authd.accounts import Accounts
from torsion.model.cluster.tokens import TokenKind
from torsion.model.errors import Code, Refused
from torsion.model.job.spec import Identity
from torsion.protocol.client.tokens import IssueToken
from torsion.runtime.settings import Settings
from torsion.runtime.system_accounts import is_system_account


async def holder_of(
    request: IssueToken, caller: Identity, settings: Settings, accounts: Accounts
) -> Identity:
    """Returns the identity under which the request goes to the server. Raises Refused."""
    web, on_a_head = settings.web, settings.host in settings.server_hosts
    trusted = web and web.signs_in and on_a_head and caller.user == web.account
    if not trusted or request.kind is not TokenKind.SESSION:
        raise Refused(Code.UNAUTHORIZED, f"{caller.user} may not sign in another user")
    holder = await accounts.find(request.holder)
    if holder is None:
        raise Refused(Code.BAD_USER, f"{request.holder[:64]} has no account on {settings.host}")
    # A job under a daemon's account could read that daemon's credential.
    if is_system_account(holder.uid) or holder.user in settings.superusers:
        detail = f"{holder.user} is a system account, which signs in only with `torsion web login`"
        raise Refused(Code.BAD_USER, detail)
    return holder
