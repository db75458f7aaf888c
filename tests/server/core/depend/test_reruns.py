"""A job that runs again keeps its dependencies, in whatever order the jobs are requeued."""

from itertools import permutations

import pytest

from tests.support.server import ROOT, composed, ref
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.requests import AlterJob, DeleteJob, RerunJob
from torsion.protocol.client.task_requests import Requeue

FREE, HELD, DOOMED = ("Q", None), ("H", None), ("C", 271)


def requeue(server, number):
    server.ok(Requeue(ref(number)))


def qrerun(server, number):
    server.ok(RerunJob(ref(number)), ROOT)


@pytest.mark.parametrize("again", [requeue, qrerun])
@pytest.mark.parametrize("order", list(permutations((1, 2, 3))))
@pytest.mark.parametrize("seconds", [0, 300])
@pytest.mark.parametrize("repeats", [1, 40])  # which puts the dependencies in pages
def test_a_chain_runs_in_its_order_however_it_is_requeued(server, again, order, seconds, repeats):
    server.submit()
    for parent in (1, 2):
        server.submit(depend="afterok" + f":{parent}" * repeats)
    server.finish(1, 1)
    server.wait(seconds)
    for number in order:
        again(server, number)
        server.restart()
        server.wait(seconds)
        assert server.status(number) == (FREE if number == 1 else HELD)
    for number in (1, 2, 3):
        [run] = server.schedule()
        assert run.job == number
        server.up(run, "n1")
        server.end(run)


def test_a_job_whose_parent_stays_failed_says_so_and_ends_if_that_fails_again(server):
    parent = server.submit()
    child = server.submit(depend=f"afterok:{parent}")
    server.finish(parent, 1)
    requeue(server, child)
    assert server.row(child).depend == "afterok:1.head"
    assert "`job requeue 1`" in server.comment(child)
    requeue(server, parent)
    assert "waiting for its dependency afterok:1" in server.comment(child)
    server.finish(parent, 1)
    assert server.status(child) == DOOMED


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
@pytest.mark.parametrize("kind", ["after", "afterok", "afterany"])
def test_a_condition_that_was_met_is_open_again_when_both_jobs_rerun(server, order, kind):
    server.submit()
    server.submit(depend=f"{kind}:1")
    server.finish(1)
    server.finish(2, 1)
    for number in order:
        qrerun(server, number)
    assert server.status(2) == HELD
    server.finish(1)
    assert server.status(2) == FREE


def test_a_parent_that_left_the_history_counts_only_if_it_had_met_the_condition(server):
    good, bad = server.submit(), server.submit()
    ran, doomed = (server.submit(depend=f"afterok:{each}") for each in (good, bad))
    for number, status in ((good, 0), (bad, 1), (ran, 1)):
        server.finish(number, status)
    server.wait(300)
    del server.history[good], server.history[bad]
    requeue(server, ran)
    assert server.status(ran) == FREE
    assert "afterok:2.head is unmet" in server.refused(Requeue(ref(doomed))).detail


def test_a_job_waits_for_every_failed_member_of_an_array_to_succeed(server):
    parent = server.submit(array="1-2")
    child = server.submit(depend=f"afterok:{parent}[]")
    for _ in range(2):
        server.finish(parent, 1)
    requeue(server, child)
    for member in (1, 2):
        assert server.status(child) == HELD
        requeue(server, f"{parent}[{member}]")
        server.finish(parent)
    assert server.status(child) == FREE


def test_a_job_that_counts_on_others_to_name_it_still_does(server):
    last = server.submit(depend="on:2")
    first = server.submit(depend=f"beforeok:{last}")
    server.finish(first, 1)
    requeue(server, last)
    requeue(server, first)
    server.finish(first)
    assert server.status(last) == HELD
    server.finish(server.submit(depend=f"beforeok:{last}"))
    assert server.status(last) == FREE


def test_a_requeued_task_waits_for_what_its_job_depends_on(server):
    parent = server.submit()
    tasks = TaskDefinition("a", "a"), TaskDefinition("b", "b", depends_on=("a",))
    child = server.ok(composed(*tasks, depend=f"afterok:{parent}")).job
    server.finish(parent, 1)
    assert "requeue that first" in server.refused(Requeue(ref(child), task=2)).detail
    server.ok(Requeue(ref(child), task=1))
    assert server.schedule() == []
    requeue(server, parent)
    server.finish(parent)
    assert [run.task for run in server.schedule()] == [1]


def test_a_rerun_that_would_close_a_circle_is_refused(server):
    first = server.submit()
    second = server.submit(depend=f"afterany:{first}")
    server.ok(DeleteJob(ref(second)))
    server.ok(AlterJob(ref(first), depend=f"afterany:{second}"))
    assert "circle" in server.refused(Requeue(ref(second))).detail
