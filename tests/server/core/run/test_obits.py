import pytest

from tests.support.server import ROOT, ref
from torsion.formats.torque.kill_notices import notice_of
from torsion.model.job.run import EndKind, Obit, Usage
from torsion.model.reasons import because
from torsion.protocol.client.requests import (
    DeleteJob,
    ReleaseJob,
    RerunJob,
)
from torsion.protocol.mom import AckObit, KillRun, PartReport
from torsion.protocol.store.commits import Mail

FULL = because("spool_full")


def test_a_job_leaves_one_record_of_each_kind(server):
    number = server.submit()
    run = server.start(number)
    server.up(run, "n1")
    server.end(run, 3)
    server.end(run, 3, node="n1")
    assert server.status(number) == ("C", 3)
    assert server.accounting() == [("Q", "1.head"), ("S", "1.head"), ("E", "1.head")]
    assert server.take_orders(AckObit) == [("n1", AckObit(run))] * 2


def test_slots_are_held_until_every_node_has_cleaned_up(server):
    number = server.submit("nodes=2:ppn=4")
    run = server.start(number)
    server.end(run, node="n1")
    assert server.status(number) == ("E", None)
    assert [node for node, _ in server.take_orders(KillRun)] == ["n2"]
    server.end(run, 271, node="n2")
    assert server.status(number) == ("C", 0)


def test_a_late_exit_from_an_earlier_attempt_leaves_the_rerun_alone(server):
    number = server.submit()
    first = server.start(number)
    server.ok(RerunJob(ref(number), force=True), ROOT)
    assert server.start(number).attempt == 2
    server.end(first, node="n1")
    assert server.status(number) == ("R", None)


def test_a_node_cannot_report_on_anothers_run(server):
    number = server.submit()
    server.tell("n2", PartReport(server.start(number), "spool-n1", obit=Obit(EndKind.EXITED)))
    assert server.status(number) == ("R", None)


def test_a_job_that_could_not_start_goes_elsewhere_even_if_not_rerunnable(server):
    number = server.submit(rerunnable=False)
    before = server.state.jobs[number]
    server.end(server.propose(number), kind=EndKind.NODE_FAULT, reason=FULL)
    after = server.state.jobs[number]
    assert (after.rank, after.eligible_at) == (before.rank, before.eligible_at)
    assert server.state.nodes["n1"].fault == FULL
    server.finish(number)
    assert server.row(number).run.exec_host == "n2/0"
    assert [kind for kind, _ in server.accounting()] == ["Q", "S", "E"]


def test_a_job_that_can_start_nowhere_is_held_and_takes_no_node_out(server):
    number = server.submit()
    for _ in range(2):
        server.end(
            server.propose(number), kind=EndKind.CANNOT_START, reason=because("no_such_folder")
        )
    assert server.status(number) == ("H", None)
    assert "could not start on n1, n2: no such folder" in server.comment(number)
    assert all(node.in_service for node in server.state.nodes.values())
    server.ok(ReleaseJob(ref(number)))
    server.finish(number)


def test_losing_one_node_of_a_job_requeues_it_everywhere(server):
    number = server.submit("nodes=2")
    run = server.start(number)
    server.wait(325, silent=["n2"])
    assert "n1" in [node for node, _ in server.take_orders(KillRun)]
    server.end(run, 271, node="n1")
    assert server.status(number) == ("Q", None)


def test_mpirun_failing_because_a_node_died_is_the_nodes_loss(server):
    number = server.submit("nodes=2")
    server.end(server.start(number), 1, node="n1")
    server.wait(325, silent=["n2"])
    assert server.status(number) == ("Q", None)


def test_restarting_pbs_mom_on_a_secondary_node_loses_no_exit_status(server):
    number = server.submit("nodes=2")
    run = server.start(number)
    server.beat("n2", [PartReport(run, "spool-n2", up=True)], leaving=True)
    server.end(run, 3, node="n1")
    server.end(run, 0, node="n2")
    assert server.status(number) == ("C", 3)


@pytest.mark.parametrize("deleted", [False, True])
def test_a_limit_that_a_sister_enforces_gives_the_job_its_status(server, deleted):
    run = server.start(server.submit("nodes=2"))
    if deleted:
        server.ok(DeleteJob(ref(run.job)))
    server.end(run, -11, reason=because("walltime_exceeded"), node="n2")
    server.end(run, 271, node="n1")
    assert server.status(run.job) == ("C", -11)


def test_a_fault_tolerant_job_outlives_a_secondary_node(server):
    number = server.submit("nodes=2", fault_tolerant=True)
    run = server.start(number)
    server.wait(330, silent=["n2"])
    assert server.status(number) == ("R", None)
    server.end(run, node="n1")
    assert server.status(number) == ("C", 0)


def test_a_job_whose_script_was_never_sent_does_not_wait_for_the_grace(server):
    number = server.submit("nodes=2", rerunnable=False)
    server.propose(number)
    server.wait(25, silent=["n2"])
    assert server.status(number) == ("Q", None)


def test_cput_counts_across_all_nodes_of_a_job(server):
    number = server.submit("nodes=2,cput=100")
    run = server.start(number)
    for node in ("n2", "n1"):
        assert server.status(number) == ("R", None)
        server.beat(node, [PartReport(run, f"spool-{node}", up=True, usage=Usage(cput=60))])
    notices = {node: notice_of(kill.cause) for node, kill in server.take_orders(KillRun)}
    assert notices == {"n1": "cput 120 exceeded limit 100, counting all its nodes", "n2": ""}
    server.end(run, 271)
    assert server.status(number) == ("C", -12)
    assert "cput 120 exceeded limit 100" in server.comment(number)


def test_mail_names_the_real_cause(server):
    server.qmgr("set server mail_domain = lab.example")
    quiet, killed = server.submit(), server.submit(mail_points="n")
    server.finish(quiet)
    server.end(server.start(killed), -11, reason=because("over_its_time", used=75))
    [mail] = server.written(Mail)
    assert (mail.recipients, mail.subject) == (("ana@lab.example",), "PBS JOB 2.head")
    assert "over its time, used 75\nExit_status=-11" in mail.body


def test_a_finished_run_is_charged_to_its_user_group_and_account(server):
    run = server.start(server.submit("procs=3", account="grant"))
    server.wait(100)
    server.end(run)
    charged = {key: each.slot_seconds for key, each in server.state.consumption.items()}
    assert charged == {"user:ana": 300, "group:lab": 300, "account:grant": 300}
