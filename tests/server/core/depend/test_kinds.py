"""aftercorr, singleton, delays, alternatives, and jobs that outlive a broken dependency."""

import random

import pytest

from tests.support.server import ROOT, job, ref
from torsion.model.job.ranges import Ranges
from torsion.protocol.client.requests import AlterJob, DeleteJob, HoldJob, ReleaseJob, RerunJob
from torsion.protocol.client.task_requests import Requeue

FREE, HELD, DOOMED = ("Q", None), ("H", None), ("C", 271)


def states(server, number):
    return "".join(row.state for row in server.page(jobs=(ref(number),), members=True).rows)


def test_aftercorr_frees_each_task_with_its_counterpart_and_ends_only_the_unlucky(server):
    first = server.submit(array="1-3")
    second = server.submit(array="1-3", depend=f"aftercorr:{first}")
    assert (states(server, second), server.row(second).depend) == ("HHH", "aftercorr:1[].head")
    assert "waits for the same task of job 1" in server.comment(second)
    server.finish(first)
    server.restart()
    assert states(server, second) == "QHH"
    server.finish(first, 1)
    assert states(server, second) == "QCH"
    assert "its dependency aftercorr:1[]" in server.comment("2[2]")
    assert {(run.job, run.member) for run in server.schedule()} == {(1, 3), (2, 1)}


@pytest.mark.parametrize("seconds", [0, 600])
def test_aftercorr_goes_by_a_parent_that_has_already_ended(server, seconds):
    first = server.submit(array="1-2")
    server.finish(first, 1)
    server.finish(first)
    server.wait(seconds)
    assert states(server, server.submit(array="1-2", depend=f"aftercorr:{first}")) == "CQ"


@pytest.mark.parametrize(("status", "expected"), [(0, "QQQ"), (1, "QCC")])
def test_a_task_with_no_counterpart_waits_for_the_whole_parent(server, status, expected):
    first = server.submit(array="0-2:2")
    second = server.submit(array="0-2", depend=f"aftercorr:{first}")
    plain = server.submit(depend=f"aftercorr:{first}")
    server.finish(first)
    assert (states(server, second), server.status(plain)) == ("QHH", HELD)
    server.finish(first, status)
    assert (states(server, second), server.status(plain)) == (expected, DOOMED if status else FREE)


@pytest.mark.parametrize("repeats", [1, 40])  # which puts the dependencies in pages
def test_aftercorr_adds_to_other_conditions(server, repeats):
    one, two, setup = server.submit(array="1-2"), server.submit(array="1-2"), server.submit()
    last = server.submit(array="1-2", depend="aftercorr:1:2,afterok" + ":3" * repeats)
    for number in (one, one, two):
        server.finish(number)
    assert states(server, last) == "HH"
    server.finish(setup)
    server.wait(600)
    assert states(server, last) == "QH"
    server.finish(two)
    assert states(server, last) == "QQ"


def test_qhold_and_aftercorr_each_keep_a_task_back_by_themselves(server):
    first = server.submit(array="1-3")
    second = server.submit(array="1-3", depend=f"aftercorr:{first}")
    server.ok(HoldJob(ref(second), Ranges.parse("1-2")))
    server.ok(ReleaseJob(ref("2[2]")))
    server.finish(first)
    assert states(server, second) == "HHH"
    server.finish(first)
    assert states(server, second) == "HQH"
    server.ok(ReleaseJob(ref(second)))
    assert states(server, second) == "QQH"
    server.ok(AlterJob(ref(second), depend=""))
    assert states(server, second) == "QQQ"


def test_singletons_of_one_name_run_one_at_a_time_even_if_one_between_is_deleted(server):
    first, second, third = (server.submit(name="a", depend="singleton") for _ in range(3))
    assert server.status(server.submit(name="b", depend="singleton")) == FREE
    assert [server.status(each) for each in (first, second, third)] == [FREE, HELD, HELD]
    server.ok(DeleteJob(ref(second)))
    server.restart()
    assert "waits for job 1, which has the same owner and name" in server.comment(third)
    server.finish(first, 1)
    running = server.start(third)
    server.ok(RerunJob(ref(first), failed_only=True))
    assert server.status(first) == HELD
    server.end(running)
    assert server.status(first) == FREE


def test_a_singleton_that_has_not_started_waits_again_for_an_earlier_one_that_is_rerun(server):
    first, second = (server.submit(name="a", depend="singleton") for _ in range(2))
    server.finish(first, 1)
    server.ok(RerunJob(ref(first), failed_only=True))
    assert (server.status(first), server.status(second)) == (FREE, HELD)


@pytest.mark.parametrize("renamed", [1, 2])
def test_a_singleton_goes_by_the_names_that_jobs_have_now(server, renamed):
    server.submit(name="a")
    server.submit(name="a", depend="singleton")
    server.ok(AlterJob(ref(renamed), fields={"name": "b"}))
    assert server.status(2) == FREE


def test_a_delay_counts_from_the_start_and_outlasts_the_parent_and_a_restart(server):
    parent = server.submit()
    child = server.submit(depend=f"after:{parent}+900")
    server.wait(100)
    server.finish(parent)
    server.wait(600)
    server.restart()
    late = server.submit(depend=f"after:{parent}+900")
    server.wait(295)
    assert parent in server.history
    assert "after:1.head+900 is met on" in server.comment(child)
    assert (server.status(child), server.status(late)) == (HELD, HELD)
    server.wait(5)
    assert (server.status(child), server.status(late)) == (FREE, FREE)


def test_afterleaving_waits_until_every_task_has_started_or_been_deleted(server):
    parent = server.submit(array="1-2")
    child = server.submit(depend=f"afterleaving:{parent}")
    server.start(parent)
    assert server.status(child) == HELD
    server.ok(DeleteJob(ref("1[2]")))
    assert server.status(child) == FREE


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize(
    ("statuses", "expected"),
    [((0, 1), [FREE, FREE]), ((1, 0), [HELD, FREE]), ((1, 1), [HELD, DOOMED])],
)
def test_one_alternative_is_enough_and_only_all_can_break(server, repeats, statuses, expected):
    parents = server.submit(), server.submit()
    child = server.submit(depend="afterok" + ":1:2" * repeats, any_dependency=True)
    for parent, status, then in zip(parents, statuses, expected, strict=True):
        server.finish(parent, status)
        assert server.status(child) == then


def test_a_job_may_outlive_a_broken_dependency_and_go_on_after_the_rerun(server):
    parent = server.submit(array="1-2")
    child = server.submit(depend="afterok:1", outlives_broken_dependency=True)
    server.finish(parent, 1)
    server.finish(parent)
    server.wait(600)
    paired = server.submit(array="1-2", depend="aftercorr:1", outlives_broken_dependency=True)
    assert (server.status(child), states(server, paired)) == (HELD, "HQ")
    assert "waits for a rerun of job 1" in server.comment(f"{paired}[1]")
    server.ok(RerunJob(ref(parent), failed_only=True))
    server.finish(parent)
    assert (server.status(child), states(server, paired)) == (FREE, "QQ")


def test_a_system_release_frees_gated_tasks(server):
    server.submit(array="1-2")
    server.ok(ReleaseJob(ref(server.submit(array="1-2", depend="aftercorr:1")), kinds="s"), ROOT)
    assert states(server, 2) == "QQ"


@pytest.mark.parametrize(
    ("depend", "said"),
    [
        ("singleton:1", "takes no job"),
        ("afterok:1+5", "after:JOB+SECONDS"),
        ("after:1+x", "after:JOB+SECONDS"),
        ("aftercorr:1[][1]", "cannot count"),
    ],
)
def test_a_condition_that_means_nothing_is_refused(server, depend, said):
    server.submit(array="1-2")
    assert said in server.refused(job(array="1-2", depend=depend)).detail


@pytest.mark.parametrize("seed", range(5))
def test_no_mix_of_requests_lets_a_task_start_before_its_counterpart_has_succeeded(server, seed):
    dice = random.Random(seed)

    def conditions():
        kinds = "aftercorr:{}", "aftercorr:{}", "afterok:{}", "afterleaving:{}+9", "singleton"
        parents = (dice.randrange(server.state.next_job_number) or 1 for _ in range(2))
        return ",".join(dice.choice(kinds).format(each) for each in parents)

    server.submit(array="1-3")
    for _ in range(80):
        target = ref(dice.randrange(1, server.state.next_job_number))
        some = dice.choice((None, Ranges.parse("2")))
        options = {"name": dice.choice("abc"), "outlives_broken_dependency": dice.random() < 0.3}
        array = dice.choice(("", "1-3", "2-6:2"))
        choices = (
            job(array=array, depend=conditions(), any_dependency=dice.random() < 0.2, **options),
            *(kind(target, some) for kind in (HoldJob, ReleaseJob, ReleaseJob, DeleteJob)),
            RerunJob(target, some, failed_only=True, resources={"walltime": "60"}),
            AlterJob(target, depend=conditions()),
            Requeue(target),
        )
        server.ask(dice.choices(choices, (3, 1, 1, 1, 1, 4, 1, 1))[0])
        for run in server.schedule():
            for each in server.state.jobs[run.job].dependencies:
                parent = server.state.jobs.get(each.job) or server.history.get(each.job)
                if each.kind == "aftercorr" and run.member in parent.members:
                    assert run.member in parent.tasks[0].succeeded
            server.up(run, server.state.runs[str(run)].parts[0].node)
        for run in [each for each in server.state.runs.values() if dice.random() < 0.5]:
            server.end(run.id, int(dice.random() < 0.3))
        if dice.random() < 0.1:
            server.restart()
            server.wait(dice.choice((10, 330)))
        for each in server.state.jobs.values():
            task = each.tasks[0]
            assert not task.gated - task.held
            assert not task.abandoned - task.deleted
        assert all(row.reason for row in server.page(members=True).rows + server.page().rows)
