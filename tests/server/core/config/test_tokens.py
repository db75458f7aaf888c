import pytest

from tests.support.server import ANA, BEN, ROOT, Server, job, ref
from torsion.model.cluster.tokens import MAX_TOKENS, TokenKind, digest_of, new_secret
from torsion.model.errors import Code
from torsion.model.job.spec import Identity
from torsion.protocol.client import requests
from torsion.protocol.client.replies import Done, Submitted
from torsion.protocol.client.tokens import IssueToken, RedeemLink, RevokeTokens
from torsion.protocol.store.tables import Table

WEB = Identity("torsion-web", 998, "torsion-web")
CHANGE = requests.Terminate()


def issue(server, who=ANA, host="head", **options):
    secret = new_secret()
    server.ok(IssueToken(digest_of(secret), **options), who, host)
    return secret


def test_a_request_with_a_token_is_its_holders():
    server = Server()
    bens = server.submit(who=BEN)
    secret = issue(server, host="n1")
    assert isinstance(server.ask(job(), WEB, token=secret), Submitted)
    assert (server.state.jobs[2].owner, server.state.jobs[2].submit_host) == (ANA, "n1")
    assert server.ask(requests.DeleteJob(ref(bens)), ROOT, token=secret).code is Code.UNAUTHORIZED


def test_a_managers_token_from_a_compute_node_is_no_managers():
    server = Server()
    server.qmgr("set server managers = ana@*")
    assert server.ask(CHANGE, WEB, token=issue(server, host="n1")).code is Code.UNAUTHORIZED
    assert server.ask(CHANGE, WEB, token=issue(server)) == Done()


def test_a_session_that_the_web_daemon_began_is_short_and_never_a_managers():
    server = Server()
    server.qmgr("set server managers = ana@*")
    bens, session = server.submit(who=BEN), {"kind": TokenKind.SESSION, "holder": "ana"}
    too_long = IssueToken(digest_of("long"), seconds=13 * 3600, **session)
    assert "lasts up to 43200 seconds" in server.refused(too_long).detail
    secret = issue(server, seconds=12 * 3600, **session)
    server.restart()
    assert "`torsion web login`" in server.ask(RevokeTokens(user="ben"), WEB, token=secret).detail
    assert isinstance(server.ask(requests.DeleteJob(ref(bens)), WEB, token=secret), Done)


def test_a_token_outlasts_a_restart_and_its_secret_is_not_stored():
    server = Server()
    secret = issue(server)
    server.restart()
    assert isinstance(server.ask(job(), WEB, token=secret), Submitted)
    assert not any(secret.encode() in row for table in Table for row in server.rows[table].values())


def test_an_unknown_or_expired_token_never_falls_back_on_the_caller():
    server = Server()
    secret = issue(server, seconds=60)
    server.wait(60)
    for token in (secret, "guess", digest_of(secret)):
        assert server.ask(CHANGE, ROOT, token=token).code is Code.BAD_TOKEN


def test_a_link_gives_one_session_and_nothing_else():
    server = Server()
    link, session = issue(server, kind=TokenKind.LINK, seconds=300), new_secret()
    redeem = RedeemLink(digest_of(session), 3600)
    assert server.ask(job(), WEB, token=link).code is Code.BAD_TOKEN
    first = server.ask(redeem, WEB, request_id="r", token=link)
    assert server.ask(redeem, WEB, request_id="r", token=link) == first
    again = RedeemLink(digest_of(new_secret()), 3600)
    assert server.ask(again, WEB, token=link).code is Code.BAD_TOKEN
    assert server.ask(again, WEB, token=session).code is Code.BAD_TOKEN
    assert isinstance(server.ask(job(), WEB, token=session), Submitted)


def test_a_token_cannot_outlive_its_revocation_by_issuing_another():
    server = Server()
    refusal = server.ask(IssueToken(digest_of("next")), WEB, token=issue(server))
    assert refusal.code is Code.UNAUTHORIZED


def test_only_its_holder_or_a_manager_revokes_a_token():
    server = Server()
    anas, bens, from_node = issue(server), issue(server, BEN), issue(server, BEN, "n1")
    assert server.refused(RevokeTokens(digest_of(anas)[:12]), BEN).code is Code.BAD_VALUE
    assert server.refused(RevokeTokens(user="ana"), BEN).code is Code.UNAUTHORIZED
    assert server.refused(RevokeTokens(), ROOT).code is Code.BAD_VALUE
    assert server.refused(IssueToken(digest_of(anas)), BEN).code is Code.BAD_VALUE
    server.ok(RevokeTokens(digest_of(anas)[:12]))
    server.ok(RevokeTokens(host="n1"), ROOT)
    assert list(server.state.tokens) == [digest_of(bens)]
    assert server.ask(job(), WEB, token=from_node).code is Code.BAD_TOKEN


@pytest.mark.parametrize("seconds", [0, -1, 4000, float("nan")])
def test_a_link_must_be_short_lived(seconds):
    request = IssueToken(digest_of("link"), TokenKind.LINK, seconds)
    assert "lasts up to 3600" in Server().refused(request).detail


def test_past_the_limit_sessions_give_way_and_programs_tokens_are_refused():
    server = Server()
    for _ in range(MAX_TOKENS):
        issue(server)
        issue(server, kind=TokenKind.SESSION, seconds=60)
    issue(server, kind=TokenKind.SESSION, seconds=60)
    assert str(MAX_TOKENS) in server.refused(IssueToken(digest_of("more"))).detail
    assert len(server.state.tokens) == 2 * MAX_TOKENS
