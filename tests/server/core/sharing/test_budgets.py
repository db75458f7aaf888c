"""Budgets, from the server's handlers to the scheduler's reasons, on the virtual clock."""

from datetime import datetime

import pytest
from msgspec.structs import replace

from tests.support.server import ANA, BEN, ROOT, directives, job, ref
from tests.support.sharing import balance, charges, end_after, why
from torsion.model.job.job import JobState
from torsion.model.job.run import EndKind
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.protocol.client import requests
from torsion.protocol.client.balances import ListBalances
from torsion.protocol.mom import PartReport
from torsion.protocol.scheduler import Proposal
from torsion.sched.explain.start_estimates import StartEstimator
from torsion.sched.policy.cycle import run_cycle

HOUR = 3600
TWO_FOR_AN_HOUR = "ncpus=2,walltime=1:00:00"


@pytest.fixture
def server(make_server):
    made = make_server("n1 np=4 gpus=2\nn2 np=4")
    made.qmgr("set server account_budget.chem = 5")
    return made


def figures(server):
    found = balance(server, "chem")
    return found.used, found.reserved, found.available


def test_a_start_reserves_the_most_and_the_end_charges_what_was_used(server):
    run = server.start(server.submit(TWO_FOR_AN_HOUR, account="chem"))
    assert figures(server) == (0, 2 * HOUR, 3 * HOUR)
    server.restart()
    assert figures(server) == (0, 2 * HOUR, 3 * HOUR)
    obit = end_after(server, run, 600)
    server.restart()
    server.tell("n1", PartReport(run, "spool-n1", obit=obit))
    assert figures(server) == (1200, 0, 5 * HOUR - 1200)
    assert charges(server) == [("E", "chem", 1200)]


def test_a_job_waits_for_a_refund_and_says_so_while_other_accounts_run(server):
    numbers = [server.submit(TWO_FOR_AN_HOUR, account="chem") for _ in range(3)]
    other = server.submit(TWO_FOR_AN_HOUR, account="phys")
    runs = {run.job: run for run in server.schedule()}
    assert set(runs) == {*numbers[:2], other}
    assert why(server, numbers[2]).startswith(
        "Not Running: it may cost 2 slot-hours, and account chem has 1 available, since running "
        "jobs have reserved 4"
    )
    estimator = StartEstimator(run_cycle(server.view, server.state.now))
    assert estimator.of(numbers[2]) is None, "nobody knows how much will be refunded"
    end_after(server, runs[numbers[0]], 1800)
    assert [run.job for run in server.schedule()] == [numbers[2]]


def test_the_server_refuses_a_proposal_that_the_budget_does_not_cover(server):
    first, second = (server.submit("ncpus=3,walltime=1:00:00", account="chem") for _ in "12")
    server.start(first)
    server.tell("", Proposal("p", [server.placement(second)]))
    assert server.status(second)[0] is JobState.QUEUED


@pytest.mark.parametrize(
    ("resources", "words"),
    [
        ("ncpus=4,walltime=2:00:00", "8 slot-hours (4 an hour for 02:00:00), and account chem has"),
        ("ncpus=1", "give the job a walltime"),
    ],
)
def test_a_job_that_can_never_fit_is_refused_with_the_figures(server, resources, words):
    assert words in server.refused(job(resources, account="chem")).detail
    number = server.submit(resources)
    assert (
        words in server.refused(requests.AlterJob(ref(number), fields={"account": "chem"})).detail
    )


def test_a_job_that_costs_the_whole_budget_runs_and_never_overdraws_it(server):
    run = server.start(server.submit("walltime=5:00:00", account="chem"))
    end_after(server, run, 5 * HOUR + 30, status=-11)
    assert figures(server) == (5 * HOUR, 0, 0)
    assert "has 0 of 5 left" in server.refused(job("walltime=1", account="chem")).detail
    server.qmgr("set server account_budget.chem += 1")
    assert server.submit("walltime=1:00:00", account="chem") == server.schedule()[0].job


def test_jobs_that_were_queued_before_the_budget_say_what_they_lack(server):
    endless, dear = server.submit(account="bio"), server.submit(TWO_FOR_AN_HOUR, account="bio")
    server.qmgr("set server account_budget.bio = 1.5")
    assert not server.schedule()
    assert "it has no walltime" in why(server, endless)
    assert "has 1.5 of 1.5 left; ask for less" in why(server, dear)


def test_a_budget_renews_with_its_period(server):
    server.qmgr("set server account_period.chem = monthly")
    end_after(server, server.start(server.submit("ncpus=4,walltime=3600", account="chem")), HOUR)
    number = server.submit(TWO_FOR_AN_HOUR, account="chem")
    assert not server.schedule()
    assert "has 1 of 5 left until its budget renews on Mon Feb 01 at 00:00" in why(server, number)
    assert "has 5 in a period" in server.refused(job("walltime=6:00:00", account="chem")).detail
    server.state.now = renewal = datetime(2027, 2, 1).timestamp()
    end_after(server, server.schedule()[0], 10)
    assert (balance(server, "chem").used, balance(server, "chem").since) == (20, renewal)


@pytest.mark.parametrize(("rerunnable", "record"), [(True, "R"), (False, "E")])
def test_a_run_that_is_lost_with_its_node_is_free(server, rerunnable, record):
    run = server.start(server.submit(TWO_FOR_AN_HOUR, account="chem", rerunnable=rerunnable))
    end_after(server, run, 900, kind=EndKind.LOST, reason=because(ReasonKind.NODE_REBOOTED))
    assert figures(server) == (0, 0, 5 * HOUR)
    assert charges(server) == [(record, "chem", 0)]
    assert not server.state.consumption


@pytest.mark.parametrize(("request_type", "record"), [("RerunJob", "R"), ("DeleteJob", "E")])
def test_a_run_that_its_owner_stops_is_charged(server, request_type, record):
    run = server.start(number := server.submit(TWO_FOR_AN_HOUR, account="chem"))
    server.ok(getattr(requests, request_type)(ref(number)), ROOT)
    end_after(server, run, 900, status=271)
    assert charges(server) == [(record, "chem", 1800)]
    assert figures(server)[:2] == (1800, 0)


def test_gpus_memory_and_factors_count_in_the_budget_and_in_fair_share(server):
    server.qmgr(
        "set server gpu_cost = 8, memory_cost = 0.25; set queue batch cost_factor = 0.5\n"
        "create qos high cost_factor = 3"
    )
    asked = "nodes=1:ppn=2:gpus=1,mem=4gb,walltime=600,qos=high"
    run = server.start(server.submit(asked, account="chem"))
    assert figures(server)[1] == (2 + 8 + 1) * 1.5 * 600
    server.qmgr("set server gpu_cost = 100")
    end_after(server, run, 100)
    assert figures(server)[0] == server.state.consumption["user:ana"].slot_seconds == 1650


def test_a_user_of_gpus_gives_way_to_one_who_used_more_slots(server):
    server.qmgr("set server gpu_cost = 10")
    runs = server.start(server.submit("gpus=1")), server.start(server.submit("ncpus=3", BEN))
    for run, seconds in zip(runs, (HOUR, 0), strict=True):
        end_after(server, run, seconds)
    _, bens = server.submit("nodes=2:ppn=4"), server.submit("nodes=2:ppn=4", BEN)
    assert [run.job for run in server.schedule()] == [bens]


def test_a_job_with_a_node_to_itself_pays_for_all_its_slots(server):
    for _ in range(2):
        server.submit("walltime=1:00:00", account="chem", exclusive=True)
    assert len(server.schedule()) == 1
    assert figures(server)[1] == 4 * HOUR


@pytest.mark.parametrize(
    ("resources", "rate"),
    [
        ("place=whole,gpus=1", 4 + 2 * 10),
        ("procs=2,hosts=2,host_mem=2gb", 2 + 4 * 0.5),
        ("host_mem=all", 1 + 8 * 0.5),
        ("select=1-2:ncpus=3,place=scatter", 6),
    ],
)
def test_a_job_whose_size_depends_on_its_nodes_pays_for_what_it_gets(server, resources, rate):
    server.qmgr("set server gpu_cost = 10, memory_cost = 0.5")
    server.submit(f"{resources},walltime=600", account="chem")
    assert server.schedule()
    assert figures(server)[1] == rate * 600


def test_a_job_with_a_range_of_nodes_gets_no_more_than_the_budget_covers(server):
    server.submit("select=1-2:ncpus=3,place=scatter,walltime=1:00:00", account="chem")
    assert server.schedule()
    assert figures(server)[1] == 3 * HOUR


def test_a_run_that_is_preempted_is_free(make_server):
    server = make_server("n1 np=2")
    server.qmgr(
        "create queue owners queue_type = e, enabled = t, started = t, preempts = batch\n"
        "set server account_budget.chem = 5"
    )
    victim = server.submit(TWO_FOR_AN_HOUR, account="chem")
    placement = server.placement(server.submit("ncpus=2", BEN, queue="owners"))
    run = server.start(victim)
    server.tell("", Proposal("p", [replace(placement, victims=(run,))]))
    end_after(server, run, 900, status=271)
    assert charges(server) == [("R", "chem", 0)]
    assert figures(server) == (0, 0, 5 * HOUR)


def test_members_and_tasks_reserve_one_by_one(server):
    server.submit(TWO_FOR_AN_HOUR, array="1-1000", account="chem")
    assert len(server.schedule()) == 2
    server.compose(*[TaskDefinition("a", runtime=1800)] * 3, account="chem")
    assert len(server.schedule()) == 2
    assert figures(server) == (0, 5 * HOUR, 0)


def test_a_longer_walltime_is_reserved_and_a_shorter_one_cancels_nothing(server):
    run = server.start(number := server.submit(TWO_FOR_AN_HOUR, account="chem"))

    def walltime(text):
        return requests.AlterJob(ref(number), fields={"resources": {"walltime": text}})

    server.ok(walltime("2:00:00"), ROOT)
    assert "has 1 available" in server.refused(walltime("3:00:00"), ROOT).detail
    assert "may cost any sum more" in server.refused(walltime("0"), ROOT).detail
    server.ok(walltime("1"))
    end_after(server, run, 5000)
    assert figures(server)[:2] == (10000, 0)


def test_qrun_overrides_the_budget_and_the_run_is_charged_all_the_same(server):
    numbers = [server.submit("ncpus=4,walltime=1:00:00", account="chem") for _ in "12"]
    for number in numbers:
        server.ok(requests.RunJob(ref(number)), ROOT)
    assert figures(server) == (0, 8 * HOUR, -3 * HOUR)


def test_users_see_their_own_accounts_and_operators_see_all(server):
    server.qmgr("create account chem groups = imaging; create account phys users = ben")
    seen = {
        who.user: [(row.account, row.default) for row in server.query(ListBalances(), who).rows]
        for who in (ANA, BEN, ROOT)
    }
    assert seen == {
        "ana": [("chem", True)],
        "ben": [("phys", True)],
        "root": [("chem", False), ("phys", False)],
    }
    assert "you have no account chem" in server.query(ListBalances("chem"), BEN).detail


def test_a_cluster_without_costs_or_accounts_stores_no_charge(make_server):
    server = make_server()
    run = server.start(server.submit("qos=high", account="anything"))
    assert server.state.runs[str(run)].charge is None
    assert server.query(ListBalances()).rows == []


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("set server account_budget.chem = lots", "such as 50000"),
        ("set server account_budget.chem = -1", "0 or more"),
        ("set server account_period.chem = 30", "monthly"),
        ("set server account_period_start.chem = 10/01/2026", "2026-10-01"),
        ("create account chem; set server account_budget.chme = 1", "did you mean chem"),
        ("create account chem; set server default_account.ana = bio", "create account bio"),
    ],
)
def test_a_wrong_setting_is_refused_with_the_way_out(server, command, words):
    assert words in server.refused(requests.Configure(directives(command)), ROOT).detail


@pytest.mark.parametrize(("factor", "cost"), [(1, 2), (0.1, 1), (0, 0)])
def test_a_run_of_less_than_a_second_is_not_free(server, factor, cost):
    server.qmgr(f"set queue batch cost_factor = {factor}")
    end_after(server, server.start(server.submit(TWO_FOR_AN_HOUR, account="chem")), 0.4)
    assert figures(server)[0] == cost
    assert charges(server) == [("E", "chem", cost)]


def test_a_budget_with_decimals_can_be_added_to_and_taken_from(server):
    for change in ("+= 0.5", "+= 2", "-= 0.25"):
        server.qmgr(f"set server account_budget.chem {change}")
    assert balance(server, "chem").budget == 7.25 * HOUR


def test_cheap_jobs_stop_passing_a_costly_one_once_it_is_overdue(server):
    server.qmgr("set server priority_overdue_time = 1:00:00")
    running = server.start(server.submit("walltime=3:00:00", account="chem"))
    costly = server.submit("walltime=3:00:00", account="chem")
    server.submit("walltime=1:00:00", account="chem")
    (early,) = server.schedule()
    end_after(server, early, 60)
    server.state.now += HOUR
    late, others = (server.submit("walltime=20:00", account=name) for name in ("chem", "phys"))
    assert [run.job for run in server.schedule()] == [others]
    assert f"account chem has left of account_budget is kept for job {costly}" in why(server, late)
    end_after(server, running, 0)
    assert [run.job for run in server.schedule()] == [costly, late]


def test_nothing_is_kept_for_an_overdue_job_that_no_refund_would_start(server):
    server.submit("walltime=4:00:00", account="chem")
    server.qmgr("set server account_budget.chem = 3")
    server.state.now += 9 * HOUR
    assert server.submit("walltime=1:00:00", account="chem") == server.schedule()[0].job
