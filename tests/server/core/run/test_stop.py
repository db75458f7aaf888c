from itertools import permutations

import pytest

from tests.support.server import ROOT, ref
from torsion.model.errors import Code
from torsion.model.job.run import EndKind
from torsion.protocol.client.requests import (
    DeleteJob,
    RerunJob,
)
from torsion.protocol.client.task_requests import Cancel
from torsion.protocol.mom import KillRun, PartReport


def test_a_qdel_is_remembered_while_the_node_is_down(server):
    returned, gone = server.submit("nodes=n1"), server.submit("nodes=n2")
    run = server.start(returned)
    server.start(gone)
    server.wait(30, silent=["n1", "n2"])
    for number in (returned, gone):
        server.ok(DeleteJob(ref(number)))
    server.restart()
    server.beat("n1", [PartReport(run, "spool-n1", up=True)])
    assert server.take_orders(KillRun) == [("n1", KillRun(run, 30, "spool-n1"))]
    server.wait(300, silent=["n2"])
    assert server.status(gone) == ("C", 271)


@pytest.mark.parametrize("order", list(permutations(["n1", "n2", "n3"])), ids="-".join)
@pytest.mark.parametrize("status", [271, 3, 0])
@pytest.mark.parametrize("stop", [DeleteJob, Cancel])
def test_a_stopped_job_has_its_scripts_status_whichever_node_reports_first(
    make_server, stop, status, order
):
    server = make_server("n1\nn2\nn3")
    run = server.start(server.submit("nodes=3"))
    server.ok(stop(ref(run.job)))
    for node in order:
        server.end(run, status if node == "n1" else 0, node=node)
    assert server.status(run.job) == ("C", status)


@pytest.mark.parametrize("first", [DeleteJob, RerunJob])
def test_a_purge_does_not_take_a_stopped_sisters_status_for_the_scripts(server, first):
    run = server.start(server.submit("nodes=2"))
    server.ok(first(ref(run.job)), ROOT)
    server.end(run, 0, node="n2")
    server.ok(DeleteJob(ref(run.job), purge=True), ROOT)
    assert server.status(run.job) == ("C", 271)


@pytest.mark.parametrize("kind", [EndKind.EXITED, EndKind.WITHDRAWN])
def test_a_job_that_is_deleted_before_its_script_is_sent_has_the_deleted_status(server, kind):
    run = server.propose(server.submit("nodes=2"))
    server.ok(DeleteJob(ref(run.job)))
    server.end(run, 0, kind, node="n2")
    assert server.status(run.job) == ("C", 271)


def test_purge_needs_an_operator_and_does_not_wait_for_the_node(server):
    number = server.submit()
    server.start(number)
    assert server.refused(DeleteJob(ref(number), purge=True)).code is Code.UNAUTHORIZED
    server.ok(DeleteJob(ref(number), purge=True), ROOT)
    assert server.status(number) == ("C", 271)
    assert server.refused(DeleteJob(ref(number))).code is Code.BAD_STATE
