"""A bug that one job brings out stops neither the server, nor the scheduler, nor any other job."""

import pytest

from tests.support.server import ref
from torsion.model.job.job import Job
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.requests import DeleteJob
from torsion.protocol.store.commits import Mail, Traced
from torsion.protocol.store.tables import Table
from torsion.sched.explain.publisher import ReasonPublisher
from torsion.sched.policy.backfill import Backfill
from torsion.sched.policy.cycle import run_cycle
from torsion.sched.policy.demands import Demands
from torsion.sched.policy.limits import Limits
from torsion.sched.state.job_queue import JobQueue
from torsion.server.core.depend import dependencies, dependency_pages, dependency_rules
from torsion.server.core.jobs import transitions
from torsion.server.core.nodes import heartbeats
from torsion.server.core.run import stop


@pytest.fixture
def server(server):
    server.faults = []
    return server


@pytest.fixture
def plant_bug(monkeypatch):
    """The function does its work and then raises, if it was given that job."""

    def plant(owner, name, number):
        sound = getattr(owner, name)

        def buggy(*arguments):
            result = sound(*arguments)
            if number is None or any(isinstance(a, Job) and a.number == number for a in arguments):
                raise ZeroDivisionError
            return result

        monkeypatch.setattr(owner, name, buggy)

    return plant


def test_a_dependant_that_hits_a_bug_is_reported_once_and_settled_when_that_is_over(
    server, plant_bug, monkeypatch
):
    parent = server.submit()
    bad, good = (server.submit(depend=f"afterok:{parent}") for _ in range(2))
    plant_bug(dependency_pages, "save_one", bad)
    server.finish(parent)
    server.wait(900)
    assert [server.row(each).state for each in (parent, bad, good)] == ["C", "H", "Q"]
    [fault], [mail] = server.faults, server.written(Mail)
    assert (fault.subject, "ZeroDivisionError" in fault.text) == ("job 2", True)
    assert "job 2" in mail.body
    assert "internal error" in [w for w in server.written(Traced) if w.job == bad][-1].line.text
    server.restart()
    server.wait(5)
    monkeypatch.undo()
    server.wait(65)
    assert server.row(bad).state == "Q"
    assert parent not in server.state.jobs


def test_a_parent_that_hits_a_bug_holds_up_only_its_own_dependants(server, plant_bug, monkeypatch):
    parents = [server.submit(), server.submit()]
    children = [server.submit(depend=f"afterok:{parent}") for parent in parents]
    plant_bug(dependency_rules, "holds", parents[0])
    for parent in parents:
        server.finish(parent)
    server.wait(400)
    assert [server.row(child).state for child in children] == ["H", "Q"]
    assert len(server.faults) == 1
    monkeypatch.undo()
    server.wait(65)
    assert server.row(children[0]).state == "Q"


def test_a_timer_that_hits_a_bug_is_undone_and_the_others_run(server, plant_bug, monkeypatch):
    bad, good = (server.submit(not_before=server.state.now + 10) for _ in range(2))
    plant_bug(transitions, "save", bad)
    server.wait(100)
    assert [server.row(each).state for each in (bad, good)] == ["W", "Q"]
    monkeypatch.undo()
    server.wait(65)
    assert (server.row(bad).state, len(server.faults)) == ("Q", 1)


def test_a_job_that_cannot_be_stopped_or_archived_blocks_no_other(server, plant_bug):
    bad, good = (server.compose(TaskDefinition("work"), runtime=60) for _ in range(2))
    for number in (bad, good):
        server.start(number)
    plant_bug(stop, "stop_job", bad)
    plant_bug(dependency_pages, "whole", bad)
    server.wait(120)
    assert [bool(server.state.jobs[each].stopped) for each in (bad, good)] == [False, True]
    for run in list(server.state.runs.values()):
        server.end(run.id)
    server.wait(305)
    assert list(server.state.jobs) == [bad]


@pytest.mark.parametrize(
    ("owner", "name"), [(dependencies, "settle"), (heartbeats, "check_silence")]
)
def test_a_bug_that_is_no_jobs_own_stops_no_other_work(server, plant_bug, owner, name):
    plant_bug(owner, name, None)
    server.finish(server.submit())
    server.wait(305)
    assert (list(server.history), len(server.faults)) == ([1], 1)


def test_a_row_that_cannot_be_loaded_is_kept_and_reported_and_the_rest_are_served(server):
    run = server.start(server.submit())
    other, row = server.submit(), server.rows[Table.JOBS].pop(str(run.job))
    server.restart()
    assert [fault.subject for fault in server.faults] == [f"row {run} of runs"]
    server.ok(DeleteJob(ref(other)))
    server.rows[Table.JOBS][str(run.job)] = row
    server.restart()
    assert server.row(run.job).state == "R"


@pytest.mark.parametrize(
    ("owner", "name"), [(Demands, "of"), (Limits, "claims"), (JobQueue, "points")]
)
def test_the_scheduler_passes_over_a_job_that_hits_a_bug_and_says_so(
    server, monkeypatch, owner, name
):
    sound = getattr(owner, name)

    def buggy(self, subject, *rest):
        1 / (getattr(subject, "shape", subject).request.walltime - 60)
        return sound(self, subject, *rest)

    monkeypatch.setattr(owner, name, buggy)
    bad, good = server.submit("walltime=60"), server.submit()
    assert [run.job for run in server.schedule()] == [good]
    server.tell("", ReasonPublisher().update(run_cycle(server.view, server.state.now)))
    assert "internal error" in server.comment(bad)
    server.ok(DeleteJob(ref(bad)))


def test_a_job_that_cannot_be_booked_keeps_no_other_from_starting(server, plant_bug):
    server.start(server.submit("walltime=60"))
    server.submit("nodes=2:ppn=4")
    small = server.submit()
    plant_bug(Backfill, "fit_later", None)
    assert [run.job for run in server.schedule()] == [small]
    assert len(server.view.job_queue.faults) == 1
