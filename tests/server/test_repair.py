"""One `qrerun --failed` reruns what failed, and revives what ended only because of that."""

import asyncio
import random
import re

import msgspec
import pytest

from tests.server.asking import asker
from tests.support.server import ANA, BEN, ROOT, composed, ref
from torsion.admin.user.remedies import remedies
from torsion.commands.framework.call import ServerRefused
from torsion.commands.repair import repair
from torsion.model.job.ranges import Ranges
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.history import ReadPipeline
from torsion.protocol.client.requests import AlterJob, DeleteJob, HoldJob, RerunJob
from torsion.protocol.client.task_requests import Requeue
from torsion.protocol.mom import ModifyRun

FREE, HELD, DOOMED = ("Q", None), ("H", None), ("C", 271)


def qrerun(server, job, who=ANA, **resources):
    request = RerunJob(ref(job), failed_only=True, resources=resources)
    return asyncio.run(repair(asker(server, who), request))


def revived(outcome):
    return [each.job for each in outcome.revived]


def run_all(server, status_of=lambda run: 0):
    """Runs jobs until none can start. Returns each (job, member) in the order of their ends."""
    ran = []
    while runs := server.schedule():
        for run in runs:
            server.up(run, server.state.runs[str(run)].parts[0].node)
            server.end(run, status_of(run))
            ran.append((run.job, run.member))
    return ran


def advice(server, job):
    return asyncio.run(remedies(asker(server), server.row(job)))


@pytest.mark.parametrize("seconds", [0, 600])
@pytest.mark.parametrize("repeats", [1, 40])  # which puts the dependencies in pages
def test_a_diamond_runs_on_in_order_and_repeats_no_success(server, seconds, repeats):
    work = server.submit("mem=1gb", array="1-3")
    server.submit(depend="afterok" + ":1" * repeats)
    server.submit(depend="afterok:1")
    server.submit(depend="afterok:2:3")
    server.submit(depend="afternotok:1")
    assert run_all(server, lambda run: -10 * (run.member == 2))[3:] == [(5, 0)]
    server.wait(seconds)
    server.restart()
    outcome = qrerun(server, work, mem="2gb")
    assert outcome.rerun == ("rerunning 1[].head (STDIN), task 2, with mem=2gb",)
    assert (revived(outcome), outcome.left) == ([2, 3, 4], [])
    assert server.row(4).depend == "afterok:2.head:3.head"
    assert [server.state.jobs[n].request.memory >> 30 for n in (1, 2)] == [2, 0]
    assert run_all(server) == [(1, 2), (2, 0), (3, 0), (4, 0)]


def test_what_someone_deleted_stays_deleted_and_what_was_held_stays_held(server):
    server.submit()
    array = server.submit(array="1-3", depend="afterok:1")
    held, deleted = server.submit(depend="afterok:1", hold=True), server.submit(depend="afterok:1")
    later = server.submit(depend="afterok:1", not_before=server.state.now + 999)
    unsubmitted = server.ok(composed(TaskDefinition("a"), submit=False, depend="afterok:1")).job
    server.ok(DeleteJob(ref("2[1]")))
    server.ok(HoldJob(ref(array), Ranges.parse("2")))
    server.ok(DeleteJob(ref(deleted)))
    server.finish(1, 1)
    assert revived(qrerun(server, 1)) == [array, held, later, unsubmitted]
    assert run_all(server) == [(1, 0), (array, 3)]
    assert "qrls 3" in server.comment(held)
    assert server.status(later) == ("W", None)


def test_a_job_that_two_failures_ended_comes_back_with_the_second_repair(server):
    one, two = server.submit(), server.submit()
    both = server.submit(depend="afterok:1:2")
    run_all(server, lambda run: 1)
    [left] = qrerun(server, one).left
    assert "`qrerun --failed 2` first" in left.refusal.detail
    assert (server.status(both), left.is_error) == (DOOMED, False)
    assert revived(qrerun(server, two)) == [both]


def test_only_the_counterparts_of_the_rerun_tasks_are_revived_down_a_chain(server):
    server.submit(array="1-3")
    server.submit(array="1-3", depend="aftercorr:1")
    server.submit(array="1-3", depend="aftercorr:2")
    run_all(server, lambda run: int(run.member > 1))
    server.wait(600)
    assert revived(qrerun(server, "1[2]")) == [2, 3]
    assert run_all(server) == [(1, 2), (2, 2), (3, 2)]
    assert revived(qrerun(server, 1)) == [2, 3]
    assert run_all(server) == [(1, 3), (2, 3), (3, 3)]
    assert server.status(3) == ("C", 0)


def test_another_users_job_is_left_to_its_owner_or_an_operator(server):
    server.qmgr("set server query_other_jobs = True")
    server.submit()
    theirs = server.submit(depend="afterok:1", who=BEN)
    server.finish(1, 1)
    [told] = asyncio.run(remedies(asker(server, BEN), server.row(theirs)))
    assert told == "once ana has rerun job 1, `qrerun --failed 2` revives this one"
    with pytest.raises(ServerRefused, match="belongs to ana"):
        qrerun(server, 1, BEN)
    [left] = qrerun(server, 1).left
    assert "ben, who can run `qrerun --failed 2`" in left.refusal.detail
    assert "belongs to ben" in server.refused(RerunJob(ref(theirs), failed_only=True)).detail
    assert qrerun(server, theirs, BEN).rerun == ("revived 2.head (STDIN)",)


def test_a_limit_stops_the_revival_and_the_same_command_goes_on_later(server):
    server.submit()
    for parent in (1, 2):
        server.submit(depend=f"afterok:{parent}")
    server.finish(1, 1)
    server.qmgr("set queue batch max_user_queuable = 2")
    outcome = qrerun(server, 1)
    assert revived(outcome) == [2]
    assert [(each.job, each.is_error) for each in outcome.left] == [(3, True)]
    run_all(server)
    assert revived(qrerun(server, 1)) == [3]
    with pytest.raises(ServerRefused, match="no task has failed"):
        qrerun(server, 1)


def test_a_rerun_over_a_limit_changes_nothing(server):
    server.qmgr("set queue batch resources_max.mem = 2gb")
    server.submit("mem=1gb")
    server.submit(depend="afterok:1")
    server.finish(1, 1)
    server.wait(600)
    with pytest.raises(ServerRefused, match="at most 2gb"):
        qrerun(server, 1, mem="4gb")
    assert not server.state.jobs
    request = RerunJob(ref(1), failed_only=True, resources={"prologue": "/tmp/mine"})
    server.qmgr("set server operators = ben@head")
    assert "only ana" in server.refused(request, BEN).detail


def test_a_rerun_that_its_account_cannot_afford_is_refused(server):
    server.qmgr("set server account_budget.chem = 2")
    server.finish(server.submit("walltime=1:00:00", account="chem"), -11)
    with pytest.raises(ServerRefused, match="slot-hours"):
        qrerun(server, 1, walltime="3:00:00")


def test_a_job_whose_request_overtook_its_parents_is_revived_all_the_same(server):
    server.submit()
    for parent in (1, 2):
        server.submit(depend=f"afterok:{parent}")
    server.finish(1, 1)

    async def with_job_2_late(body, expected):
        if isinstance(body, RerunJob) and body.job.number == 2:
            await asyncio.sleep(0)
        return await asker(server)(body, expected)

    assert revived(asyncio.run(repair(with_job_2_late, RerunJob(ref(1), failed_only=True)))) == [
        2,
        3,
    ]


def test_a_job_from_the_history_counts_against_the_quota_again(server):
    server.qmgr("set server max_user_jobs = 1")
    server.finish(server.submit(), 1)
    server.wait(600)
    server.submit()
    with pytest.raises(ServerRefused, match="max_user_jobs"):
        qrerun(server, 1)


def test_tasks_that_are_running_keep_the_limits_that_they_started_with(server):
    server.submit("walltime=600,mem=1gb", array="1-2")
    server.finish(1, -11)
    server.start(1)
    qrerun(server, 1, walltime="20:00")
    assert server.row("1[1]").job.request.walltime == 1200
    assert server.row("1[2]").job.request.walltime == 600
    server.ok(AlterJob(ref(1), fields={"resources": {"walltime": "300"}}))
    [(_, order)] = server.take_orders(ModifyRun)
    assert order.resources == {"walltime": "00:05:00", "mem": "1gb"}


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("select=2:ncpus=1:mem=1gb", {"mem": "4gb"}),
        ("nodes=1:ppn=2:mem=1gb", {"mem": "4gb"}),
        ("ncpus=2,pmem=1gb", {"mem": "4gb"}),
        ("ncpus=2,mem=1gb", {"pmem": "2gb"}),
        ("ncpus=2,host_mem=1gb", {"mem": "4gb"}),
    ],
)
def test_more_memory_takes_effect_however_the_job_had_asked(server, asked, given):
    server.finish(server.submit(asked), -10)
    qrerun(server, 1, **given)
    assert server.state.jobs[1].request.memory == 4 << 30


def test_a_job_of_tasks_goes_on_from_its_first_failure_with_the_new_resources(server):
    big = TaskDefinition("a", resources={"mem": "1gb"})
    number = server.compose(big, TaskDefinition("b"), fail_on_task_failure=True)
    server.finish(number, -10)
    qrerun(server, number, mem="2gb")
    assert server.row("1[1]").job.request.memory == 2 << 30
    assert sorted(run_all(server)) == [(1, 1), (1, 2)]


def test_an_owner_may_requeue_a_running_job_but_not_repeat_a_finished_one(server):
    run = server.start(server.submit())
    assert "operator" in server.refused(RerunJob(ref(1), force=True)).detail
    server.ok(RerunJob(ref(1)))
    server.end(run, 271)
    server.finish(1)
    assert "operator" in server.refused(RerunJob(ref(1))).detail
    server.finish(server.submit(), 1)
    assert server.refused(RerunJob(ref(2))).detail.startswith("add --failed")


def test_a_pipeline_that_an_earlier_release_stored_is_repaired(server):
    server.submit()
    server.submit(depend="afterok:1")
    server.finish(1, 1)
    server.wait(600)
    row = msgspec.to_builtins(server.history[2])
    del row["tasks"][0]["abandoned"]
    server.history[2] = msgspec.convert(row, type(server.history[2]))
    assert revived(qrerun(server, 1)) == [2]


def test_a_pipeline_of_more_than_one_page_is_repaired_whole(server):
    server.submit()
    for number in range(2, 260):
        server.submit(depend=f"afterok:{number - 1}")
    server.finish(1, 1)
    server.wait(600)
    page = server.query(ReadPipeline((ref(100),)))
    assert {99, 100, 101} <= {each.view.number for each in page.jobs}
    assert len(page.more) == 2
    assert revived(qrerun(server, 1)) == list(range(2, 260))


def test_a_pipeline_hides_the_jobs_that_the_caller_may_not_see(server):
    server.qmgr("set server query_other_jobs = False")
    server.submit()
    server.submit(depend="afterok:1", who=BEN)
    for who, seen in ((ANA, [1]), (ROOT, [1, 2])):
        assert [e.view.number for e in server.query(ReadPipeline((ref(1),)), who).jobs] == seen


def test_the_advice_for_an_abandoned_job_names_the_first_failure_and_fits_the_queue(server):
    server.qmgr("set queue batch resources_max.mem = 3gb")
    server.submit("mem=2gb")
    for parent in (1, 2):
        server.submit(depend=f"afterok:{parent}")
    server.finish(1, -10)
    assert advice(server, 3) == ["job 1 failed; ask for more with `qrerun --failed -l mem=3gb 1`"]
    assert server.status(1) == ("C", -10)
    qrerun(server, 1, mem="3gb")
    server.finish(1, -10)
    assert "more than it can have here" in advice(server, 1)[0]


@pytest.mark.parametrize("seed", range(12))
def test_following_the_advice_completes_any_pipeline_and_repeats_no_success(server, seed):
    dice, jobs = random.Random(seed), range(1, 9)
    for number in jobs:
        parents = dice.sample(range(1, number), min(number - 1, dice.randint(0, 3)))
        depend = ",".join(f"{dice.choice(('afterok', 'aftercorr'))}:{each}" for each in parents)
        server.submit(array=dice.choice(("", "1-3", "2-4")), depend=depend)
    server.ok(DeleteJob(ref(dice.choice(jobs))))
    successes = []

    def status_of(run):
        if run.attempt == 1 and dice.random() < 0.3:
            return 1
        successes.append((run.job, run.member))
        return 0

    for _ in range(40):
        run_all(server, status_of)
        server.wait(dice.choice((0, 330)))
        if not (unfinished := [each for each in jobs if server.status(each) != ("C", 0)]):
            break
        chosen = dice.choice(unfinished)
        commands = re.findall("`(.*?)`", " ".join(advice(server, chosen)[:1]))
        if not commands and server.row(chosen).job.stopped:
            server.ok(Requeue(ref(chosen)))  # It is the one that was deleted.
        for command in commands:
            if command.startswith("job requeue"):
                server.ok(Requeue(ref(command.split()[-1])))
            else:
                for each in command.split()[2:]:
                    qrerun(server, each)
    assert not unfinished
    assert len(successes) == len(set(successes))
