"""A change is never repeated for so long that the server could take it for a new one."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.support.server import ANA
from torsion.authd.forwarding import Forwarder
from torsion.bus.channels import client
from torsion.commands import relay
from torsion.commands.framework.call import NoAnswer
from torsion.protocol.client.requests import Terminate
from torsion.server.core.timers import RECEIPT_SECONDS

FOR_EVER = 1e9


class CutOffAfterOneSend:
    outage = ""

    def __init__(self, *arguments):
        pass

    async def send(self, request):
        self.outage = "cannot reach Redis"
        return True


def test_three_waits_in_doubt_end_before_the_receipt_does():
    assert 3 * relay.RETRY_SECONDS_ONCE_SENT < RECEIPT_SECONDS


def test_trqauthd_gives_up_whatever_the_commands_patience(monkeypatch):
    monkeypatch.setattr(relay, "RETRY_SECONDS_ONCE_SENT", 0)
    monkeypatch.setattr(client, "DaemonChannel", CutOffAfterOneSend)
    channel = client.RequestChannel(SimpleNamespace(host="login", server_hosts=["head"]), None)
    connection = SimpleNamespace(flush=lambda frame: asyncio.sleep(0))
    forwarder = Forwarder(channel, connection, ANA, FOR_EVER, False, False)
    with pytest.raises(NoAnswer, match="the outcome is unknown"):
        asyncio.run(forwarder.ask("1", Terminate()))


@pytest.mark.parametrize("maybe_done", [False, True])
def test_a_command_waits_long_for_trqauthd_only_if_nothing_was_sent(monkeypatch, maybe_done):
    monkeypatch.setattr(relay, "RETRY_SECONDS_ONCE_SENT", 0)
    assert relay.Retrying(FOR_EVER).pause(relay.AuthdUnavailable(), maybe_done) != maybe_done
