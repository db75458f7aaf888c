"""Who gets in, and what every request is held to."""

import os
import re
import shutil
import subprocess

import psutil
import pytest

from tests.support.cluster import LocalCluster, open_folder, until
from tests.support.web import Web, behind_tls, keys_for
from torsion.admin.controller.site.keys import Keys
from torsion.client import ApiError, Client
from torsion.web.middleware import MAX_BODY_BYTES


def sign_in(web):
    reply = web.send("POST", "session", {"link": web.link()}, headers={})
    assert reply.status == 201
    cookie = reply.headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie
    return {"Cookie": cookie.partition(";")[0], "X-Torsion-Key": reply.json["key"]}


def test_a_link_signs_in_once_and_is_no_token(web):
    link = web.link()
    assert web.send("GET", "me", headers={"Authorization": f"Bearer {link}"}).status == 401
    assert web.send("POST", "session", {"link": link}, headers={}).status == 201
    again = web.send("POST", "session", {"link": link}, headers={})
    assert again.status == 401
    assert "torsion web login" in again.json["message"]
    assert web.send("POST", "session", {"link": web.token}, headers={}).status == 401


def test_a_session_needs_its_cookie_and_its_key_and_ends_at_signing_out(web):
    session = sign_in(web)
    assert web.send("GET", "me", headers=session).json["role"] == "manager"
    for name, half in session.items():
        assert web.send("GET", "me", headers={name: half}).status == 401
        bearer = {"Authorization": f"Bearer {half.rpartition('=')[2]}"}
        assert web.send("GET", "me", headers=bearer).status == 401
    assert web.send("DELETE", "session", headers=session).status == 204
    assert web.send("GET", "me", headers=session).status == 401


@pytest.mark.parametrize("origin", ["https://elsewhere.example", "http://127.0.0.1:1", "null"])
def test_another_site_cannot_act(web, origin):
    headers = {"Authorization": f"Bearer {web.token}", "Origin": origin}
    reply = web.send("POST", "previews", {"command": "true"}, headers)
    assert (reply.status, reply.json["error"]) == (403, "cross_site")
    own = headers | {"Origin": web.url}
    assert web.send("POST", "previews", {"command": "true"}, own).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Authorization": "Bearer "},
        {"Authorization": "Bearer wrong"},
        {"Cookie": "torsion-PORT=", "X-Torsion-Key": " "},
        {"Cookie": "torsion-PORT=00", "X-Torsion-Key": "00"},
    ],
)
def test_no_route_falls_back_on_the_daemons_own_rights(web, headers):
    headers = {k: v.replace("PORT", web.url.rpartition(":")[2]) for k, v in headers.items()}
    forms = {
        "create_job": {},
        "create_jobs": {"jobs": [{}]},
        "modify_job": {},
        "move_job": {"queue": "batch"},
        "add_tasks": {"tasks": [{"command": "true"}]},
        "preview_task": {"command": "true"},
        "submit_script": {"script": "true"},
        "sign_in": {"link": "wrong"},
    }
    for path, methods in web.send("GET", "openapi.json").json["paths"].items():
        for method, operation in methods.items() if path != "/api/v1/sign-in" else ():
            form = forms.get(operation["operationId"])
            reply = web.send(method.upper(), re.sub(r"{\w+}", "1", path), form, headers)
            assert (reply.status, reply.json["error"]) == (401, "not_signed_in"), (method, path)
    assert web.send("GET", "/metrics", headers=headers).status == 401


def test_a_token_is_listed_and_revoked_and_never_written_down(web):
    secret, link = web.torsion("token", "create", "night\x1bly", "--days", "never"), web.link()
    assert Client(web.url, secret).me().user
    web.send("POST", "session", {"link": link}, headers={})
    [line] = [line for line in web.torsion("token", "list").splitlines() if r"night\x1bly" in line]
    assert "never" in line
    web.torsion("token", "revoke", line.split()[0])
    with pytest.raises(ApiError, match="revoked") as refusal:
        Client(web.url, secret).me()
    assert refusal.value.status == 401
    files = [path for path in web.cluster.dir.rglob("*") if path.is_file()]
    written = b"".join(path.read_bytes() for path in files)
    assert b"POST /api/v1/session 201" in written
    assert not any(each.encode() in written for each in (secret, link))


@pytest.mark.parametrize("declared", [True, False])
def test_a_body_past_the_limit_is_refused(web, declared):
    if declared:  # and not sent: the answer must not wait for it
        reply = web.send("POST", "scripts", headers={"Content-Length": str(1 << 40)})
    else:
        reply = web.send("POST", "scripts", body=iter([b" " * (MAX_BODY_BYTES + 1)]))
    assert (reply.status, reply.json["error"]) == (413, "too_large")


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ('{"command": ', "application/json", "not JSON"),
        ('{"command": "a"}', "text/plain", "Content-Type: application/json"),
        ('{"comand": "a"}', "application/json", "comand: there is no such field"),
        ('{"command": "a", "cores": true}', "application/json", "cores = True"),
        ('{"command": "a", "name": "\\ud800"}', "application/json", "name = "),
        ('{"command": "a", "sweep": {"start": 9, "end": 0}}', "application/json", "backwards"),
        ("[" * 100_000, "application/json", "body"),
    ],
    ids=range(7),
)
def test_a_bad_body_is_refused_with_its_cause(web, body, kind, cause):
    headers = {"Authorization": f"Bearer {web.token}", "Content-Type": kind}
    reply = web.send("POST", "previews", headers=headers, body=body)
    assert reply.status in (400, 422)
    assert cause in reply.json["message"]


def test_a_body_from_windows_may_start_with_a_byte_order_mark(web):
    headers = {"Authorization": f"Bearer {web.token}", "Content-Type": "application/json"}
    body = '{\r\n"command": "é"}\r\n'.encode("utf-8-sig")
    reply = web.send("POST", "previews", headers=headers, body=body)
    assert reply.json["subtasks"][0]["command"] == "é"


def test_only_the_pages_files_are_served_and_under_a_strict_policy(web):
    page = web.send("GET", "/", headers={})
    assert page.headers["Content-Type"].startswith("text/html")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert page.headers["Referrer-Policy"] == "no-referrer"
    assert web.send("GET", "me").headers["Cache-Control"] == "no-store"
    for path in ("/../app.py", "/%2e%2e/app.py", "/docs", "/%00"):
        assert web.send("GET", path).status == 404
    assert web.send("POST", "job").status == 404


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_it_is_not_root_even_in_a_directory_that_only_root_can_enter(redis_server, tmp_path):
    tmp_path.chmod(0o700)
    cluster = LocalCluster(tmp_path)
    try:
        cluster.up("--nodes", 1)
        web, daemon = Web(cluster), psutil.Process(cluster.pids()["torsion_web"])
        assert not any("pydantic" in each.path for each in daemon.memory_maps())
        assert [node.name for node in web.client.nodes()] == ["node1"]
        assert any("pydantic" in each.path for each in daemon.memory_maps())
        assert web.send("GET", "/").status == 200
        assert 0 not in (*daemon.uids(), *daemon.gids())
    finally:
        cluster.down()


def test_the_clusters_own_certificate_is_trusted_through_its_authority(web):
    keys = keys_for("https://head.example")
    assert keys.certificate() == keys_for("https://head.example").certificate()
    with (
        open_folder() as folder,
        behind_tls(web.cluster, folder, keys.certificate(), keys.key()) as (daemon, url),
    ):
        until(psutil.Process(daemon.pid).net_connections)
        (folder / "ca").write_text(keys.authority())
        assert Client(url, web.token, ca_file=str(folder / "ca")).me().server == "localhost"
        with pytest.raises(ApiError, match=r"web-ca\.crt"):
            Client(url, web.token).me()
        daemon.terminate()
        assert daemon.wait() == 0


def test_a_key_that_is_not_the_certificates_stops_it_with_the_cause(web):
    certificate, key = keys_for("https://head").certificate(), Keys("t" * 32).redis_key("::1")
    with open_folder() as folder, behind_tls(web.cluster, folder, certificate, key) as (daemon, _):
        assert "pbs_web_certificate" in daemon.stderr.read()
        assert daemon.wait() == 78


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_the_authority_vouches_for_no_other_name(tmp_path):
    ours, other = keys_for("https://head.example"), keys_for("https://bank.example")
    (tmp_path / "ca").write_text(ours.authority())

    def verification(keys):
        argv = ["openssl", "verify", "-x509_strict", "-CAfile", tmp_path / "ca"]
        return subprocess.run(argv, input=keys.certificate(), capture_output=True, text=True)

    assert verification(ours).returncode == 0
    assert "permitted subtree violation" in verification(other).stderr
