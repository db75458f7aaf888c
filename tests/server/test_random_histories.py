"""Whatever users, nodes and crashes do, in any order, the server's promises hold."""

import random
from collections import Counter

import pytest

from tests.support.server import ANA, ROOT, Server, composed, job, ref
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind, PartState
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reasons import because
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import (
    AddTasks,
    Cancel,
    ListTasks,
    Requeue,
    RunOnNodes,
    SubmitJob,
)
from torsion.protocol.client.task_views import MemberCounts, Status
from torsion.protocol.scheduler import Proposal
from torsion.sched.simulator.simulation import put
from torsion.sched.state.cluster_view import ClusterView


def act(server, dice):
    state = server.state
    number = dice.randrange(1, state.next_job_number + 1)
    members = dice.choice([None, None, Ranges.parse("2-3")])
    kind = dice.choice(["after", "afterok", "afternotok", "afterany"])
    submission = job(
        dice.choice(["", "nodes=2:ppn=2", "nodes=1:gpus=1", "procs=5"]),
        array=dice.choice(["", "", "1-4%2"]),
        depend=dice.choice(["", f"{kind}:{number}"]),
        rerunnable=dice.random() < 0.5,
    )
    request = dice.choice(
        [
            submission,
            submission,
            requests.DeleteJob(ref(number), members, purge=dice.random() < 0.3),
            requests.HoldJob(ref(number), members),
            requests.ReleaseJob(ref(number), members),
            requests.RerunJob(ref(number), members, force=dice.random() < 0.5),
            requests.SignalJob(ref(number), signal=dice.choice(["suspend", "resume"])),
            requests.RunJob(ref(number)),
        ]
    )
    server.ask(request, ANA if request is submission else ROOT)


def some_tasks(dice):
    return tuple(
        TaskDefinition(
            "work *",
            name,
            dice.choice([None, Sweep(1, 3)]),
            tuple(dice.sample("abc"[: "abc".index(name)], name != "a" and dice.random() < 0.6)),
            **dice.choice([{}, {}, {"cores": 2}, {"resources": {"nodes": "2"}}]),
        )
        for name in "abc"[dice.choice([0, 0, 1]) : dice.randint(1, 3)]
    )


def act_on_tasks(server, dice):
    number = ref(max(1, server.state.next_job_number - dice.randint(1, 4)))
    task, sub = dice.choice([(0, 0), (0, 0), (1, 0), (2, 0), (1, 2)])
    creation = composed(
        *some_tasks(dice),
        submit=dice.random() < 0.8,
        depend=dice.choice(["", "", f"{dice.choice(['after', 'afterok'])}:{number.number}"]),
        max_cores=dice.choice([0, 2, 3]),
        runtime=dice.choice([0, 0, 100]),
        fail_on_task_failure=dice.random() < 0.3,
    )
    request = dice.choice(
        [
            creation,
            AddTasks(number, some_tasks(dice)),
            SubmitJob(number),
            Cancel(number, task, sub, graceful=dice.random() < 0.3),
            Requeue(number, task, sub),
            Requeue(number, task, sub),
            RunOnNodes(("n1", "n3"), TaskDefinition("uptime")),
        ]
    )
    server.ask(request)


def check_tasks(server):
    state = server.state
    for each in state.jobs.values():
        assert state.index.slots[each.number] <= (each.spec.max_cores or 99)
        for task in each.tasks:
            needed = [other for other in each.tasks if other.spec.name in task.spec.depends_on]
            unmet = [other for other in needed if len(other.succeeded) < len(other.spec.members)]
            assert task.blocked == bool(unmet and not task.over)
            assert not (task.idle and each.stopped)
    groups = [
        {shape: group.order_keys for shape, group in view.job_queue.groups.items()}
        for view in (
            server.view,
            ClusterView(map(put, [*state.jobs.values(), *state.runs.values()])),
        )
    ]
    assert groups[0] == groups[1]


def schedule(server, dice):
    """By the real policy, or by one that tries everything and leaves the refusing to the server."""
    if dice.random() < 0.5:
        server.schedule()
    for each in list(server.state.jobs.values()):
        waiting = any(task.waiting for task in each.tasks)
        if waiting and (placement := server.placement(each.number)).shares:
            server.tell("", Proposal("p", [placement]))


def report(server, dice):
    if server.state.runs:
        run = dice.choice(list(server.state.runs.values()))
        part = dice.choice(run.parts)
        if part.state is PartState.SENT and dice.random() < 0.8:
            server.up(run.id, part.node)
            return
        fates = (
            [EndKind.EXITED, EndKind.LOST]
            if part.state is PartState.UP
            else [EndKind.CANNOT_START, EndKind.NODE_FAULT]
        )
        reason = because(dice.choice(["test", "directory_unusable"]))
        server.end(run.id, dice.choice([0, 0, 1]), dice.choice(fates), reason, part.node, b"said")


def disturb(server, dice):
    if dice.random() < 0.3:
        server.restart()
    server.wait(dice.choice([5, 30, 330]), silent=dice.sample(list(server.state.nodes), 1))


@pytest.mark.parametrize("seed", range(25))
def test_no_job_vanishes_and_none_that_is_not_rerunnable_starts_twice(seed):
    dice, server = random.Random(seed), Server("n1 np=4 gpus=1\nn2 np=4\nn3 np=2 gpus=2")
    for _ in range(200):
        dice.choices([act, schedule, report, disturb], [6, 3, 10, 1])[0](server, dice)
        server.check()
    jobs = {**server.history, **server.state.jobs}
    assert sorted(jobs) == list(range(1, server.state.next_job_number))
    starts = Counter(job_id for kind, job_id in server.accounting() if kind == "S")
    assert starts
    for job_id, count in starts.items():
        assert count == 1 or jobs[ref(job_id).number].spec.rerunnable


@pytest.mark.parametrize("seed", range(20))
def test_jobs_of_tasks_keep_their_order_and_cap_and_can_always_be_seen_and_ended(seed):
    dice, server = random.Random(seed), Server("n1 np=4 gpus=1\nn2 np=4\nn3 np=2 gpus=2")
    server.qmgr("set server operators = ana@head")
    for _ in range(250):
        steps = [act_on_tasks, act, schedule, report, disturb]
        dice.choices(steps, [6, 1, 3, 12, 1])[0](server, dice)
        server.check()
        check_tasks(server)
    assert any(kind == "E" for kind, _ in server.accounting())
    for number in range(1, server.state.next_job_number):
        seen, rows = server.overview(number), server.subtasks(number)
        phases = Counter(row.phase.lower().replace("configuring", "queued") for row in rows)
        held = sum(row.status is Status.HELD for row in rows)
        assert MemberCounts(**phases, held=held) == seen.counts
        assert len(server.query(ListTasks(ref(number))).tasks) == seen.tasks
        assert len(server.page(jobs=(ref(number),), members=True).rows) == (len(rows) or 1)
        server.ask(requests.DeleteJob(ref(number), purge=True), ROOT)
    assert all(each.ended for each in server.state.jobs.values())
    assert not server.state.runs
