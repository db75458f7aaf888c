"""Short members run in series, and whatever a user or the scheduler decides still holds."""

import pytest
from msgspec.structs import replace

from tests.support.counting import lines_run_by
from tests.support.series import SECONDS, Site, exited
from tests.support.server import BEN, ROOT, Server, ref
from torsion.model.cluster.reservation import Reservation
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind, Obit
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reasons import because
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import Cancel
from torsion.protocol.mom import (
    KillRun,
    PartReport,
    RecallSeries,
    RepeatSeries,
    SeriesProgress,
    StartRun,
)
from torsion.protocol.store import commits
from torsion.sched.policy.cycle import run_cycle
from torsion.server.core.run import recall, series


def test_short_members_are_lined_up_and_each_gets_its_own_status_and_records():
    site = Site()
    assert str(site.begin().series.members) == "3-22"
    assert site.status("1[9]") == ("Q", None)
    assert "lined up on a node" in site.comment("1[9]")
    commits_before = site.commits
    site.report(range(2, 12), 12, obits={5: exited(3)})
    assert site.commits == commits_before + 1
    assert (str(site.task.succeeded), str(site.task.failed)) == ("1-4,6-11", "5")
    assert (site.status("1[12]"), str(site.task.lined_up)) == (("R", None), "13-22")
    results = {each.run.id.member: each.run for each in site.written(commits.MemberEnded)}
    assert (results[5].obit.exit_status, results[5].usage) == (3, exited().usage)
    for member in range(1, 12):
        assert [k for k, job in site.accounting() if job == f"1[{member}].head"] == ["S", "E"]


@pytest.mark.parametrize("is_sweep", [False, True])
def test_members_that_end_together_are_recorded_as_those_that_end_one_by_one(is_sweep):
    def records(qmgr):
        site = Site(f"create account lab users = *\nset server account_budget.lab = 100\n{qmgr}")
        if is_sweep:
            task = TaskDefinition("a *", sweep=Sweep(1, 100), valid_exit_codes="0,4", runtime=60)
            site.compose(task, account="lab")
            site.run_first()
        else:
            site.begin("walltime=60", account="lab")
        site.writes.clear()
        site.report([2, 3, 4, 5], 6, obits={2: exited(4, b"four"), 3: exited(258), 5: exited(9)})
        kinds = commits.MemberEnded, commits.Accounted, commits.OutputKept
        writes = [
            each for each in site.writes if isinstance(each, kinds) and "[5]" not in str(each)
        ]
        ended = [each.run for each in writes if isinstance(each, commits.MemberEnded)]
        others = [str(each) for each in writes if not isinstance(each, commits.MemberEnded)]
        return ended[:3], sorted(others), site.state.consumption["budget:lab"], site.state.reserved

    assert records("") == records("set server automatic_requeue_exit_code = 9")


def test_a_further_member_of_a_report_costs_the_server_little():
    def lines(count):
        site = Site()
        site.begin()
        site.check = lambda: None
        return lines_run_by(lambda: site.report(range(2, 2 + count), 2 + count))

    assert (lines(18) - lines(2)) / 16 < 150


def test_a_report_that_is_lost_late_or_repeated_changes_nothing_twice():
    site = Site()
    site.begin()
    site.report([5, 6], 7)
    assert [order.member for _, order in site.take_orders(RepeatSeries)] == [2]
    site.report(range(2, 7), 7, is_repeat=True)
    site.report([2, 3, 4], 5)
    site.report([5, 6], 7)
    assert (str(site.task.succeeded), site.run.id.member, site.orders) == ("1-6", 7, [])
    assert len(set(site.accounting())) == len(site.accounting())


def test_a_series_whose_node_cannot_account_for_it_is_run_again():
    site = Site()
    site.begin()
    site.report([5, 6], 7, is_repeat=True)
    assert site.take_orders(KillRun)
    assert (site.state.runs, str(site.task.retried[0])) == ({}, "2-22")


def test_members_that_must_not_start_unheard_get_no_series():
    assert Site().begin(rerunnable=False).series is None
    site = Site()
    site.compose(TaskDefinition("a *", sweep=Sweep(1, 100)), fail_on_task_failure=True)
    assert site.run_first().series is None


def test_an_earlier_pbs_mom_gets_no_series():
    site = Site()
    site.beat("n1", capabilities=())
    assert site.begin().series is None


def test_a_deleted_member_is_recalled_and_is_killed_if_it_has_started():
    site = Site()
    site.begin()
    site.ok(requests.DeleteJob(ref("1[]"), Ranges.parse("4-5")))
    assert site.is_recalled()
    site.report([2, 3], 4, may_follow=0)
    assert [order.run.member for _, order in site.take_orders(KillRun)] == [4]
    site.report([], 4, may_follow=0, obit=exited(271))
    assert (str(site.task.deleted), str(site.task.interrupted)) == ("4-5", "4")
    assert [run.member for run in site.schedule()] == [6]


def test_a_deleted_array_ends_only_when_its_node_has_answered():
    site = Site()
    site.begin()
    site.ok(requests.DeleteJob(ref("1[]")))
    site.report([2, 3], 4, may_follow=0)
    assert not site.state.jobs[1].ended
    site.report([], 4, may_follow=0, obit=exited(271))
    assert site.state.jobs[1].ended
    assert not site.task.lined_up
    assert (str(site.task.succeeded), str(site.task.deleted)) == ("1-3", "4-100")


@pytest.mark.parametrize(("array", "state"), [("1-12", "Q"), ("1-12%5", "Q"), ("1-12%1", "H")])
def test_a_lined_up_member_is_shown_as_held_only_while_the_arrays_limit_is_reached(array, state):
    site = Site()
    site.begin(array=array)
    assert not site.task.placeable
    assert site.status("1[9]") == (state, None)


def test_a_job_that_comes_to_stop_at_its_first_failure_has_its_current_member_killed():
    site = Site()
    site.begin()
    job = site.state.jobs[1]
    site.state.put(replace(job, spec=replace(job.spec, fail_on_task_failure=True)))
    site.report([2], 3, obits={2: exited(1)})
    assert site.run.series.recalled
    assert [order.run.member for _, order in site.take_orders(KillRun)] == [3]


def test_a_graceful_cancel_spares_a_member_that_has_started_unheard():
    site = Site()
    site.compose(TaskDefinition("a *", sweep=Sweep(1, 100)))
    site.run_first()
    site.ok(Cancel(ref(1), graceful=True))
    site.report([2, 3], 4, may_follow=0)
    assert not site.take_orders(KillRun)
    site.report([], 4, may_follow=0, obit=exited())
    assert (str(site.task.succeeded), str(site.task.deleted)) == ("1-4", "5-100")


def test_a_held_member_stays_held_unless_it_had_started():
    site = Site()
    site.begin()
    site.ok(requests.HoldJob(ref("1[]"), Ranges.parse("3-4")))
    assert site.is_recalled()
    site.report([2], 3, may_follow=0, obit=exited())
    assert (str(site.task.succeeded), str(site.task.held)) == ("1-3", "4")


@pytest.mark.parametrize(
    "change",
    [
        lambda site: site.ok(requests.HoldJob(ref("1[]"))),
        lambda site: site.ok(requests.AlterJob(ref(1), fields={"resources": {"walltime": "9"}})),
        lambda site: site.qmgr("set node n1 state += offline"),
        lambda site: site.qmgr("set queue batch started = false"),
        lambda site: site.ok(requests.Reserve(Reservation("r", ("n1",), site.state.now)), ROOT),
    ],
)
def test_a_change_recalls_the_series_until_the_node_answers(change):
    site = Site()
    site.begin("walltime=60")
    change(site)
    assert site.is_recalled()
    site.restart()
    site.report([2], 3)
    assert site.is_recalled()
    site.report([], 3, may_follow=0)
    assert not site.task.lined_up
    assert not site.task.retried


def test_a_new_setting_recalls_only_so_many_series_and_the_rest_at_their_next_report(monkeypatch):
    monkeypatch.setattr(recall, "MAX_PLACEMENTS", 3)
    server = Server("n1 np=4")
    server.submit(array="1-1000")
    for run in server.schedule():
        server.tell("n1", PartReport(run, "spool-n1", up=True, obit=exited()))
    runs = set(server.schedule())
    server.state.now += 1
    server.qmgr("set queue batch started = false")
    (left,) = runs - {order.run for _, order in server.take_orders(RecallSeries)}
    progress = SeriesProgress(left.member, len(server.state.runs[str(left)].series.members))
    server.tell("n1", PartReport(left, "spool-n1", up=True, series=progress))
    assert [order.run for _, order in server.take_orders(RecallSeries)] == [left]


def test_only_a_job_that_is_ahead_recalls_a_series_and_it_gets_the_next_free_slot():
    site = Site()
    site.begin()
    site.submit()
    site.cycle()
    assert not site.is_recalled()
    site.submit(priority=100)
    site.cycle()
    assert site.is_recalled()
    site.report([2], 3, may_follow=0, obit=exited())
    assert [run.job for run in site.schedule()] == [3]


@pytest.mark.parametrize(
    ("options", "recalled"), [({"priority": 100}, {1}), ({}, {2}), ({"who": BEN}, set())]
)
def test_an_array_that_is_ahead_recalls_anothers_series_though_it_has_its_own(options, recalled):
    server = Server("n1 np=2")
    arrays = [server.submit(array="1-1000%1", **each) for each in ({}, options)]
    for run in server.schedule():
        server.tell("n1", PartReport(run, "spool-n1", up=True, obit=exited()))
    server.schedule()
    for job in map(server.state.jobs.get, arrays):
        spec = replace(job.tasks[0].spec, array=replace(job.array, limit=0))
        server.state.put(replace(job, tasks=(replace(job.tasks[0], spec=spec),)))
    server.schedule()
    assert len(server.state.series) == 2
    assert {run.job for run in run_cycle(server.view, server.state.now).recalls} == recalled


def test_a_series_fills_the_time_before_a_wide_job_can_start_but_none_after():
    server = Server("n1 np=2")
    server.submit("walltime=1000")
    server.start(1)
    server.submit("ncpus=2,walltime=60", priority=100)
    server.submit("walltime=10", array="1-100")

    def next_run():
        (run,) = server.schedule()
        found = server.state.runs[str(run)]
        server.tell("n1", PartReport(run, "spool-n1", up=True, obit=exited()))
        return found

    next_run()
    assert next_run().series
    server.wait(980)
    assert not next_run().series


def test_no_series_runs_into_a_reservation():
    site = Site()
    site.ok(requests.Reserve(Reservation("r", ("n1",), site.state.now + 50)), ROOT)
    assert site.begin("walltime=10").series is None


def test_a_series_reserves_its_whole_cost_and_leaves_some_of_the_budget():
    site = Site("create account lab users = *\nset server account_budget.lab = 1")
    assert len(site.begin("walltime=300", account="lab").series.members) == 5
    assert site.state.reserved["lab"] == 6 * 300
    site.report([2, 3], 4, may_follow=1)
    assert site.state.reserved["lab"] == 2 * 300
    assert site.state.consumption["budget:lab"].slot_seconds == 3


def test_a_victim_is_preempted_only_once_its_node_has_said_which_member_runs():
    site = Site("create queue owners queue_type=e,enabled=t,started=t,preempts=batch")
    site.begin()
    site.submit(who=BEN, queue="owners")
    site.cycle()
    assert site.is_recalled()
    assert not site.run.preempted
    site.report([2, 3], 4, may_follow=0)
    site.cycle()
    assert (site.run.id.member, bool(site.run.preempted)) == (4, True)


def test_after_a_power_cut_only_the_members_in_doubt_count_as_tried():
    site = Site()
    site.begin()
    site.report([2], 3, may_follow=2, obit=Obit(EndKind.LOST, -4, because("node_rebooted")))
    assert (str(site.task.waiting), str(site.task.retried[0])) == ("3-100", "3-5")
    assert str(site.run_first().series.members) == "5"


@pytest.mark.parametrize(("rerunnable", "failed"), [(True, ""), (False, "2-22")])
def test_the_members_of_a_lost_node_run_again_unless_qalter_forbade_it(rerunnable, failed):
    site = Site()
    site.begin()
    site.ok(requests.AlterJob(ref(1), fields={"rerunnable": rerunnable}))
    site.beat("n1", spool="wiped")
    site.check()
    assert (str(site.task.failed), str(site.task.lined_up)) == (failed, "")


def test_a_repeated_order_opens_no_series():
    site = Site()
    first = site.begin()
    site.orders.clear()
    site.beat("n1")
    ((_, order),) = site.take_orders(StartRun)
    assert order.launch.run == replace(first, series=replace(first.series, recalled=True))


def test_a_dependant_of_one_member_starts_when_that_is_reported():
    site = Site()
    site.begin()
    site.submit(depend="afterok:1[4]")
    site.report([2, 3], 4)
    assert site.status(2)[0] == "H"
    site.report([4, 5], 6)
    assert site.status(2)[0] == "Q"


@pytest.mark.parametrize("ran", [True, False])
def test_the_dependants_of_a_deleted_member_wait_until_its_node_says_whether_it_ran(ran):
    site = Site()
    site.begin()
    after_ok, after_failure = (site.submit(depend=f"{k}:1[4]") for k in ("afterok", "afternotok"))
    by_member = site.submit(array="4-5", depend="aftercorr:1[]")
    site.ok(requests.DeleteJob(ref("1[4]")))
    jobs = after_ok, after_failure, f"{by_member}[4]"
    assert [site.status(each)[0] for each in jobs] == ["H", "H", "H"]
    site.report(*(([2, 3, 4], 5) if ran else ([2], 3)), may_follow=0)
    assert [site.status(each)[0] for each in jobs] == list("QCQ" if ran else "CQC")


def test_the_dependants_of_a_deleted_member_are_settled_if_its_node_is_lost():
    site = Site()
    site.begin()
    dependant = site.submit(depend="afternotok:1[4]")
    site.ok(requests.DeleteJob(ref("1[4]")))
    site.beat("n1", spool="wiped")
    assert site.status(dependant)[0] == "Q"


@pytest.fixture
def highest_load(monkeypatch):
    monkeypatch.setattr(series, "_SERIES_A_SECOND", 0.001)
    monkeypatch.setattr(series, "_REPORTS_A_SECOND", 0.001)


@pytest.mark.usefixtures("highest_load")
def test_long_series_that_start_together_end_apart_and_later_ones_are_whole():
    server = Server("n1 np=7")
    server.submit(array="1-10000")
    *firsts, late, _ = server.schedule()

    def sizes_after(runs):
        for run in runs:
            server.tell("n1", PartReport(run, "spool-n1", up=True, obit=exited()))
        return [len(server.state.runs[str(run)].series.members) for run in server.schedule()]

    assert sizes_after(firsts) == [200, 190, 180, 170, 160]
    server.state.seconds_since_load += 16
    assert sizes_after([late]) == [200]


@pytest.mark.usefixtures("highest_load")
def test_a_series_under_the_highest_load_reports_only_at_its_end():
    server = Server("n1 np=2")
    server.submit(array="1-1000")
    first, _ = server.schedule()
    server.tell("n1", PartReport(first, "spool-n1", up=True, obit=exited()))
    (second,) = server.schedule()
    planned = server.state.runs[str(second)].series
    seconds = (1 + len(planned.members)) * SECONDS
    assert seconds < planned.report_seconds <= planned.seconds


def test_the_last_members_are_shared_among_the_slots():
    server = Server("n1 np=4")
    server.submit(array="1-28")
    for run in server.schedule():
        server.tell("n1", PartReport(run, "spool-n1", up=True, obit=exited()))
    server.schedule()
    sizes = [len(run.series.members) for run in server.state.runs.values()]
    assert len(sizes) == 4
    assert max(sizes) <= 6
