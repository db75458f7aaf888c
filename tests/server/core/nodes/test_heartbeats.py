from torsion.model.job.ids import RunId
from torsion.model.reasons import because
from torsion.protocol.mom import KillRun, PartReport
from torsion.protocol.store.commits import Mail

FULL = because("spool_full")


def test_a_wiped_spool_is_never_taken_for_not_started(server):
    number = server.submit(rerunnable=False)
    server.propose(number)
    server.take_orders()
    server.beat("n1", spool="new")
    assert server.take_orders() == []
    assert server.status(number) == ("C", -4)
    assert "empty spool" in server.comment(number)


def test_one_late_heartbeat_does_not_lose_a_run(server):
    number = server.submit()
    server.start(number)
    server.beat("n1")
    assert server.status(number) == ("R", None)
    server.beat("n1")
    server.beat("n1")
    assert server.status(number) == ("Q", None)


def test_a_sick_node_mails_once_and_returns_unless_an_operator_took_it_out(server):
    for node in ("n1", "n1", "n2"):
        server.beat(node, fault=FULL)
    server.qmgr("set node n2 state = offline")
    assert [mail.recipients for mail in server.written(Mail)] == [("root",)] * 2
    server.wait(5)
    assert [node.in_service for node in server.state.nodes.values()] == [True, False]


def test_a_silent_node_is_down_in_30_s_and_its_jobs_follow_after_the_grace(server):
    again, once = server.submit(), server.submit(rerunnable=False)
    runs = [server.start(again), server.start(once)]
    server.wait(25, silent=["n1"])
    assert server.state.nodes["n1"].down
    server.wait(295, silent=["n1"])
    assert "Node n1 is down" in server.comment(again)
    server.wait(5, silent=["n1"])
    assert [server.status(again), server.status(once)] == [("Q", None), ("C", -4)]
    server.take_orders()
    server.beat("n1", [PartReport(run, "spool-n1", up=True) for run in runs])
    assert server.take_orders(KillRun) == [("n1", KillRun(run, 0, stale=True)) for run in runs]


def test_silence_does_not_count_while_the_server_is_away(server):
    number = server.submit()
    server.start(number)
    server.state.now += 86400
    server.restart()
    server.wait(20, silent=["n1"])
    assert not server.state.nodes["n1"].down
    assert server.status(number) == ("R", None)


def test_a_run_from_after_a_restored_backup_is_left_alone(server):
    server.beat("n1", [PartReport(RunId(500, 1, 0, 1), "spool-n1", up=True)])
    assert server.take_orders(KillRun) == []
