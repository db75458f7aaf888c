"""Issuing, listing and revoking tokens. `access` verifies them."""

import re

from torsion.model.cluster.account_names import same_name
from torsion.model.cluster.tokens import MAX_TOKENS, SITE_SESSION_SECONDS, Token, TokenKind
from torsion.model.errors import Code, Refused
from torsion.protocol.client import tokens
from torsion.protocol.client.tokens import TokenList
from torsion.server.core.access import Requestor, Role
from torsion.server.core.state import ServerState

_DAY = 86400
_LONGEST_LIFE = {TokenKind.LINK: 3600, TokenKind.SESSION: 30 * _DAY, TokenKind.PROGRAM: 3660 * _DAY}
_LONGEST_LABEL = 200


def issue(state: ServerState, requestor: Requestor, request: tokens.IssueToken) -> TokenList:
    if requestor.token:
        raise Refused(Code.UNAUTHORIZED, "a token cannot issue another; run `torsion token`")
    if request.holder not in ("", requestor.identity.user):
        raise Refused(Code.UNAUTHORIZED, f"{requestor} may not sign in another user")
    if len(request.label) > _LONGEST_LABEL:
        raise Refused(Code.BAD_VALUE, f"a token's label has at most {_LONGEST_LABEL} characters")
    return _add(state, requestor, request)


def redeem(state: ServerState, requestor: Requestor, request: tokens.RedeemLink) -> TokenList:
    if requestor.token is None or requestor.token.kind is not TokenKind.LINK:
        raise Refused(Code.BAD_TOKEN, "that is not a sign-in link; run `torsion web login`")
    state.drop(requestor.token)
    return _add(
        state, requestor, tokens.IssueToken(request.digest, TokenKind.SESSION, request.seconds)
    )


def _add(state: ServerState, requestor: Requestor, request: tokens.IssueToken) -> TokenList:
    kind, seconds = request.kind, request.seconds
    if not re.fullmatch("[0-9a-f]{64}", request.digest) or request.digest in state.tokens:
        raise Refused(Code.BAD_VALUE, "a token needs the SHA-256 digest of a new secret")
    longest = SITE_SESSION_SECONDS if request.holder else _LONGEST_LIFE[kind]
    if not (0 < seconds <= longest or (seconds == 0 and kind is TokenKind.PROGRAM)):
        detail = f"a {kind} token lasts up to {longest} seconds, not {seconds:g}"
        raise Refused(Code.BAD_VALUE, detail)
    _make_room(state, requestor, kind)
    expires_at = seconds and state.now + seconds
    token = Token(
        request.digest,
        kind,
        requestor.identity,
        requestor.host,
        state.now,
        expires_at,
        request.label,
        by_site=bool(request.holder),
    )
    state.put(token)
    state.log("Svr", "PBS_Server", f"{kind} token {token.id} issued to {requestor}")
    return TokenList([token])


def _make_room(state: ServerState, requestor: Requestor, kind: TokenKind) -> None:
    for token in [each for each in state.tokens.values() if each.expired(state.now)]:
        state.drop(token)
    same_kind = [each for each in _held_by(state, requestor.identity.user) if each.kind is kind]
    if len(same_kind) >= MAX_TOKENS:
        if kind is TokenKind.PROGRAM:
            detail = f"a user may have {MAX_TOKENS} tokens; revoke one with `torsion token revoke`"
            raise Refused(Code.UNAVAILABLE, detail)
        state.drop(same_kind[0])


def list_tokens(state: ServerState, requestor: Requestor, query: tokens.ListTokens) -> TokenList:
    user = query.user or requestor.identity.user
    if not same_name(user, requestor.identity.user):
        requestor.require(Role.MANAGER, "listing another user's tokens")
    return TokenList([each for each in _held_by(state, user) if not each.expired(state.now)])


def revoke(state: ServerState, requestor: Requestor, request: tokens.RevokeTokens) -> TokenList:
    if not (request.id or request.user or request.host):
        raise Refused(Code.BAD_VALUE, "name a token, a user or a host")
    if request.user and not same_name(request.user, requestor.identity.user):
        requestor.require(Role.MANAGER, "revoking another user's tokens")
    found = [
        token
        for token in state.tokens.values()
        if (requestor.role is Role.MANAGER or token.holder.user == requestor.identity.user)
        and request.id in ("", token.id)
        and (not request.user or same_name(request.user, token.holder.user))
        and (not request.host or state.hosts.means(request.host, token.host))
    ]
    if request.id and not found:
        detail = f"you have no token '{request.id[:64]}'; `torsion token list` shows their ids"
        raise Refused(Code.BAD_VALUE, detail)
    for token in found:
        state.drop(token)
        state.log("Svr", "PBS_Server", f"token {token.id} revoked at request of {requestor}")
    return TokenList(found)


def _held_by(state: ServerState, user: str) -> list[Token]:
    held = (token for token in state.tokens.values() if same_name(user, token.holder.user))
    return sorted(held, key=lambda token: token.created_at)
