"""Signing in by password and by proxy, with a PAM service and accounts that only the tests have."""

import json
import re
import ssl
import subprocess
import sys
from contextlib import ExitStack
from http.client import HTTPSConnection
from ipaddress import ip_address
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect
from starlette.exceptions import HTTPException

from tests.support.browser import visit
from tests.support.cluster import open_folder, until
from tests.support.sshd import closed_port
from tests.support.web import keys_for
from tests.web.locators import button, field
from torsion.commands.framework.session import Session
from torsion.model.cluster.tokens import TokenKind, digest_of
from torsion.model.errors import Refused
from torsion.protocol.client.tokens import IssueToken, TokenList
from torsion.runtime.settings import Misconfigured, WebSettings
from torsion.web.sign_in import attempts
from torsion.web.sign_in.pam import Pam
from torsion.web.sign_in.site import SiteSignIn

PASSWORD, SECRET = "correct horse é", "s" * 32
CHECK = f"#!/bin/sh\n[ \"$(tr -d '\\0')\" = '{PASSWORD}' ]\n"
SERVICE = "auth required pam_exec.so quiet expose_authtok {check}\naccount required pam_permit.so\n"


@pytest.fixture(scope="module")
def site(cluster, users):
    """A second trqauthd and torsion_web for the cluster, which take passwords and a proxy."""
    with closed_port() as port:
        url = f"https://127.0.0.1:{port}"
    with open_folder() as directory, ExitStack() as stack:
        keys, settings = keys_for(url), (cluster.dir / "server/torsion.toml").read_text()
        settings = re.sub("(?m)^home = .*", f'home = "{directory}"', settings.partition("[web]")[0])
        settings = re.sub("(?m)^socket = .*", f'socket = "{directory}/socket"', settings)
        web = {"url": url, "port": port, "address": "127.0.0.1", "account": "nobody"}
        web |= {
            name: f"{directory}/{name}"
            for name in ("certificate", "key", "pam_service", "proxy_secret")
        }
        web["proxy_addresses"] = ["127.0.0.2"]
        for name, text in {
            "certificate": keys.certificate(),
            "key": keys.key(),
            "check": CHECK,
            "pam_service": SERVICE.format(check=directory / "check"),
            "proxy_secret": f"{SECRET}\r\n",
            "toml": settings
            + "[web]\n"
            + "".join(f"{k} = {json.dumps(v)}\n" for k, v in web.items()),
        }.items():
            (directory / name).write_text(text)
            (directory / name).chmod(0o755)
        for module in ("torsion.authd", "torsion.web"):
            daemon = subprocess.Popen(
                [sys.executable, "-m", module, "--config", directory / "toml"]
            )
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)
        until(psutil.Process(daemon.pid).net_connections)
        tls = ssl.create_default_context(cadata=keys.authority())

        def send(method, path, form=None, source="127.0.0.1", **headers):
            connection = HTTPSConnection("127.0.0.1", port, context=tls, source_address=(source, 0))
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(
                method,
                f"/api/v1/{path}",
                form and json.dumps(form),
                {"Content-Type": "application/json", **headers},
            )
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read()), reply.headers.get("Set-Cookie", "")

        yield SimpleNamespace(url=url, send=send, directory=directory)


def session_headers(answer):
    status, body, cookie = answer
    assert status == 201, body
    return {"Cookie": cookie.partition(";")[0], "X_Torsion_Key": body["key"]}


def test_neither_is_on_unless_the_site_asks(cluster, web):
    assert web.send("GET", "sign-in", headers={}).json == {"password": False, "proxy_user": None}
    forged = {"X-Remote-User": "someone", "X-Torsion-Proxy-Secret": ""}
    assert web.send("POST", "session", {"proxy": True}, forged).status == 401
    assert web.send("POST", "session", {"user": "someone", "password": "x"}, {}).status == 403
    request = IssueToken(digest_of("new"), TokenKind.SESSION, 60, holder="someone")
    with (
        Session(cluster.env["TORSION_SOCKET"]) as session,
        pytest.raises(Refused, match="may not sign in"),
    ):
        session.ask(request, TokenList)
    with pytest.raises(Misconfigured, match="needs TLS"):
        SiteSignIn(WebSettings("http://head", 80, pam_service="login"), None)


def test_a_password_signs_in_its_user_and_never_a_system_account(site, users):
    def sign_in(user, password=PASSWORD):
        return site.send("POST", "session", {"user": user, "password": password})

    me = site.send("GET", "me", **session_headers(sign_in(f" {users[0]} ")))[1]
    assert (me["user"], me["role"]) == (users[0], "user")
    for wrong in ("guess", "", f"{PASSWORD}\0more", "\ud800"):
        assert sign_in(users[0], wrong)[0] in (401, 422)
    assert sign_in("root")[:2] == sign_in("root", "guess")[:2]
    assert (sign_in("nobody")[0], sign_in("no-such-user")[0]) == (401, 403)
    assert not any(PASSWORD in path.read_text() for path in site.directory.glob("*_logs/*"))


def test_a_manager_who_signs_in_by_password_is_only_an_operator(cluster, site, users):
    cluster.qmgr(f"set server managers += {users[0]}@*")
    try:
        session = site.send("POST", "session", {"user": users[0], "password": PASSWORD})
        assert site.send("GET", "me", **session_headers(session))[1]["role"] == "operator"
    finally:
        cluster.qmgr(f"set server managers -= {users[0]}@*")


def test_only_the_proxy_with_its_secret_names_a_user(site, users):
    proxy = {"source": "127.0.0.2", "X_Torsion_Proxy_Secret": SECRET, "X_Remote_User": users[0]}
    for change in (
        {"source": "127.0.0.1"},
        {"X_Torsion_Proxy_Secret": "guess"},
        {"X_Remote_User": ""},
    ):
        assert site.send("POST", "session", {"proxy": True}, **proxy | change)[0] == 401
    for name in ("root", "daemon", "nobody"):
        system = proxy | {"X_Remote_User": name}
        assert site.send("POST", "session", {"proxy": True}, **system)[0] == 403
    assert site.send("GET", "me", **proxy)[0] == 401  # The header alone is no session.
    session = session_headers(site.send("POST", "session", {"proxy": True}, **proxy))
    assert site.send("GET", "me", **proxy, **session)[1]["user"] == users[0]
    assert site.send("GET", "me", **proxy | {"X_Remote_User": users[1]}, **session)[0] == 401


def test_wrong_passwords_are_limited_for_an_account_and_from_an_address():
    limits, here = attempts.Attempts(), ip_address("2001:db8::1")
    for second in range(50):
        limits.begin("ana", here, second)
        limits.succeeded("ana", here, second)
    for number in range(attempts.MOST_FOR_AN_ACCOUNT):
        limits.begin("ana", ip_address(f"192.0.2.{number}"), 100)
    with pytest.raises(HTTPException, match=r"for ana; try again in 15 min"):
        limits.begin("ana", here, 101)
    for number in range(attempts.MOST_FROM_AN_ADDRESS):
        limits.begin(f"user{number}", here + number, 200)
    with pytest.raises(HTTPException, match="from 2001:db8::/64"):
        limits.begin("ben", here, 201)
    limits.begin("ana", here, 200 + attempts.WINDOW_SECONDS)


@pytest.mark.slow
def test_after_too_many_guesses_even_the_right_password_waits(site, users):
    typed = ["guess"] * attempts.MOST_FOR_AN_ACCOUNT + [PASSWORD]
    answers = [site.send("POST", "session", {"user": users[1], "password": each}) for each in typed]
    assert [status for status, *_ in answers] == [401] * attempts.MOST_FOR_AN_ACCOUNT + [429]


@pytest.mark.slow
def test_only_the_web_daemon_may_ask_for_anothers_session(site, users):
    request = IssueToken(digest_of("new"), TokenKind.SESSION, 60, holder=users[0])
    with (
        Session(site.directory / "socket") as session,
        pytest.raises(Refused, match="may not sign in"),
    ):
        session.ask(request, TokenList)


@pytest.mark.slow
def test_pam_unix_refuses_an_empty_password_and_an_expired_account(users, tmp_path):
    (tmp_path / "unix").write_text(
        "auth required pam_unix.so nullok\naccount required pam_unix.so\n"
    )
    pam, user = Pam(str(tmp_path / "unix")), users[0]
    try:
        subprocess.run(["chpasswd"], input=f"{user}:{PASSWORD}".encode(), check=True)
        assert pam.authenticate(user, PASSWORD, "::1") == user
        for change in (["chage", "-E", "1"], ["usermod", "-e", "", "-p", ""]):
            subprocess.run([*change, user], check=True)
            with pytest.raises(PermissionError):
                pam.authenticate(user, PASSWORD, "::1")
    finally:
        subprocess.run(["usermod", "-e", "", "-p", "!", user], check=True)


@pytest.mark.slow
def test_the_page_takes_a_password(browser, site, users):
    with visit(browser, site, ignore_https_errors=True) as page:
        page.goto("/#/nodes")
        field(page, "User name").fill(users[0])
        for password, place, text in (
            ("guess", page.get_by_role("alert"), "password is wrong"),
            (PASSWORD, page.locator(".who"), users[0]),
        ):
            field(page, "Password").fill(password)
            button(page, "Sign in").click()
            expect(place).to_contain_text(text)
        assert page.url.endswith("#/nodes")
