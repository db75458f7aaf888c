"""A relay that Postfix could not use is found at install time, and not by lost mail."""

import socketserver
import threading

import pytest

from ansible_collections.torsion.cluster.plugins.modules.mail_relay_check import fault_of


class PlainRelay(socketserver.StreamRequestHandler):
    """It offers no TLS, and refuses every login."""

    def handle(self):
        replies = {b"EHLO": b"250-relay\r\n250 AUTH PLAIN", b"AUTH": b"535 no", b"QUIT": b"221 bye"}
        self.wfile.write(b"220 relay\r\n")
        for line in self.rfile:
            self.wfile.write(replies[line[:4].upper()] + b"\r\n")


@pytest.fixture
def relay():
    with socketserver.TCPServer(("127.0.0.1", 0), PlainRelay) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        host, port = server.server_address
        plain = {"tls": False, "implicit_tls": False, "ca": "", "user": ""}
        yield {"host": host, "port": port, "own_name": "head", **plain}


def test_a_relay_without_tls_serves_if_the_inventory_says_so(relay):
    assert not fault_of(relay, "")


def test_no_password_goes_to_a_relay_without_tls(relay):
    assert "set pbs_mail_relay_tls: false" in fault_of(relay | {"tls": True, "user": "me"}, "word")


def test_a_refused_login_names_its_variables(relay):
    assert "check pbs_mail_relay_user" in fault_of(relay | {"user": "me"}, "word")


def test_a_password_that_only_postfix_can_send_stops_no_install(relay):
    assert not fault_of(relay | {"user": "me"}, "größe")
