"""The routes that sign in, sign out and say who the caller is."""

from fastapi import APIRouter, Response

from torsion.client.cluster import Caller, SignedIn
from torsion.client.forms import SignIn
from torsion.model.cluster.tokens import digest_of, new_secret
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe
from torsion.protocol.client.tokens import RedeemLink, RevokeTokens, TokenList
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_responses import moment
from torsion.web.auth import Context, UserClient, split_secret

SESSION_SECONDS = 7 * 86400
router = APIRouter(tags=["session"])


@router.get("/me")
def get_caller(server: UserClient) -> Caller:
    found = server.ask(Describe(), Description)
    return Caller(
        user=found.caller,
        role=found.role,
        home=server.home(),
        server=found.server,
        version=found.version,
        scheduler_running=found.scheduler_running,
        now=moment(found.now),
    )


@router.post("/session", status_code=201)
async def sign_in(form: SignIn, context: Context, response: Response) -> SignedIn:
    """Uses up a link from `torsion web login`, and sets the session's cookie."""
    secret, link = new_secret(), ServerClient(context.settings.socket, form.link)
    redeem = RedeemLink(digest_of(secret), SESSION_SECONDS)
    [token] = (await context.user_limits.ask_unverified(link, redeem, TokenList)).tokens
    cookie, key = split_secret(secret)
    _set_cookie(response, context, cookie, SESSION_SECONDS)
    return SignedIn(user=token.holder.user, key=key, expires_at=moment(token.expires_at))


@router.delete("/session", status_code=204)
def sign_out(server: UserClient, context: Context, response: Response) -> None:
    """Revokes the session or the token that this request carries."""
    server.ask(RevokeTokens(server.token().id), TokenList)
    _set_cookie(response, context, "", 0)


def _set_cookie(response: Response, context: Context, value: str, seconds: int) -> None:
    secure = bool(context.web.certificate)
    response.set_cookie(
        context.cookie, value, seconds, secure=secure, httponly=True, samesite="strict"
    )
