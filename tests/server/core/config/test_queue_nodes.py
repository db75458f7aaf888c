"""The nodes of a queue bind a job when it is submitted, moved or forced to run."""

import pytest

from tests.support.server import ROOT, job, ref
from tests.support.sharing import why
from torsion.protocol.client import requests


@pytest.fixture(
    params=[
        "set node n3 queue = own",
        "set queue own features_required = b\nset queue batch features_required = a",
    ]
)
def server(make_server, request):
    made = make_server("n1 np=4 a\nn2 np=4 a\nn3 np=4 b")
    made.qmgr("create queue own queue_type=e,enabled=t,started=t")
    made.qmgr(request.param)
    return made


def test_a_job_that_the_nodes_of_its_queue_cannot_hold_is_refused(server):
    assert "in queue own it may use only n3" in server.refused(job("nodes=2", queue="own")).detail
    assert "in queue batch it may use only n1, n2" in server.refused(job("nodes=n3")).detail
    moved = requests.MoveJob(ref(server.submit("nodes=2")), queue="own")
    assert "only n3" in server.refused(moved).detail


def test_a_routing_queue_passes_over_a_queue_whose_nodes_are_too_few(server):
    server.qmgr("create queue any queue_type=r,enabled=t,started=t")
    server.qmgr('set queue any route_destinations = "own,batch"')
    numbers = [server.submit(asked, queue="any") for asked in ("nodes=1", "nodes=2")]
    assert [server.state.jobs[number].queue for number in numbers] == ["own", "batch"]


def test_qrun_keeps_to_the_nodes_of_the_queue(server):
    number = server.submit(queue="own")
    refusal = server.refused(requests.RunJob(ref(number), hosts="n1"), ROOT)
    assert "not open to it in queue own" in refusal.detail
    server.ok(requests.RunJob(ref(number)), ROOT)
    assert server.state.runs_of(number)[0].parts[0].node == "n3"


def test_a_job_that_was_queued_before_a_node_was_tied_is_told_what_its_queue_lacks(make_server):
    server = make_server("n1 np=4\nn2 np=4")
    number = server.submit("nodes=2")
    server.qmgr("create queue own queue_type=e\nset node n2 queue = own")
    assert "which its queue does not have" in why(server, number)
