"""What OpenPBS prints loads, and means here what it meant there."""

import pytest

from tests.support import openpbs
from tests.support.server import Server, job
from torsion.formats.torque.listings import qmgr
from torsion.protocol.client.requests import QmgrObject


@pytest.fixture
def loaded():
    """Line by line, as `qmgr < dump` does it."""
    server = Server("", "")
    for line in (openpbs.SERVER + openpbs.NODES).splitlines():
        server.qmgr(line)
    for name in server.state.nodes:
        server.beat(name)
    yield server
    server.check()


def test_nodes_have_the_slots_memory_and_resources_that_were_printed(loaded):
    numbers = [
        loaded.submit("select=2:ncpus=8:mem=30gb:fast=True"),
        loaded.submit("select=1:ngpus=2", queue="gpu"),
    ]
    loaded.schedule()
    assert [loaded.state.runs_of(n)[0].parts[0].node for n in numbers] == ["pine1", "pine2"]
    assert "the values of Qlist are: debug, work" in loaded.refused(job("qlist=x")).detail


def test_what_is_printed_of_a_node_loads_again(loaded):
    node = loaded.state.nodes["pine1"]
    loaded.qmgr("delete node pine1")
    loaded.qmgr(qmgr.definition(QmgrObject.NODE, "pine1", qmgr.node_settings(node)))
    again = loaded.state.nodes["pine1"]
    assert (again.np, again.resources, again.stock) == (16, node.resources, node.stock)


def test_max_array_size_binds_in_a_queue_and_on_the_server(loaded):
    assert "limit is 50 in queue workq" in loaded.refused(job(array="1-51")).detail
    assert "limit is 10000" in loaded.refused(job("ngpus=1", "0-10000", "gpu")).detail


@pytest.mark.parametrize(("seconds", "kept", "lost"), [(100, 100, 140), (0, 2000, None)])
def test_node_fail_requeue_says_how_long_a_silent_node_keeps_its_jobs(loaded, seconds, kept, lost):
    loaded.qmgr(f"set server node_fail_requeue = {seconds}")
    number = loaded.submit()
    loaded.start(number)
    loaded.wait(kept, silent=["pine1"])
    assert loaded.status(number)[0] == "R"
    if lost:
        loaded.wait(lost - kept, silent=["pine1"])
        assert loaded.status(number)[0] == "Q"


def test_the_last_name_that_was_set_for_a_setting_holds(loaded):
    assert loaded.state.settings.history_seconds == 36 * 3600
    loaded.qmgr("set server history_days = 2, node_grace_period = 7")
    settings = loaded.state.settings
    assert (settings.history_seconds, settings.number("node_grace_period")) == (2 * 86400, 7)
    loaded.qmgr("set server job_history_enable = False")
    assert loaded.state.settings.history_seconds == 0


def test_a_default_for_memory_does_not_limit_a_job_whose_chunks_ask_for_more(loaded):
    loaded.qmgr("set server resources_default.mem = 1gb")
    request = loaded.state.jobs[loaded.submit("select=1:mem=16gb")].request
    assert (request.memory, request.limits.memory) == (16 << 30, 0)
