from msgspec.structs import replace

from tests.support.server import ROOT, ref
from torsion.model.errors import Code
from torsion.protocol.client.requests import (
    AlterJob,
    HoldJob,
    RunJob,
    SignalJob,
)
from torsion.protocol.mom import ModifyRun, PartReport
from torsion.protocol.scheduler import Proposal


def test_the_script_starts_only_when_the_other_nodes_are_ready(server):
    run = server.propose(server.submit("nodes=2:ppn=2"))
    assert [node for node, _ in server.take_orders()] == ["n2"]
    server.up(run, "n2")
    [(node, start)] = server.take_orders()
    assert (node, start.launch.run.exec_host) == ("n1", "n1/0+n1/1+n2/0+n2/1")


def test_a_stale_proposal_starts_nothing(server):
    first, second, held, altered = (server.submit("nodes=1:ppn=4") for _ in range(4))
    placements = [server.placement(number) for number in (held, altered, first, second, first)]
    server.ok(HoldJob(ref(held)))
    server.ok(AlterJob(ref(altered), fields={"resources": {"nodes": "n2:ppn=4"}}))
    server.tell("", Proposal("p", placements))
    assert [run.id.job for run in server.state.runs.values()] == [first]


def test_an_exclusive_job_shares_its_node_with_none(server):
    alone, other = server.submit(exclusive=True), server.submit()
    beside = server.placement(other)
    server.start(alone)
    server.tell("", Proposal("p", [beside]))
    assert server.status(other) == ("Q", None)


def test_a_lost_start_is_sent_again_also_by_the_next_server(server):
    run = server.propose(server.submit())
    server.restart()
    server.beat("n1")
    assert [(node, start.launch.run.id) for node, start in server.take_orders()] == [("n1", run)]


def test_suspension_is_repeated_until_the_node_shows_it(server):
    number = server.submit()
    run = server.start(number)
    server.ok(SignalJob(ref(number), signal="suspend"), ROOT)
    report = PartReport(run, "spool-n1", up=True)
    server.beat("n1", [report])
    server.beat("n1", [replace(report, suspended=True)])
    assert server.take_orders(ModifyRun) == [("n1", ModifyRun(run, True, {}))] * 2
    assert server.status(number) == ("S", None)


def test_qrun_passes_over_a_stopped_queue_but_not_over_busy_slots(server):
    server.qmgr("set queue batch started = False")
    first, second = server.submit("nodes=1:ppn=4"), server.submit()
    assert server.refused(RunJob(ref(first))).code is Code.UNAUTHORIZED
    server.ok(RunJob(ref(first), hosts="N2.lab"), ROOT)
    assert server.row(first).run.parts[0].node == "n2"
    assert "0 on n2" in server.refused(RunJob(ref(second), hosts="n2"), ROOT).detail
