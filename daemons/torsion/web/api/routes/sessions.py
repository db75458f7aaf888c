"""The routes that sign in, sign out and say who the caller is."""

from fastapi import APIRouter, HTTPException, Request, Response

from torsion.client.cluster import Caller, SignedIn, SignInWays
from torsion.client.forms import SignIn
from torsion.model.cluster.tokens import SITE_SESSION_SECONDS, TokenKind, digest_of, new_secret
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe
from torsion.protocol.client.tokens import IssueToken, RedeemLink, RevokeTokens, TokenList
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_responses import moment
from torsion.web.auth import Context, UserClient, split_secret
from torsion.web.sign_in.site import SiteSignIn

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


@router.get("/sign-in")
async def get_sign_in_ways(request: Request, context: Context) -> SignInWays:
    """Says how this site lets a browser sign in. It needs no token."""
    site = context.site_sign_in
    return SignInWays(password=site.takes_passwords, proxy_user=site.proxy_user(request) or None)


@router.post("/session", status_code=201)
async def sign_in(form: SignIn, request: Request, context: Context, response: Response) -> SignedIn:
    """Begins a browser session, and sets its cookie. A link is used up."""
    if sum(map(bool, (form.link, form.user or form.password, form.proxy))) != 1:
        raise HTTPException(422, "give a link, or a user and a password, or proxy")
    secret, seconds = new_secret(), SESSION_SECONDS if form.link else SITE_SESSION_SECONDS
    body: RedeemLink | IssueToken = RedeemLink(digest_of(secret), seconds)
    if not form.link:
        user = await _site_user(form, request, context.site_sign_in)
        label = "by proxy" if form.proxy else "by password"
        body = IssueToken(digest_of(secret), TokenKind.SESSION, seconds, label, user)
    server = ServerClient(context.settings.socket, form.link)
    [token] = (await context.user_limits.ask_unverified(server, body, TokenList)).tokens
    cookie, key = split_secret(secret)
    _set_cookie(response, context, cookie, seconds)
    return SignedIn(user=token.holder.user, key=key, expires_at=moment(token.expires_at))


async def _site_user(form: SignIn, request: Request, site: SiteSignIn) -> str:
    if form.proxy:
        user = site.proxy_user(request)
    else:
        user = await site.password_user(request, form.user, form.password)
    if not user:  # With no holder, the session would be the daemon's own.
        raise HTTPException(401, "nothing that this site trusts names a user; use a link")
    return user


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
