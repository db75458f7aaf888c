"""Whose request it is: a program's by its bearer token, a browser's by a cookie and a key.

A session's secret is split in two. Scripts cannot read the cookie. Other sites cannot send the key,
and neither can another port of this host, to which browsers do send the cookie.
"""

import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBearer
from starlette.exceptions import HTTPException

from torsion.runtime.settings import Settings, WebSettings
from torsion.web.api.server_client import ServerClient
from torsion.web.limits.user_limits import UserLimits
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
    turns: UserLimits = field(default_factory=UserLimits)

    @property
    def cookie(self) -> str:
        """Browsers keep one jar for all ports of a host, which may have several clusters."""
        return f"{'__Host-' if self.web.certificate else ''}torsion-{self.web.port}"


def split(secret: str) -> tuple[str, str]:
    """The cookie and the key. Neither says anything of the secret."""
    key = secrets.token_bytes(len(secret))
    return _xor(secret.encode(), key).hex(), key.hex()


def _joined(cookie: str, key: str) -> str:
    try:
        return _xor(bytes.fromhex(cookie), bytes.fromhex(key)).decode("latin-1")
    except ValueError:
        return ""


def _xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other, strict=True))


async def _site(request: Request) -> WebContext:
    site: WebContext = request.app.state.site
    return site


ThisSite = Annotated[WebContext, Depends(_site)]


async def _visitor(
    request: Request,
    site: ThisSite,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
    key: Annotated[str | None, Depends(_KEY)],
) -> AsyncIterator[ServerClient]:
    cookie = request.cookies.get(site.cookie, "")
    secret = bearer.credentials if bearer else _joined(cookie, key or "")
    if not secret:
        raise HTTPException(401, f"you are not signed in; {_ADVICE}")
    async with site.turns.of(ServerClient(site.settings.socket, secret)) as asker:
        yield asker


Visitor = Annotated[ServerClient, Depends(_visitor, scope="function")]
