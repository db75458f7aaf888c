import copy

from tests.support.server import Server, ref
from torsion.model.errors import Code
from torsion.protocol.client import requests
from torsion.protocol.mom import PartReport
from torsion.server.core.nodes import restore


def gone_back(snapshot, adopt=True):
    restore.restore(snapshot.state, "", adopt)
    snapshot.beat("n2")
    return snapshot


def started(server, number):
    run = server.propose(number)
    node, order = server.take_orders()[-1]
    slots = order.launch.run.parts[0].slots
    return node, order.launch, PartReport(run, f"spool-{node}", up=True, slots=slots)


def test_a_job_that_was_waiting_in_the_outdated_store_is_shown_running_and_ends_as_usual():
    server = Server()
    number = server.submit(rerunnable=False)
    snapshot = copy.deepcopy(server)
    node, launch, report = started(server, number)
    server = gone_back(snapshot)
    server.beat(node, [report])  # It has yet to hear of the restore.
    assert server.status(number) == ("H", None)
    server.beat(node, [report], launches=(launch,))
    assert server.status(number) == ("R", None)
    assert server.state.nodes[node].unknown_slots == ()
    server.end(report.run, 3)
    assert server.status(number) == ("C", 3)
    server.check()


def test_a_job_that_the_store_never_knew_is_made_again_and_cannot_be_rerun():
    server = Server()
    snapshot = copy.deepcopy(server)
    number = server.submit(name="later")
    node, launch, report = started(server, number)
    server = gone_back(snapshot)
    for _ in range(2):
        server.beat(node, [report], launches=(launch,))
    assert (server.status(number), server.state.jobs[number].spec.name) == (("R", None), "later")
    assert server.ask(requests.RerunJob(ref(number))).code is not Code.INTERNAL
    assert server.status(number) == ("R", None)
    server.end(report.run, 0)
    assert server.status(number) == ("C", 0)
    server.check()


def test_a_node_cannot_make_up_a_job():
    server = Server()
    snapshot, restored = copy.deepcopy(server), copy.deepcopy(server)
    node, launch, report = started(server, server.submit())
    snapshot.beat(node, [report], launches=(launch,))
    gone_back(restored, adopt=False).beat(node, [report], launches=(launch,))
    assert (snapshot.state.jobs, restored.state.jobs) == ({}, {})


def test_only_the_node_that_runs_the_script_speaks_for_a_run():
    server = Server()
    snapshot = copy.deepcopy(server)
    node, launch, _ = started(server, server.submit())
    server = gone_back(snapshot)
    server.beat("n2" if node == "n1" else "n1", launches=(launch,))
    assert server.state.jobs == {}
