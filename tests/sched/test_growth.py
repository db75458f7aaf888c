"""The work of a cycle, counted in lines run, against the size of what did not change."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.support.counting import bytes_held_by, lines_run_by
from tests.support.scheduling import GB, Bench, node, nodes
from tests.support.server import Server, job
from torsion.model.job.job import Job
from torsion.protocol.scheduler import MAX_PLACEMENTS
from torsion.protocol.store.tables import Change, Table
from torsion.sched.explain.publisher import GROUPS_AT_ONCE, ReasonPublisher
from torsion.sched.state.cluster_view import ClusterView


def refill(bench, running):
    def action():
        bench.finish(running)
        assert bench.schedule()
        ReasonPublisher().update(bench.cycle())

    ReasonPublisher().update(bench.cycle())
    return lines_run_by(action)


def full_cluster(node_count=4, np=4):
    bench = Bench(*nodes(node_count, np))
    first = bench.start(walltime="1:00:00")
    while bench.view.nodes.free_slots:
        bench.now += 1
        bench.start(walltime="1:00:00")
    bench.submit(nodes=f"{node_count}:ppn={np}", walltime="1:00:00", p=1000)
    return bench, first


def test_refilling_a_slot_costs_the_same_with_a_hundred_times_the_jobs():
    def cost(jobs):
        bench, first = full_cluster()
        for n in range(jobs):
            bench.submit(f"user{n % 3}", walltime=600 * (1 + n % 2))
        return refill(bench, first)

    assert cost(10_000) < 1.1 * cost(100)


def test_refilling_a_slot_costs_the_same_with_ten_times_the_jobs_running():
    def cost(running):
        bench = Bench(*nodes(running, 64))
        first, *_ = [bench.start(ncpus=64, walltime=3600 + n) for n in range(running)]
        for _ in range(2):
            bench.submit(ncpus=64, walltime=600)
        return refill(bench, first)

    # Up to 4,096 slots, adding up every run is the quicker way.
    assert cost(1000) < 1.1 * cost(100)


def test_an_array_costs_the_same_whatever_its_size():
    def cost(members):
        bench, first = full_cluster()
        bench.submit(array=f"1-{members}", walltime=600)
        return refill(bench, first)

    assert cost(1_000_000) < 1.1 * cost(100)


def test_starting_a_job_on_an_idle_cluster_does_not_visit_every_node():
    def cost(node_count):
        bench = Bench(*nodes(node_count, 4))
        bench.start()
        return lines_run_by(bench.start)

    assert cost(2000) < 1.1 * cost(20)


def test_proposals_and_updates_of_reasons_are_bounded():
    bench = Bench(*nodes(10, 64))
    bench.submit(array="1-1000")
    assert len(bench.schedule()) == MAX_PLACEMENTS
    for n in range(5 * GROUPS_AT_ONCE):
        bench.submit(nodes="11", walltime=n + 1)
    publisher, cycle, sizes = ReasonPublisher(), bench.cycle(), []
    while not publisher.current:
        sizes.append(len(publisher.update(cycle).by_shape))
    assert max(sizes) <= 2 * GROUPS_AT_ONCE
    assert sum(sizes) == len(bench.view.job_queue.groups)


def test_a_waiting_job_costs_the_scheduler_a_fraction_of_its_row():
    server = Server()
    for n in range(1000):
        server.ok(replace(job("nodes=1,walltime=60", name=f"sample-{n}"), script=b"echo %d" % n))
    rows = server.rows[Table.JOBS].items()

    def decoded():
        return [Change(Table.JOBS, key, msgspec.msgpack.decode(row, type=Job)) for key, row in rows]

    assert bytes_held_by(lambda: ClusterView(decoded())) < bytes_held_by(decoded) / 3


def test_a_full_cluster_is_planned_without_a_look_at_the_queue():
    def cost(shapes):
        bench, _ = full_cluster()
        for n in range(shapes):
            bench.submit(walltime=n + 1)
        return lines_run_by(bench.cycle)

    assert cost(1000) == cost(10)


_BACKLOGS = {
    "walltimes": lambda n: {"walltime": 7200 + n * 7919 % 20_000},
    "memory": lambda n: {"walltime": 7200, "mem": f"{40_000 + n * 7919 % 20_000}mb"},
    "each host's memory": lambda n: {"walltime": 600, "host_mem": f"{40_000 + n}mb"},
    "both": lambda n: {"walltime": 7200 + n * 31 % 997, "mem": f"{100 + n * 7919 % 20_000}mb"},
    "over a limit": lambda n: {"walltime": 60 + n, "ncpus": 4, "user": "ben"},
}


@pytest.mark.parametrize("backlog", _BACKLOGS)
@pytest.mark.parametrize("waited", [60, 600])  # Short walltimes earn points after five minutes.
def test_a_short_job_costs_about_the_same_behind_many_shapes_as_behind_one(backlog, waited):
    """A walltime or a memory size that differs for each job makes a shape of each."""

    def cost(jobs, shapes):
        bench = Bench(node("n1", 8, 64 * GB), policy={"max_user_slots": 8})
        bench.start(user="ben", ncpus=6, mem="32gb", walltime="2:00:00")
        bench.submit("dee", ncpus=8, walltime="1:00:00", p=1023)
        for n in range(jobs):
            bench.now += 0.001
            bench.submit(**_BACKLOGS[backlog](n % shapes))
        bench.now += waited
        publisher = ReasonPublisher()

        def explain():
            bench.now += 0.01
            cycle = bench.cycle()
            publisher.outdate()
            while not publisher.current:
                publisher.update(cycle)

        def short_job():
            number = bench.start(user="cy", walltime=60)
            explain()
            bench.finish(number)
            explain()

        explain()
        short_job()
        return lines_run_by(short_job)

    assert cost(2000, 2000) < 2.6 * cost(20, 1)
