"""No client of the web daemon can use up what the others need."""

import asyncio
import socket
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from starlette.exceptions import HTTPException

from tests.support.cluster import until
from tests.support.web import Web
from torsion.commands.framework.call import NoAnswer
from torsion.commands.framework.session import Session
from torsion.model.errors import Code, Refused
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe
from torsion.web.api.server_client import ServerClient
from torsion.web.limits.connections import MAX_CONNECTIONS, OpenConnection, OpenConnections
from torsion.web.limits.user_limits import AT_ONCE, MOST_UNDER_WAY, UserLimits


def is_cut(connection):
    with suppress(BlockingIOError):
        return connection.recv(1, socket.MSG_DONTWAIT) == b""


def test_past_the_cap_silent_connections_make_room(web):
    host, port = web.url.removeprefix("http://").split(":")
    web.client.me()
    with ExitStack() as stack:
        other = HTTPConnection(host, port, source_address=("127.0.0.2", 0))
        other.connect()
        stack.callback(other.close)
        silent = [
            stack.enter_context(socket.create_connection((host, port)))
            for _ in range(MAX_CONNECTIONS + 20)
        ]
        assert web.client.me()
        until(lambda: all(map(is_cut, silent[:22])))
        assert not any(map(is_cut, silent[22:]))
        other.request("GET", "/")
        assert other.getresponse().status == 200


def test_a_connection_that_awaits_its_answer_is_never_cut():
    visits, cut = OpenConnections(), []
    for number in range(MAX_CONNECTIONS + 1):
        connection = SimpleNamespace(fileno=lambda: 3, shutdown=lambda _, n=number: cut.append(n))
        visits.add(OpenConnection(connection, "a", lambda n=number: n < MAX_CONNECTIONS))
    assert cut == [MAX_CONNECTIONS]


@dataclass(frozen=True)
class Holder(ServerClient):
    """A user whose token is their name and a digit."""

    def ask(self, body, expected):
        assert threading.current_thread() is not threading.main_thread()
        return SimpleNamespace(caller=self.secret[:-1])


def test_a_flood_waits_or_is_refused_and_another_user_goes_first():
    async def story():
        limits, served, go_on = UserLimits(), [], asyncio.Event()

        async def request(secret):
            async with limits.admit(Holder("", secret)) as requestor:
                served.append(requestor.user)
                await go_on.wait()

        for secret in ("ana0", "ana1", "ben0"):
            async with limits.admit(Holder("", secret)):
                pass
        waiting = [asyncio.create_task(request(f"ana{n % 2}")) for n in range(MOST_UNDER_WAY)]
        waiting.append(asyncio.create_task(request("ben0")))
        await asyncio.sleep(0)
        assert served == ["ana"] * AT_ONCE + ["ben"]
        with pytest.raises(HTTPException, match="429: 128 requests of ana are under way"):
            await request("ana0")
        go_on.set()
        await asyncio.gather(*waiting, request("ben0"))
        await request("ana0")
        assert served.count("ana") == MOST_UNDER_WAY + 1

    asyncio.run(story())


def test_each_tokens_user_has_a_rate_of_their_own_which_a_revoked_token_cannot_spend(
    cluster, users
):
    ann, bob = (Web(cluster, user) for user in users)
    revoked = ann.torsion("token", "create", "stolen")
    settings = cluster.dir / "server/torque.cfg"

    def refusal(token):
        try:
            with Session(cluster.env["TORSION_SOCKET"], patience=0) as daemon:
                daemon.ask(Describe(), Description, token)
        except (NoAnswer, Refused) as error:
            return error

    def flood(token):
        until(lambda: any("limit of 1 requests" in str(refusal(token)) for _ in range(12)))

    assert not any(map(refusal, (ann.token, bob.token, revoked)))
    (line,) = (each for each in ann.torsion("token", "list").splitlines() if "stolen" in each)
    ann.torsion("token", "revoke", line.split()[0])
    assert refusal(revoked).code is Code.BAD_TOKEN
    settings.write_text("MAXREQUESTRATE 1\n")
    try:
        flood(revoked)
        assert not any(refusal(ann.token) for _ in range(5))
        flood(ann.token)
        assert not any(refusal(bob.token) for _ in range(5))
    finally:
        settings.unlink()
        until(lambda: not refusal(""))
