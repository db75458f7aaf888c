"""Nothing new is sent to a daemon that has not announced that it can read it."""

from enum import Enum
from uuid import uuid4

import pytest

from tests.support import protocol
from tests.support.server import ROOT, Server
from torsion.model.job.run import EndKind
from torsion.protocol import capabilities
from torsion.protocol.capabilities import Capability, missing_capability
from torsion.protocol.client.node_queries import Diagnose
from torsion.protocol.client.requests import AskNode, ListNodes, Request
from torsion.protocol.mom import MomQuery, RequestHeartbeat, UnreadableOrder

NEEDED = Capability.UNREADABLE_ORDERS


def test_what_the_schema_test_lets_pass_is_what_needs_a_capability():
    def label(sent):
        return repr(sent.value) if isinstance(sent, Enum) else f"<{sent.__struct_config__.tag}>"

    required = {(label(sent), needed) for sent, needed in capabilities.REQUIRED.items()}
    assert {(name, needed) for (_, name), needed in protocol.GUARDED.items()} == required


@pytest.mark.parametrize(
    ("announced", "missing"),
    [((), NEEDED), (("from-the-future",), NEEDED), (("from-the-future", NEEDED.value), None)],
)
def test_a_new_message_needs_its_capability_and_an_old_one_needs_none(announced, missing):
    assert missing_capability(UnreadableOrder("why"), announced) is missing
    assert missing_capability(RequestHeartbeat(), announced) is None


def test_one_value_of_an_enum_can_need_a_capability(monkeypatch):
    monkeypatch.setitem(capabilities.REQUIRED, EndKind.LOST, NEEDED)
    assert missing_capability(EndKind.LOST, ()) is NEEDED
    assert missing_capability(EndKind.EXITED, ()) is None


def test_the_server_orders_a_node_only_while_it_announces_the_capability(monkeypatch):
    monkeypatch.setitem(capabilities.REQUIRED, MomQuery, NEEDED)
    server, question = Server(), AskNode("n1", Diagnose())

    def is_sent():
        server.tell("head", Request(uuid4().hex, "client", ROOT, question))
        return bool(server.take_orders(MomQuery))

    server.beat("n1", capabilities=(NEEDED.value,))
    assert is_sent()
    server.beat("n1", capabilities=())  # The node was rolled back.
    assert not is_sent()
    assert f"n1 has not announced the capability {NEEDED}" in server.replies[-1].result.detail


def test_pbsnodes_shows_what_each_node_has_announced():
    server = Server()
    server.beat("n1", capabilities=(NEEDED.value, "from-the-future"))
    server.beat("n2", capabilities=())
    shown = [row.status.get("capabilities") for row in server.query(ListNodes()).rows]
    assert shown == [f"{NEEDED} from-the-future", None]


@pytest.mark.parametrize("upgraded", [("n1",), ("n2",), ("n1", "n2")])
def test_open_mpi_uses_the_task_manager_only_if_every_node_has_it(upgraded):
    server = Server()
    for node in ("n1", "n2"):
        server.beat(node, capabilities=capabilities.OWN_CAPABILITIES if node in upgraded else ())
    server.submit("nodes=2:ppn=4")
    server.propose(1)
    launches = [order.launch for _, order in server.take_orders()]
    assert {launch.sisters_take_tasks for launch in launches} == {len(upgraded) == 2}
