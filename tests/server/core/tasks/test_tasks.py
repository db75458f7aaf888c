"""Jobs of tasks: what is accepted, what runs when, and how they end."""

import msgspec
import pytest

from tests.support.server import ANA, BEN, ROOT, composed, ref
from torsion.formats.reasons import sentence
from torsion.model.errors import Code
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import MAX_TASKS, TaskDefinition
from torsion.model.reasons import because
from torsion.model.resources.placement import NodeAllocation
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import AddTasks, Cancel, Requeue, RunOnNodes, SubmitJob
from torsion.protocol.client.task_views import MemberCounts, Phase
from torsion.protocol.mom import KillRun, StartRun
from torsion.protocol.scheduler import Placement, Proposal
from torsion.protocol.store import commits
from torsion.protocol.store.tables import Table


def task(name="", *depends_on, size=0, **fields):
    return TaskDefinition("work *", name, Sweep(1, size) if size else None, depends_on, **fields)


def run_all(server, failing=()):
    """Until nothing can start. Returns the members in the order of their starts."""
    members = []
    while started := server.schedule():
        for run in started:
            server.end(run, int(run.member in failing))
            members.append(run.member)
    return members


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([task("prepare"), task("b", "prepar")], "no task named 'prepar' to depend on (did you"),
        ([task("a", "c"), task("b", "a"), task("c", "B")], "cycle, a -> c -> b -> a"),
        ([task("a", "a")], "cycle, a -> a"),
        ([task("a", "")], "no task named ''"),
        (
            [task(), TaskDefinition("x", sweep=Sweep(9, 0))],
            "task 2 of these: the range 9-0 runs backwards",
        ),
        ([TaskDefinition(" ")], "needs a command line"),
        ([TaskDefinition("x" * 40_000)], "the limit is 32768"),
        ([task("a\nb")], r"'a\nb' may have at most 80 printable"),
        ([task(cores=5)], "cannot locate feasible nodes"),
        ([task(cores=4)], "capped at 3"),
        ([task(runtime=7200)], "at most 01:00:00"),
        ([task(workdir=r"\\head\Apps")], "path_map does not cover"),
        ([task(valid_exit_codes="1-3")], "write them as 0,2..5"),
        ([task(environment={"A=B": "1"})], "cannot be an environment variable"),
        ([task(size=51)], "max_user_queuable"),
        ([task(runtime=n) for n in range(40)], "32 different"),
        ([task()] * (MAX_TASKS + 1), "the limit is 1000"),
        ([], "no task to"),
    ],
)
def test_a_bad_task_is_refused_with_its_cause_and_nothing_is_half_created(server, tasks, cause):
    server.qmgr("set queue batch resources_max.walltime = 1:00:00, max_user_queuable = 50")
    assert cause in server.refused(composed(*tasks, max_cores=3)).detail
    assert server.compose(submit=False, max_cores=3) == 1
    assert cause in server.refused(AddTasks(ref(1), tuple(tasks))).detail


def test_a_job_waits_until_it_is_submitted_and_only_its_owner_says_what_it_runs(server):
    number = server.compose(submit=False)
    assert "no task" in server.refused(SubmitJob(ref(number))).detail
    for who in (BEN, ROOT):
        assert server.refused(AddTasks(ref(number), (task(),)), who).code is Code.UNAUTHORIZED
    assert server.ok(AddTasks(ref(number), (task(), task()))).tasks == (1, 2)
    server.ok(Cancel(ref(number), 1))
    server.refused(requests.RunJob(ref(number)), ROOT)
    assert (server.schedule(), server.phases(number)) == ([], "Canceled Configuring")
    server.ok(SubmitJob(ref(number)))
    assert run_all(server) == [2]
    assert "has ended" in server.refused(AddTasks(ref(number), (task(),))).detail
    assert "came from qsub" in server.refused(AddTasks(ref(server.submit()), (task(),))).detail


def test_a_task_waits_for_all_the_tasks_of_a_name(server):
    server.compose(task("sum", "Part"), task("part", size=2), task("part"))
    *others, last = server.schedule()
    for run in others:
        server.end(run)
    assert server.schedule() == []
    assert "task sum waits for part" in server.comment(1)
    server.end(last)
    assert run_all(server) == [1]
    assert (server.overview(1).phase, server.status(1)) == (Phase.FINISHED, ("C", 0))


def test_a_failure_cancels_its_dependants_and_requeueing_it_brings_them_back(server):
    server.compose(task("a", size=3), task("b", "a"), task("c", "b"), task("apart"))
    run_all(server, failing={2})
    assert server.phases(1) == "Finished Failed Finished Canceled Canceled Finished"
    assert "depends on b (task 2), which was canceled" in server.comment("1[5]")
    assert "Failed: 1.1.2; `task view 1.1.2`" in server.comment(1)
    assert "requeue that first" in server.refused(Requeue(ref(1), 3)).detail
    server.wait(400)
    assert server.overview(1).phase is Phase.FAILED
    assert 1 in server.history
    server.ok(Requeue(ref(1), 1, 2))
    assert run_all(server) == [2, 4, 5]
    assert [each.attempt for each in server.subtasks(1)] == [1, 2, 1, 1, 1, 1]
    assert "nothing in job 1 has failed" in server.refused(Requeue(ref(1))).detail


def test_the_scheduler_and_the_server_both_keep_to_the_cap(server):
    server.compose(task(cores=2), task(size=9), max_cores=3)
    other = server.compose(task(size=9), max_cores=3)
    started = server.schedule()
    assert [(run.job, run.task) for run in started] == [(1, 1), (1, 2), *[(other, 1)] * 3]
    assert server.propose(1) is None
    server.refused(requests.RunJob(ref(1)), ROOT)
    server.ok(requests.AlterJob(ref(1), fields={"max_cores": 4}))
    assert len(server.schedule()) == 1
    assert (
        "needs 2 cores" in server.refused(requests.AlterJob(ref(1), fields={"max_cores": 1})).detail
    )


def test_the_server_refuses_a_placement_that_is_not_the_tasks_size_or_turn(server):
    server.compose(task("a", cores=2), task("b", "a"))
    shape = server.state.jobs[1].shape
    wrong = [
        Placement(1, task_id, task_id, shape, (NodeAllocation("n1", 1),)) for task_id in (1, 2, 3)
    ]
    server.tell("", Proposal("p", wrong))
    assert not server.state.runs


def test_subtasks_obey_limits_and_holds_and_are_charged_by_their_own_size(server):
    server.qmgr("set server max_user_slots = 4")
    server.compose(task(size=9, cores=2))
    server.ok(requests.HoldJob(ref(1)))
    assert server.schedule() == []
    server.ok(requests.ReleaseJob(ref(1), Ranges.parse("3-9")))
    first, second = server.schedule()
    assert (first.member, second.member) == (3, 4)
    server.up(first, server.state.runs[str(first)].parts[0].node)
    server.wait(10)
    server.end(first)
    assert server.state.consumption["user:ana"].slot_seconds == 20
    record = server.written(commits.Accounted)[-1].text
    assert record.startswith("E;1[3].head;")
    assert "Resource_List.ncpus=2" in record


def test_a_tasks_valid_exit_codes_replace_the_jobs(server):
    server.compose(task(size=2), task(valid_exit_codes="1"), valid_exit_codes="0,2..5")
    for run, status in zip(server.schedule(), (3, 1, 0), strict=True):
        server.end(run, status)
    assert server.phases(1) == "Finished Failed Failed"
    assert "code 0, and the valid ones are 1" in sentence(server.subtasks(1)[2].reason)


def test_the_first_failure_stops_a_job_that_asked_for_that(server):
    server.compose(task(size=5), fail_on_task_failure=True, max_cores=2)
    first, second = server.schedule()
    server.end(second, 1)
    assert [order.run for _, order in server.take_orders(KillRun)] == [first]
    server.end(first, 271)
    assert server.overview(1).counts == MemberCounts(failed=1, canceled=4)
    assert server.overview(1).phase is Phase.FAILED
    assert "since task 1.1.2" in server.comment(1)


def test_a_jobs_run_time_counts_from_its_first_start_also_across_a_restart(server):
    server.compose(task(size=3), runtime=60, max_cores=1)
    server.wait(100)
    first = server.start(1)
    assert server.take_orders()[0][1].launch.spec.resources == {"walltime": "00:01:00"}
    server.wait(40)
    server.end(first)
    second = server.start(1)
    server.restart()
    server.wait(20)
    server.end(second, 271)
    assert (server.overview(1).phase, server.phases(1)) == ("Failed", "Finished Canceled Canceled")
    server.ok(Requeue(ref(1)))
    server.wait(5)
    assert run_all(server) == [2, 3]


def test_a_graceful_cancel_lets_runs_finish_but_starts_none_again(server):
    server.compose(task(size=3), max_cores=2)
    first, second = server.start(1), server.start(1)
    server.ok(Cancel(ref(1), graceful=True, message="wrong input"))
    assert server.take_orders(KillRun) == []
    server.end(first)
    server.end(second, kind=EndKind.LOST, reason=because("run_interrupted"))
    assert (server.overview(1).phase, server.phases(1)) == (
        "Canceled",
        "Finished Canceled Canceled",
    )
    assert server.comment(1).endswith("ana@head: wrong input")


def test_a_requeue_straight_after_a_cancel_includes_what_is_still_dying(server):
    server.compose(task(size=2), max_cores=1)
    run = server.start(1)
    server.ok(Cancel(ref(1)))
    server.ok(Requeue(ref(1)))
    server.end(run, 271)
    assert run_all(server) == [1, 2]
    assert server.overview(1).phase is Phase.FINISHED


def test_a_requeue_obeys_the_queues_limits(server):
    server.qmgr("set queue batch max_user_queuable = 3")
    server.ok(Cancel(ref(server.compose(task(size=2)))))
    server.compose(task(size=2))
    assert server.refused(Requeue(ref(1))).code is Code.USER_QUEUE_FULL


def test_another_job_waits_for_the_end_of_one_that_may_still_grow(server):
    first = server.compose(submit=False)
    child = server.submit(depend=f"afterok:{first}")
    server.ok(AddTasks(ref(first), (task(),)))
    server.ok(SubmitJob(ref(first)))
    assert server.status(child) == ("H", None)
    server.finish(first)
    assert server.status(child) == ("Q", None)
    empty = server.compose(submit=False)
    orphan = server.ok(composed(submit=False, depend=f"afterok:{empty}")).job
    server.ok(Cancel(ref(empty)))
    assert server.overview(orphan).phase is Phase.CANCELED


def test_a_sweep_of_a_million_is_one_small_row_however_its_failures_are_scattered(make_server):
    server = make_server("n1 np=32")
    server.compose(task(size=1_000_000))
    row = server.rows[Table.JOBS]
    assert len(row["1"]) < 600
    assert len(server.writes) < 10
    for _ in range(32):
        for run in server.schedule():
            server.end(run, run.member % 2)
    (sweep,) = server.state.jobs[1].tasks
    assert len(sweep.failed) == 512
    assert len(sweep.failed.spans) == len(sweep.succeeded.spans) == 1
    assert len(row["1"]) < 1000
    assert not server.state.runs
    server.ok(Requeue(ref(1)))
    assert [run.member for run in server.schedule()][:3] == [1, 3, 5]
    assert len(msgspec.msgpack.encode(server.state.jobs[1])) < 127_000  # a bit for each
    assert len(server.state.runs) == 32
    server.ok(requests.DeleteJob(ref(1), purge=True), ROOT)
    server.wait(400)


def test_the_scheduler_knows_whose_each_command_is(server):
    server.qmgr("set server operators = ana@head, operators += ben@head")
    request = RunOnNodes(("n1",), TaskDefinition("uptime"))
    numbers = [server.ok(request, who).job for who in (ANA, BEN)]
    jobs = [server.view.jobs[number] for number in numbers]
    assert [(each.user, each.task(1).shape.user) for each in jobs] == [("ana",) * 2, ("ben",) * 2]


def test_a_command_runs_at_once_only_for_an_operator_and_only_as_them(make_server):
    server = make_server("\n".join(f"n{n} np=1" for n in range(1, 71)))
    request = RunOnNodes(tuple(server.state.nodes), TaskDefinition("uptime"))
    assert server.refused(request).code is Code.UNAUTHORIZED
    assert "root may not run jobs" in server.refused(request, ROOT).detail
    server.qmgr("set server operators = ana@head, max_user_run = 1\nset queue batch enabled = f")
    server.wait(30, silent=["n2"])
    number = server.ok(request).job
    server.wait(1, silent=["n2"])
    starts = server.take_orders(StartRun)
    assert {node for node, _ in starts} == set(server.state.nodes) - {"n2"}
    assert {order.launch.owner for _, order in starts} == {ANA}
    assert "node n2 is down" in sentence(server.subtasks(number)[1].reason)
    server.qmgr("set queue batch enabled = t")
    server.submit(exclusive=True)
    assert len(server.schedule()) == 1
    assert "clusrun" in server.refused(Requeue(ref(number))).detail


def test_a_requeued_job_waits_again_for_its_parent_and_stays_under_an_operators_hold(server):
    parent = server.compose(task())
    child = server.ok(composed(task(), depend=f"afterok:{parent}")).job
    server.finish(parent, 1)
    server.ok(Requeue(ref(parent)))
    server.ok(Requeue(ref(child)))
    assert [run.job for run in server.schedule()] == [parent]
    server.ok(requests.HoldJob(ref(child), kinds="o"), ROOT)
    server.ok(Cancel(ref(child)))
    assert server.refused(Requeue(ref(child))).code is Code.UNAUTHORIZED


def test_jobs_with_no_task_yet_count_against_the_queues_limit(server):
    server.qmgr("set queue batch max_user_queuable = 1")
    number = server.compose(submit=False)
    assert server.refused(composed(submit=False)).code is Code.USER_QUEUE_FULL
    server.ok(AddTasks(ref(number), (task(),)))


def test_a_page_of_qstat_carries_a_large_job_once_and_finds_its_runs_directly(server):
    server.compose(*[task()] * 300, task(size=1_000_000))
    server.start(1)
    page = server.page(members=True)
    assert len(page.rows) > 50
    assert sum(len(row.job.tasks) for row in page.rows) == 300 + len(page.rows)
    running = server.page(members=True, where=requests.JobFilter(states="RE"))
    assert ([row.id for row in running.rows], running.cursor) == (["1[1].head"], None)
    server.ok(requests.DeleteJob(ref(1), purge=True), ROOT)
    server.wait(400)


def test_a_lost_task_is_skipped_if_what_it_depends_on_has_failed_since(server):
    number = server.compose(task("a"), task("b", "a"))
    server.end(*server.schedule())
    [dependant] = server.schedule()
    server.ok(requests.RerunJob(ref(number), Ranges.parse("1")), ROOT)
    server.end(*server.schedule(), status=3)

    server.end(dependant, kind=EndKind.LOST, reason=because("run_interrupted"))

    assert server.phases(number) == "Failed Canceled"
    assert server.overview(number).phase is Phase.FAILED
