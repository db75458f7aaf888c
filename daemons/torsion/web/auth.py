"""Authenticates a request: a program by its bearer token, and a browser by a cookie and a key.

A session's secret is split in two. Scripts cannot read the cookie. Other sites cannot send the key,
and neither can another port of this host, to which browsers do send the cookie.
"""

import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from torsion.runtime.settings import Settings, WebSettings
from torsion.web.api.server_client import ServerClient, account_of
from torsion.web.limits.user_limits import UserLimits
from torsion.web.sign_in.site import SiteSignIn
from torsion.web.stats.load_history import LoadHistory

_BEARER = HTTPBearer(
    scheme_name="token", description="From `torsion token create`.", auto_error=False
)
_KEY = APIKeyHeader(
    name="X-Torsion-Key",
    scheme_name="session",
    description="For the Job Manager: the key from `POST /session`, along with its cookie.",
    auto_error=False,
)
_ADVICE = (
    "open a link from `torsion web login`, or send `Authorization: Bearer TOKEN` "
    "with a token from `torsion token create`"
)


@dataclass(frozen=True)
class WebContext:
    settings: Settings
    web: WebSettings
    history: LoadHistory
    site_sign_in: SiteSignIn
    user_limits: UserLimits = field(default_factory=UserLimits)

    @property
    def cookie(self) -> str:
        """The cookie's name has the port, since browsers share cookies among a host's ports."""
        return f"{'__Host-' if self.web.certificate else ''}torsion-{self.web.port}"


def split_secret(secret: str) -> tuple[str, str]:
    """Returns the cookie and the key. Neither reveals anything of the secret by itself."""
    key = secrets.token_bytes(len(secret))
    return _xor(secret.encode(), key).hex(), key.hex()


def _join_secret(cookie: str, key: str) -> str:
    try:
        return _xor(bytes.fromhex(cookie), bytes.fromhex(key)).decode("latin-1")
    except ValueError:
        return ""


def _xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other, strict=True))


async def _context(request: Request) -> WebContext:
    context: WebContext = request.app.state.context
    return context


Context = Annotated[WebContext, Depends(_context)]


async def _authenticate(
    request: Request,
    context: Context,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
    key: Annotated[str | None, Depends(_KEY)],
) -> AsyncIterator[ServerClient]:
    cookie = request.cookies.get(context.cookie, "")
    secret = bearer.credentials if bearer else _join_secret(cookie, key or "")
    if not secret:
        raise HTTPException(401, f"you are not signed in; {_ADVICE}")
    async with context.user_limits.admit(ServerClient(context.settings.socket, secret)) as server:
        named = "" if bearer else context.site_sign_in.proxy_user(request)
        if named and not await run_in_threadpool(_is_same_account, named, server.user):
            raise HTTPException(401, f"the site's proxy now names {named[:64]}; sign in again")
        yield server


def _is_same_account(named: str, user: str) -> bool:
    """A session must not pass to the next person who uses the browser."""
    return named == user or bool((account := account_of(named)) and account.pw_name == user)


# A route with this parameter needs a signed-in user, and asks the server with that user's rights.
UserClient = Annotated[ServerClient, Depends(_authenticate, scope="function")]
