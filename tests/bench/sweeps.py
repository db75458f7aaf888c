"""Accepting a sweep of a million, and short tasks that fail or are not a sweep."""

import time
from statistics import median

import psutil

from tests.support.cluster import running_cluster, until
from torsion.commands.framework.session import Session
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import JobSpec
from torsion.model.job.sweeps import MAX_SWEEP_SIZE, Sweep
from torsion.model.job.task_definition import MAX_TASKS, TaskDefinition
from torsion.protocol.client.replies import Done
from torsion.protocol.client.task_requests import Cancel, CreateJob, ViewJob
from torsion.protocol.client.task_views import JobAccepted, JobWithTasks

NODES, SLOTS = 2, 8
ROUNDS = 9


def create(session, tasks, hold=False):
    request = CreateJob(JobSpec(name="bench"), tuple(tasks), submit=True, hold=hold)
    return JobRef(session.ask(request, JobAccepted).job)


def accepting(cluster, session):
    daemons = [
        psutil.Process(cluster.pids()[name]) for name in ("pbs_server", "pbs_sched", "redis")
    ]
    sweep, jobs, times = TaskDefinition("true *", sweep=Sweep(1, MAX_SWEEP_SIZE)), [], []
    before = sum(each.memory_info().rss for each in daemons)
    for _ in range(ROUNDS):
        began = time.perf_counter()
        jobs.append(create(session, [sweep], hold=True))
        times.append(time.perf_counter() - began)
    grown = sum(each.memory_info().rss for each in daemons) - before
    print(
        f"a sweep of {MAX_SWEEP_SIZE:,} is accepted in {median(times) * 1000:.1f} ms (target "
        f"1000), median of {ROUNDS}; together they grew the head's daemons by {grown / 1e6:.1f} MB"
    )
    for job in jobs:
        session.ask(Cancel(job), Done)


def rate(session, label, tasks):
    job = create(session, tasks)

    def ended():
        view = session.ask(ViewJob(job), JobWithTasks).job
        return view.phase.ended and view

    view = until(ended, timeout=1200)
    assert view.counts.finished + view.counts.failed == view.counts.total
    seconds = view.ended_at - view.submitted_at
    print(
        f"{view.counts.total:,} short tasks, {label}: {view.counts.total / seconds:.0f} a second "
        f"on {NODES * SLOTS} slots"
    )


def main(count=1000):
    with (
        running_cluster(NODES, SLOTS) as cluster,
        Session(cluster.env["TORSION_SOCKET"]) as session,
    ):
        accepting(cluster, session)
        rate(
            session,
            "every other one failing",
            [TaskDefinition("exit $((* % 2))", sweep=Sweep(1, count))],
        )
        rate(
            session,
            "each of its own",
            (TaskDefinition(f"echo {n}") for n in range(min(count, MAX_TASKS))),
        )


if __name__ == "__main__":
    main()
