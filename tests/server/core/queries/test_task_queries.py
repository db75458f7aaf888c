"""Every kind of job, seen as a holder of tasks."""

from tests.support.server import BEN, ROOT, ref
from torsion.model.errors import Code
from torsion.model.job.ranges import Ranges
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.requests import HoldJob
from torsion.protocol.client.task_requests import (
    BrowseJobs,
    Cancel,
    ListSubtasks,
    ListTasks,
    Requeue,
)
from torsion.protocol.client.task_views import JobKind, MemberCounts, Phase, Status
from torsion.server.core.jobs import retention
from torsion.server.core.queries import task_queries

SECRET = TaskDefinition("login hunter2", environment={"TOKEN": "hunter2"}, stdout="hunter2")


def browse(server, who=ROOT, **filters):
    numbers, cursor = [], 0
    while cursor is not None:
        page = server.query(BrowseJobs(cursor=cursor, **filters), who)
        numbers, cursor = numbers + [each.number for each in page.jobs], page.cursor
    return numbers


def test_the_list_is_newest_first_across_the_history_whatever_the_size_of_a_page(
    server, monkeypatch
):
    for number in range(1, 13):
        server.submit(name=f"Run{number}", **{"who": BEN} if number % 4 == 0 else {})
        if number % 3:
            server.finish(number, status=number % 2)
    server.wait(400)
    assert sorted(server.state.jobs) == [3, 6, 9, 12]
    for visits in (2000, 3, 1):
        monkeypatch.setattr(task_queries, "VISITS", visits)
        assert browse(server) == browse(server, limit=5) == list(range(12, 0, -1))
        assert browse(server, phases=(Phase.FAILED,)) == [11, 7, 5, 1]
        assert browse(server, phases=(Phase.QUEUED,), users=("ana",)) == [9, 6, 3]
        assert browse(server, name="RUN1") == [12, 11, 10, 1]
        assert browse(server, BEN) == [12, 8, 4]


def test_an_array_is_a_sweep_whose_subtasks_can_be_cancelled_and_requeued(server):
    server.submit(array="10-40:10")
    server.finish(1, 1)
    server.ok(Cancel(ref(1), 1, 3))
    assert [(each.id, each.value, each.phase) for each in server.subtasks(1)] == [
        ("1.1.1", 10, "Failed"),
        ("1.1.2", 20, "Queued"),
        ("1.1.3", 30, "Canceled"),
        ("1.1.4", 40, "Queued"),
    ]
    assert server.query(ListTasks(ref(1))).tasks[0].definition.sweep == Sweep(10, 40, 10)
    assert "the task has 1 to 4" in server.refused(Cancel(ref(1), 1, 5)).detail
    server.ok(Requeue(ref(1)))
    assert (server.overview(1).kind, server.overview(1).counts) == (JobKind.ARRAY, MemberCounts(4))


def test_a_script_is_one_basic_task_that_its_owner_can_requeue(server):
    server.finish(server.submit(name="fit", workdir="/w"), 3)
    only = server.query(ListTasks(ref(1))).tasks[0].only
    assert (only.id, only.exit_code, only.stdout) == ("1.1", 3, "head:/w/fit.o1")
    server.refused(Requeue(ref(1)), BEN)
    server.ok(Requeue(ref(1)))
    assert (server.phases(1), server.subtasks(1)[0].exit_code) == ("Queued", None)


def test_subtasks_come_in_pages_and_by_state(server):
    server.compose(
        TaskDefinition("a *", sweep=Sweep(0, 4)),
        TaskDefinition("b *"),
        TaskDefinition("c", sweep=Sweep(1, 2)),
    )
    for run in server.schedule()[:7]:
        server.end(run, run.member % 2)
    for phases, expected in (
        ((), ["1.1.1", "1.1.2", "1.1.3", "1.1.4", "1.1.5", "1.2", "1.3.1", "1.3.2"]),
        ((Phase.FAILED, Phase.RUNNING), ["1.1.1", "1.1.3", "1.1.5", "1.3.1", "1.3.2"]),
    ):
        ids, cursor = [], (0, 0)
        while cursor:
            page = server.query(ListSubtasks(ref(1), phases=phases, limit=1, cursor=cursor))
            ids, cursor = ids + [each.id for each in page.subtasks], page.cursor
        assert ids == expected
    assert [each.command for each in server.subtasks(1, cursor=(1, 5))][:2] == ["a 4", "b *"]


def test_output_and_command_lines_are_for_the_owner_and_operators(server):
    server.compose(SECRET)
    server.end(server.start(1), output=b"hunter2")
    assert server.query(ListSubtasks(ref(1)), BEN).code is Code.UNAUTHORIZED
    server.qmgr("set server query_other_jobs = True")
    seen = server.subtasks(1, BEN), server.query(ListTasks(ref(1)), BEN), server.page(BEN)
    assert "hunter2" not in repr((seen, server.state.jobs, server.view.cluster.runs))
    server.qmgr("set server operators = ben@head")
    assert server.subtasks(1, BEN)[0].output == b"hunter2"
    assert server.query(ListTasks(ref(1)), BEN).tasks[0].definition.environment == {}


def test_kept_output_stays_within_the_budget_and_leaves_room_for_failures_and_others(server):
    server.qmgr("set server history_megabytes = 1")
    server.compose(TaskDefinition("x", sweep=Sweep(1, 100)))
    for member in range(1, 101):
        server.end(server.start(1), int(member == 100), output=b"x" * 5000)
    *_, dropped, failed = server.subtasks(1)
    assert (dropped.printed, dropped.output, len(failed.output)) == (5000, b"", 4096)
    assert (
        100_000 < sum(map(len, server.history_store.kept.values())) < server.state.index.kept_bytes
    )
    assert server.state.index.kept_bytes <= (1 << 20) / 4
    server.end(server.start(server.compose(TaskDefinition("y"))), output=b"mine")
    assert server.subtasks(2)[0].output == b"mine"


def test_past_its_share_a_sweep_keeps_only_each_subtasks_state_and_output(server, monkeypatch):
    monkeypatch.setattr(retention, "_FEWEST_RUNS", 0)
    monkeypatch.setattr(retention, "_RUNS_PER_MEGABYTE", 2)
    server.qmgr("set server history_megabytes = 1")
    server.compose(TaskDefinition("x", sweep=Sweep(1, 6)), TaskDefinition("basic"))
    for member in range(1, 8):
        server.end(server.start(1), 3 * (member in (4, 5, 6)), output=b"%d" % member)
    subtasks = server.subtasks(1)
    assert [each.folded for each in subtasks] == [False, False, True] * 2 + [False]
    assert [each.exit_code for each in subtasks] == [0, 0, 0, 3, 3, None, 0]
    assert b"".join(each.output for each in subtasks) == b"1234567"
    assert server.phases(1) == "Finished " * 3 + "Failed " * 3 + "Finished"
    assert (server.row("1[3]").exit_status, server.row("1[3]").reason.kind) == (0, "run_not_kept")
    server.ok(Requeue(ref(1), 1, 6))
    server.end(server.start(1))
    silent = server.subtasks(1)[5]
    assert (silent.phase, silent.folded, silent.output) == (Phase.FINISHED, True, b"")


def test_subtasks_cancelled_while_they_waited_have_no_attempt_and_can_be_left_out(server):
    server.compose(TaskDefinition("x", sweep=Sweep(1, 3)))
    run = server.start(1)
    server.ok(Cancel(ref(1)))
    server.end(run, 271)
    assert [each.sub for each in server.subtasks(1, phases=(Phase.CANCELED,), ran=True)] == [1]
    server.ok(Requeue(ref(1)))
    assert [run.attempt for run in server.schedule()] == [2, 1, 1]


def test_a_rerun_never_shows_the_output_of_an_earlier_attempt(server):
    server.compose(TaskDefinition("x"))
    server.end(server.start(1), 1, output=b"first")
    server.ok(Requeue(ref(1)))
    assert server.subtasks(1)[0].output == b""
    server.finish(1)
    assert (server.subtasks(1)[0].output, server.phases(1)) == (b"", "Finished")


def test_a_filter_by_status_finds_what_qstat_shows(server):
    server.start(server.submit())
    server.submit(hold=True)
    server.submit(depend="afterok:1")
    server.submit(not_before=server.state.now + 1000)
    server.ok(HoldJob(ref(server.submit(array="1-2")), Ranges.parse("1-2")))
    server.submit()
    for status, letter in (
        (Status.RUNNING, "R"),
        (Status.HELD, "H"),
        (Status.WAITING, "W"),
        (Status.QUEUED, "Q"),
    ):
        shown = [row.job.number for row in server.page().rows if row.state == letter]
        assert browse(server, statuses=(status,)) == shown[::-1] != []


def test_a_task_that_aftercorr_keeps_back_or_ends_has_the_reason_that_qstat_gives(server):
    first = server.submit(array="1-2")
    second = server.submit(array="1-2", depend=f"aftercorr:{first}")
    server.finish(first, 1)
    shown = [each.reason for each in server.subtasks(second)]
    assert [each.kind for each in shown] == ["task_abandoned", "dependency_counterpart"]
    assert shown == [server.row(f"{second}[{index}]").reason for index in (1, 2)]


def test_the_tasks_past_an_arrays_limit_are_held_as_in_qstat(server):
    number = server.submit(array="1-3%1")
    server.start(number)
    assert [server.status(f"{number}[{index}]")[0] for index in (1, 2, 3)] == ["R", "H", "H"]
    assert [each.status for each in server.subtasks(number)] == ["Running", "Held", "Held"]
    assert not server.subtasks(number, statuses=(Status.QUEUED,))
    assert len(server.subtasks(number, statuses=(Status.HELD,))) == 2
    [view] = server.query(BrowseJobs()).jobs
    assert (view.counts.held, view.held_members) == (2, 0)
