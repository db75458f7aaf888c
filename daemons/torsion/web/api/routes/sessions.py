"""Signing in and out, and who the caller is."""

from fastapi import APIRouter, Response

from torsion.client.cluster import Caller, SignedIn
from torsion.client.forms import SignIn
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe
from torsion.protocol.client.tokens import (
    RedeemLink,
    RevokeTokens,
    TokenList,
    digest_of,
    new_secret,
)
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_responses import moment
from torsion.web.auth import ThisSite, Visitor, split

SESSION_SECONDS = 7 * 86400
router = APIRouter(tags=["session"])


@router.get("/me")
def get_caller(asker: Visitor) -> Caller:
    found = asker.ask(Describe(), Description)
    return Caller(
        user=found.caller,
        role=found.role,
        home=asker.home(),
        server=found.server,
        version=found.version,
        scheduler_running=found.scheduler_running,
        now=moment(found.now),
    )


@router.post("/session", status_code=201)
async def sign_in(form: SignIn, site: ThisSite, response: Response) -> SignedIn:
    """Uses up a link from `torsion web login`, and sets the session's cookie."""
    secret, link = new_secret(), ServerClient(site.settings.socket, form.link)
    redeem = RedeemLink(digest_of(secret), SESSION_SECONDS)
    [token] = (await site.turns.ask_as_stranger(link, redeem, TokenList)).tokens
    cookie, key = split(secret)
    _set_cookie(response, site, cookie, SESSION_SECONDS)
    return SignedIn(user=token.holder.user, key=key, expires_at=moment(token.expires_at))


@router.delete("/session", status_code=204)
def sign_out(asker: Visitor, site: ThisSite, response: Response) -> None:
    """Revokes the session or the token that this request carries."""
    asker.ask(RevokeTokens(asker.token().id), TokenList)
    _set_cookie(response, site, "", 0)


def _set_cookie(response: Response, site: ThisSite, value: str, seconds: int) -> None:
    secure = bool(site.web.certificate)
    response.set_cookie(
        site.cookie, value, seconds, secure=secure, httponly=True, samesite="strict"
    )
