import copy

import pytest
from msgspec.structs import replace

from tests.support.server import Server, ref
from torsion.bus.channels.node_memory import NodeMemory
from torsion.model.cluster.node import Hardware
from torsion.model.errors import Code
from torsion.model.job.ranges import Ranges
from torsion.model.job.series import Series
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import AddTasks
from torsion.protocol.mom import (
    AckObit,
    Heartbeat,
    KillRun,
    Order,
    PartReport,
    SeriesProgress,
    StartRun,
)
from torsion.server.core.nodes import restore


def gone_back(snapshot, adopt=True):
    restore.restore(snapshot.state, "", adopt)
    snapshot.beat("n2")
    return snapshot


def started(server, number):
    run = server.propose(number)
    node, order = server.take_orders()[-1]
    slots = order.launch.run.parts[0].slots
    return node, order.launch, PartReport(run, f"spool-{node}", up=True, slots=slots)


def test_a_job_that_was_waiting_in_the_outdated_store_is_shown_running_and_ends_as_usual():
    server = Server()
    number = server.submit(rerunnable=False)
    snapshot = copy.deepcopy(server)
    node, launch, report = started(server, number)
    server = gone_back(snapshot)
    server.beat(node, [report])  # It has yet to hear of the restore.
    assert server.status(number) == ("H", None)
    server.beat(node, [report], launches=(launch,))
    assert server.status(number) == ("R", None)
    assert server.state.nodes[node].unknown_slots == ()
    server.end(report.run, 3)
    assert server.status(number) == ("C", 3)
    server.check()


def test_a_job_that_the_store_never_knew_is_made_again_and_cannot_be_rerun():
    server = Server()
    snapshot = copy.deepcopy(server)
    number = server.submit(name="later")
    node, launch, report = started(server, number)
    server = gone_back(snapshot)
    for _ in range(2):
        server.beat(node, [report], launches=(launch,))
    assert (server.status(number), server.state.jobs[number].spec.name) == (("R", None), "later")
    assert server.ask(requests.RerunJob(ref(number))).code is not Code.INTERNAL
    assert server.status(number) == ("R", None)
    server.end(report.run, 0)
    assert server.status(number) == ("C", 0)
    server.check()


def test_a_node_cannot_make_up_a_job():
    server = Server()
    snapshot, restored = copy.deepcopy(server), copy.deepcopy(server)
    node, launch, report = started(server, server.submit())
    snapshot.beat(node, [report], launches=(launch,))
    gone_back(restored, adopt=False).beat(node, [report], launches=(launch,))
    assert (snapshot.state.jobs, restored.state.jobs) == ({}, {})


def test_only_the_node_that_runs_the_script_speaks_for_a_run():
    server = Server()
    snapshot = copy.deepcopy(server)
    node, launch, _ = started(server, server.submit())
    server = gone_back(snapshot)
    server.beat("n2" if node == "n1" else "n1", launches=(launch,))
    assert server.state.jobs == {}


def after_the_store_lost(submit, count):
    """Starts that many members of a job, and returns a server that has never heard of it."""
    server = Server()
    snapshot, number = copy.deepcopy(server), submit(server)
    runs = [started(server, number) for _ in range(count)]
    return gone_back(snapshot), number, runs


def tell_of(server, runs, with_launches=True):
    for node in {node for node, _, _ in runs}:
        _, launches, reports = zip(*(run for run in runs if run[0] == node), strict=True)
        server.beat(node, reports, launches=launches * with_launches)
    server.check()


def an_array(server):
    return server.submit(array="2-20:2")


def three_tasks(server):
    sweep = TaskDefinition("b *", name="b", sweep=Sweep(1, 3))
    return server.compose(TaskDefinition("a", name="a"), sweep, TaskDefinition("c", name="c"))


def test_the_running_members_of_an_unknown_array_are_adopted_and_the_others_never_start():
    server, number, runs = after_the_store_lost(an_array, 6)
    tell_of(server, runs[:4])
    tell_of(server, runs[4:], with_launches=False)
    assert not [order for _, order in server.take_orders() if isinstance(order, KillRun)]
    tell_of(server, runs)
    assert [server.status(f"{number}[{n}]")[0] for n in (2, 12, 14)] == ["R", "R", "C"]
    assert server.row(f"{number}[14]").reason.kind == "lost_with_store"
    assert server.schedule() == []
    for status, (_, _, report) in enumerate(runs):
        server.end(report.run, status)
    task = server.state.jobs[number].tasks[0]
    assert [list(each) for each in (task.succeeded, task.failed)] == [[2], [4, 6, 8, 10, 12]]
    assert server.state.jobs[number].ended
    refusal = server.ask(requests.RerunJob(ref(f"{number}[]"), failed_only=True))
    assert "submit it anew" in refusal.detail


@pytest.mark.parametrize(("seconds", "adopted"), [(5, True), (400, False)])
def test_a_late_node_reopens_a_remade_job_unless_that_is_in_the_history(seconds, adopted):
    server, number, runs = after_the_store_lost(an_array, 2)
    tell_of(server, runs[:1])
    server.end(runs[0][2].run)
    server.wait(seconds)
    tell_of(server, runs[1:])
    assert (number in server.state.jobs, len(server.state.runs)) == (adopted, adopted)
    assert not [order for _, order in server.take_orders() if isinstance(order, KillRun)]


@pytest.mark.parametrize("order", [(4, 2, 0), (0, 2, 4), (2, 4, 0)])
def test_an_unknown_job_of_tasks_is_put_together_in_any_order(order):
    server, number, runs = after_the_store_lost(three_tasks, 5)
    for count in range(1, 4):
        tell_of(server, [runs[each] for each in order[:count]])
        assert server.phases(number).lower().count("running") == count
    assert server.phases(number).lower() == "running canceled running canceled running"
    assert [task.spec.name for task in server.state.jobs[number].tasks] == ["a", "b", "c"]
    for each in order:
        server.end(runs[each][2].run)
    assert server.state.jobs[number].ended
    server.check()


def test_a_task_that_was_added_after_the_store_s_last_commit_is_adopted():
    server = Server()
    number = server.compose(TaskDefinition("a"))
    snapshot = copy.deepcopy(server)
    server.ok(AddTasks(ref(number), (TaskDefinition("b"),)))
    runs = [started(server, number) for _ in range(2)]
    tell_of(server := gone_back(snapshot), runs)
    assert server.phases(number).lower() == "running running"


def test_a_member_that_the_outdated_store_holds_is_adopted():
    server = Server()
    number = an_array(server)
    snapshot, run = copy.deepcopy(server), started(server, number)
    snapshot.ok(requests.HoldJob(ref(f"{number}[2]")))
    tell_of(server := gone_back(snapshot), [run])
    assert server.status(f"{number}[2]") == ("R", None)


def test_a_node_remembers_its_launches_through_a_restart_in_a_file_of_bounded_size(tmp_path):
    server = Server()
    node, launch, report = started(server, server.submit())
    memory = NodeMemory(tmp_path, node)
    memory.note(Order(1, 1, StartRun(launch, "")))
    size = (tmp_path / "launches").stat().st_size
    for number in range(2, 2500):
        run = replace(launch.run, id=replace(report.run, job=number))
        memory.note(Order(1, number, StartRun(replace(launch, run=run), "")))
        memory.note(Order(1, number, AckObit(run.id)))
    with (tmp_path / "launches").open("ab") as file:
        assert file.tell() < 1100 * size
        file.write(bytes(100))

    heartbeat = Heartbeat("spool", 0, Hardware(), [report])
    assert NodeMemory(tmp_path, node).add_to(heartbeat).launches == (launch,)


def test_a_series_is_adopted_as_its_last_member_once_no_other_can_follow(tmp_path):
    server, number, [(node, launch, report)] = after_the_store_lost(an_array, 1)
    series = Series(2, Ranges.parse("4-10:2"), 0, 2, 0.2, 0)
    NodeMemory(tmp_path, node).note(
        Order(1, 1, StartRun(replace(launch, run=replace(launch.run, series=series)), ""))
    )
    memory = NodeMemory(tmp_path, node)
    for member, may_follow, running in ((4, 3, []), (6, 0, [6])):
        progress = SeriesProgress(2, may_follow)
        parts = [replace(report, run=report.run.of_member(member), series=progress)]
        heartbeat = memory.add_to(Heartbeat("spool", 0, Hardware(), parts))
        server.beat(node, parts, launches=heartbeat.launches)
        assert [run.id.member for run in server.state.runs_of(number)] == running
    server.check()
