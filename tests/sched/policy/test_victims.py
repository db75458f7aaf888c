"""The choice of victims, against a search of every set of them."""

import random
from itertools import combinations

import pytest

from tests.support.scheduling import EPOCH, GB, Bench, node, nodes, queue
from torsion.model.cluster.reservation import Reservation
from torsion.model.resources.placement import FreeResources, place

QUEUES = queue("scavenger"), queue("owners", {"preempts": "scavenger"})
REQUESTS = [
    {"ncpus": 1}, {"ncpus": 2}, {"ncpus": 3, "mem": "10gb"}, {"ncpus": 6}, {"procs": 5},
    {"nodes": "2:ppn=2"}, {"nodes": "1:ppn=1:gpus=1"}, {"select": "1:ncpus=4+1:ncpus=1:ngpus=1"},
    {"mem": "12gb"},
]  # fmt: skip


def victims_of(bench, **request):
    number = bench.submit(queue="owners", **request)
    found = [each for each in bench.cycle().placements if each.job == number]
    return number, sorted(victim.job for victim in found[0].victims) if found else None


def fill(bench, widths, **request):
    numbers = []
    for width in widths:
        bench.now += 1
        numbers.append(bench.start(queue="scavenger", ncpus=width, **request))
    return numbers


def best_by_brute_force(bench, request, candidates):
    def fits_without(gone):
        rooms = {name: FreeResources.whole(row) for name, row in bench.cluster.nodes.items()}
        for run in bench.cluster.runs.values():
            for part in run.parts if run.id.job not in gone else ():
                room = rooms[part.node]
                room.slots -= len(part.slots)
                room.gpus -= len(part.gpus)
                room.memory -= part.memory
        return place(request, rooms.values())

    for size in range(len(candidates) + 1):
        if enough := [each for each in combinations(candidates, size) if fits_without(each)]:
            return list(max(enough))
    return None


@pytest.mark.parametrize("seed", range(60))
def test_the_victims_are_the_fewest_and_then_the_youngest_that_will_do(seed):
    rng = random.Random(seed)
    bench = Bench(*(node(f"n{n}", 6, 16 * GB, gpus=1) for n in range(3)), *QUEUES)
    for _ in range(12):
        bench.now += 1
        name = rng.choice(["scavenger"] * 5 + ["batch"])
        number = bench.submit(queue=name, **rng.choice(REQUESTS))
        if not bench.schedule():
            bench.finish(number)
    candidates = [n for n, job in bench.cluster.jobs.items() if job.queue == "scavenger"]

    number, victims = victims_of(
        bench, **rng.choice([*REQUESTS, {"procs": 13}, {"nodes": "2:ppn=6"}])
    )

    assert victims == best_by_brute_force(bench, bench.cluster.jobs[number].request, candidates)


def test_among_many_nodes_one_wide_old_victim_beats_several_young_ones():
    bench = Bench(*nodes(60, 8), *QUEUES)
    wide = fill(bench, [8, 8])
    fill(bench, [1] * 8 * 58)
    assert victims_of(bench, ncpus=5)[1] == wide[1:]


def test_among_many_nodes_the_youngest_go():
    bench = Bench(*nodes(60, 4), *QUEUES)
    numbers = fill(bench, [1] * 240)
    assert victims_of(bench, procs=6)[1] == numbers[-6:]


def test_room_that_is_free_on_many_nodes_is_used_before_any_victim():
    bench = Bench(*nodes(60, 4), *QUEUES)
    numbers = fill(bench, [3] * 60)
    assert victims_of(bench, procs=64)[1] == numbers[-2:]


def test_nobody_is_preempted_on_a_node_that_is_about_to_be_reserved():
    bench = Bench(*nodes(2, 4), *QUEUES)
    older, _ = fill(bench, [4, 4])
    bench.put(Reservation("repair", ("n2",), EPOCH + 600))
    assert victims_of(bench, ncpus=4, walltime=3600)[1] == [older]


def test_nobody_is_preempted_for_a_job_that_is_over_its_own_limit():
    bench = Bench(
        node("n1"), QUEUES[0], queue("owners", {"preempts": "scavenger", "max_running": 1})
    )
    bench.start(queue="owners")
    fill(bench, [3])
    assert victims_of(bench)[1] is None


@pytest.mark.parametrize(("ahead", "preempts"), [("owners", False), ("batch", True)])
def test_a_preemptor_takes_no_room_that_is_kept_for_another_preemptor(ahead, preempts):
    bench = Bench(node("n1"), *QUEUES)
    bench.start(walltime=600)
    fill(bench, [3], walltime=600)
    bench.submit(queue=ahead, ncpus=4, walltime=600)
    bench.now += 1
    assert bool(victims_of(bench, walltime=3600)[1]) == preempts
