from itertools import permutations

import pytest
from msgspec.structs import replace

from tests.support.server import ANA, BEN, ROOT, ref
from torsion.formats.torque.kill_notices import notice_of
from torsion.model.errors import Code
from torsion.model.job.ids import RunId
from torsion.model.job.run import EndKind, Obit, Usage
from torsion.model.reasons import because
from torsion.protocol.client.requests import (
    AlterJob,
    DeleteJob,
    HoldJob,
    ReleaseJob,
    RerunJob,
    RunJob,
    SignalJob,
)
from torsion.protocol.client.task_requests import Cancel
from torsion.protocol.mom import AckObit, KillRun, ModifyRun, PartReport
from torsion.protocol.scheduler import Proposal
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


def test_the_script_starts_only_when_the_other_nodes_are_ready(server):
    run = server.propose(server.submit("nodes=2:ppn=2"))
    assert [node for node, _ in server.take_orders()] == ["n2"]
    server.up(run, "n2")
    [(node, start)] = server.take_orders()
    assert (node, start.launch.run.exec_host) == ("n1", "n1/0+n1/1+n2/0+n2/1")


def test_slots_are_held_until_every_node_has_cleaned_up(server):
    number = server.submit("nodes=2:ppn=4")
    run = server.start(number)
    server.end(run, node="n1")
    assert server.status(number) == ("E", None)
    assert [node for node, _ in server.take_orders(KillRun)] == ["n2"]
    server.end(run, 271, node="n2")
    assert server.status(number) == ("C", 0)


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


def test_a_sick_node_mails_once_and_returns_unless_an_operator_took_it_out(server):
    for node in ("n1", "n1", "n2"):
        server.beat(node, fault=FULL)
    server.qmgr("set node n2 state = offline")
    assert [mail.recipients for mail in server.written(Mail)] == [("root",)] * 2
    server.wait(5)
    assert [node.in_service for node in server.state.nodes.values()] == [True, False]


def test_a_job_that_can_start_nowhere_is_held_and_takes_no_node_out(server):
    number = server.submit()
    for _ in range(2):
        server.end(server.propose(number), kind=EndKind.UNFIT, reason=because("no_such_folder"))
    assert server.status(number) == ("H", None)
    assert "could not start on n1, n2: no such folder" in server.comment(number)
    assert all(node.in_service for node in server.state.nodes.values())
    server.ok(ReleaseJob(ref(number)))
    server.finish(number)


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


def test_a_run_from_after_a_restored_backup_is_left_alone(server):
    server.beat("n1", [PartReport(RunId(500, 1, 0, 1), "spool-n1", up=True)])
    assert server.take_orders(KillRun) == []


def test_purge_needs_an_operator_and_does_not_wait_for_the_node(server):
    number = server.submit()
    server.start(number)
    assert server.refused(DeleteJob(ref(number), purge=True)).code is Code.UNAUTHORIZED
    server.ok(DeleteJob(ref(number), purge=True), ROOT)
    assert server.status(number) == ("C", 271)
    assert server.refused(DeleteJob(ref(number))).code is Code.BAD_STATE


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


def test_manager_rights_count_only_from_server_and_admin_hosts(server):
    server.qmgr("set server managers = ben@*")
    number = server.submit()
    for who in (BEN, ROOT):
        assert server.refused(HoldJob(ref(number)), who, "n1").code is Code.UNAUTHORIZED
    server.ok(HoldJob(ref(number), kinds="s"), BEN)
    assert server.refused(ReleaseJob(ref(number), kinds="s"), ANA).code is Code.UNAUTHORIZED
    server.qmgr("set server admin_hosts = n1")
    server.ok(ReleaseJob(ref(number), kinds="s"), BEN, "n1")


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
