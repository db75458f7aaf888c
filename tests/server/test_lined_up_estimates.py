"""The scheduler's estimate is for an array's next member, so a lined-up one is not given it."""

import asyncio
from contextlib import nullcontext
from datetime import UTC
from types import SimpleNamespace

import msgspec
import pytest

from tests.server.asking import asker
from tests.support.series import Site
from torsion.admin.user import why
from torsion.commands.maui.one_job import showstart
from torsion.model.errors import Failure
from torsion.protocol.client.requests import AskScheduler

MEMBER = SimpleNamespace(operands=["1[9]"])


@pytest.fixture
def ask():
    """Replies are encoded and decoded, as they are on their way to a command."""
    site = Site()
    site.begin()

    async def ask(body, expected):
        assert not isinstance(body, AskScheduler)
        reply = await asker(site)(body, expected)
        return msgspec.msgpack.decode(msgspec.msgpack.encode(reply), type=expected)

    return ask


def test_why_says_only_that_the_member_is_lined_up(ask, monkeypatch, capsys):
    def ask_at_once(body, expected):
        with pytest.raises(StopIteration) as finished:  # Nothing in it waits.
            ask(body, expected).send(None)
        return finished.value.value

    monkeypatch.delenv("PBS_DEFAULT", raising=False)
    monkeypatch.setattr(why, "Session", lambda **_: nullcontext(SimpleNamespace(ask=ask_at_once)))
    why.run(MEMBER)
    assert "lined up on a node" in capsys.readouterr().out


def test_showstart_says_only_that_the_member_is_lined_up(ask):
    with pytest.raises(Failure, match="lined up on a node"):
        asyncio.run(showstart(SimpleNamespace(ask=ask, zone=UTC), MEMBER))
