"""Jobs that have waited long go first, in their order of arrival."""

import pytest

from tests.support import scheduling as site
from tests.support.scheduling import Bench, node, queue
from torsion.model.cluster.fair_share_usage import FairShareUsage
from torsion.protocol.client.sched_queries import Explain
from torsion.sched.simulator.metrics import measure
from torsion.sched.simulator.simulation import Simulation

HOUR = 3600


def with_heavy_user(slots=1, **policy):
    bench = Bench(node("n1", slots), queue("express", {"Priority": 20}), policy=policy)
    bench.put(FairShareUsage("user", "ana", 1e9, bench.now))
    return bench


@pytest.mark.parametrize(
    ("policy", "hours", "first"),
    [
        ({}, 7, 2),
        ({}, 9, 1),
        ({"priority_overdue_time": "0"}, 9, 2),
        ({"priority_overdue_time": "1:00:00"}, 2, 1),
        ({"fairshare_user_target.ana": 10}, 9, 2),
    ],
)
def test_fair_share_holds_a_job_back_only_until_it_is_overdue(policy, hours, first):
    bench = with_heavy_user(**policy)
    bench.submit("ana", walltime=HOUR)
    bench.now += hours * HOUR
    bench.submit("ben", walltime=HOUR)
    assert bench.schedule() == [first]


def test_why_shows_the_points_for_being_overdue_and_they_add_up():
    bench = with_heavy_user()
    bench.start(user="ben")
    job = bench.submit("ana", walltime=HOUR)
    bench.submit("ben")
    bench.now += 9 * HOUR
    explanation = bench.ask(Explain(job))
    group = bench.view.job_queue.group_of(bench.view.jobs[job].task(1))
    assert explanation.points["overdue"] > 0
    assert explanation.priority == pytest.approx(group.priority(site.EPOCH, bench.now))


def test_a_queue_of_far_higher_priority_still_goes_first():
    bench = with_heavy_user()
    bench.submit("ana")
    bench.now += 9 * HOUR
    express = bench.submit("ben", queue="express")
    assert bench.schedule() == [express]


@pytest.mark.parametrize(("array", "passes"), [("1-3", True), ("1-1000", False)])
def test_short_jobs_pass_overdue_ones_unless_they_are_a_flood(array, passes):
    bench = Bench(node("n1", 100))
    wide = bench.submit("ana", ncpus=100, walltime=HOUR)
    bench.now += 24 * HOUR
    bench.submit("ben", walltime=60, array=array)
    bench.now += 2 * HOUR
    assert (bench.schedule() != [wide]) == passes


def test_a_flood_of_overdue_jobs_leaves_others_their_share():
    bench = with_heavy_user(slots=8)
    flood = bench.submit("ana", array="1-1000", walltime=HOUR)
    bench.now += 48 * HOUR
    bench.submit("ben", array="1-8", walltime=HOUR)
    assert bench.schedule().count(flood) == 4


@pytest.mark.slow
@pytest.mark.parametrize("load", [0.7, 0.8, 0.9])
def test_the_longest_wait_is_near_easys_and_the_slowdown_is_lower(load):
    arrivals = site.seeded_workload(102, 10_000, 128, load)

    def figures(policy):
        rows = [site.settings(policy), site.queue(), node("pool", 128)]
        return measure(list(Simulation(rows, arrivals).run()), 128)

    ours, easy = figures({}), figures(site.EASY)
    assert ours.longest_wait <= 1.3 * easy.longest_wait
    assert ours.mean_bounded_slowdown <= easy.mean_bounded_slowdown
    assert ours.utilisation >= easy.utilisation - 0.01
