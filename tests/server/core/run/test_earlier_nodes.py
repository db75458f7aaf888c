"""A job that an earlier release's pbs_mom would run wrongly waits for an upgraded node."""

import pytest

from tests.support.server import ROOT, Server, ref
from torsion.formats.reasons import sentence
from torsion.protocol.client.requests import AlterJob, RunJob
from torsion.sched.explain.queries import explain
from torsion.sched.policy.cycle import run_cycle

new_jobs = pytest.mark.parametrize(
    "asked", [{"direct": True}, {"resources": "walltime=600,signal=USR1@60"}], ids=str
)


def with_earlier(*nodes):
    server = Server()
    for node in nodes:
        server.beat(node, capabilities=())
    return server


def placed(server):
    return {run.job: server.state.runs[str(run)].parts[0].node for run in server.schedule()}


@new_jobs
def test_it_goes_to_the_upgraded_node_and_other_jobs_use_both(asked):
    server = with_earlier("n1")
    plain = [server.submit() for _ in range(2)]
    new = server.submit(**asked)
    assert placed(server) == {**dict.fromkeys(plain, "n1"), new: "n2"}


@new_jobs
def test_it_says_why_it_waits_and_starts_once_a_node_is_upgraded(asked):
    server = with_earlier("n1", "n2")
    number = server.submit(**asked)
    assert not placed(server)
    why = explain(run_cycle(server.view, server.state.now), server.view.jobs[number])
    assert "earlier release of pbs_mom on n1, n2" in sentence(why.reason)
    assert [each.reason.kind for each in why.node_reasons] == ["node_not_upgraded"]
    server.beat("n2")
    assert placed(server) == {number: "n2"}


@new_jobs
def test_neither_qrun_nor_an_outdated_proposal_starts_it_there(asked):
    server = with_earlier("n1")
    number = server.submit(**asked)
    assert server.propose(number) is None
    assert "must be upgraded" in server.refused(RunJob(ref(number), hosts="n1"), ROOT).detail


def test_a_job_that_runs_there_cannot_be_given_a_warning_signal():
    server = with_earlier("n1")
    server.start(number := server.submit("walltime=600"))
    change = AlterJob(ref(number), fields={"resources": {"signal": "USR1@60"}})
    assert "pbs_mom on n1 would not send it" in server.refused(change).detail
    server.beat("n1")
    server.ok(change)
