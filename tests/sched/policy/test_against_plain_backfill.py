"""The policy against backfill as the textbooks give it, written here with none of its code."""

import pytest

from tests.support import scheduling as site
from torsion.model.units import parse_duration
from torsion.sched.simulator.metrics import measure
from torsion.sched.simulator.simulation import Simulation

SLOTS = 32


def replay(arrivals, choose):
    """`choose(now, free, running, waiting)` returns the jobs to start."""
    coming = [
        {
            "at": each.at,
            "width": int(each.resources["procs"]),
            "limit": parse_duration(each.resources["walltime"]),
            "runtime": each.runtime,
        }
        for each in arrivals
    ]
    jobs, waiting, running = list(coming), [], []
    while coming or running:
        now = min([job["end"] for job in running] + [job["at"] for job in coming[:1]])
        running = [job for job in running if job["end"] > now]
        while coming and coming[0]["at"] <= now:
            waiting.append(coming.pop(0))
        free = SLOTS - sum(job["width"] for job in running)
        due = [(job["start"] + job["limit"], job["width"]) for job in running]
        for job in choose(now, free, due, waiting):
            job["start"], job["end"] = now, now + job["runtime"]
            running.append(job)
        waiting = [job for job in waiting if "start" not in job]
    return [job["start"] for job in jobs]


def easy(now, free, due, waiting):
    line, started = list(waiting), []
    while line and line[0]["width"] <= free:
        started.append(job := line.pop(0))
        free -= job["width"]
        due.append((now + job["limit"], job["width"]))
    if not line:
        return started
    for shadow, _ in sorted(due):
        extra = free + sum(width for end, width in due if end <= shadow) - line[0]["width"]
        if extra >= 0:
            break
    for job in line[1:]:
        short = now + job["limit"] <= shadow
        if job["width"] <= free and (short or job["width"] <= extra):
            started.append(job)
            free -= job["width"]
            extra -= 0 if short else job["width"]
    return started


def ten_reservations(now, free, due, waiting):
    taken, started, places = [(now, end, width) for end, width in due], [], 10

    def fits(job, start):
        moments = [start, *(a for a, _, _ in taken if start < a < start + job["limit"])]
        busiest = max(sum(width for a, b, width in taken if a <= t < b) for t in moments)
        return busiest + job["width"] <= SLOTS

    for job in waiting:
        if job["width"] <= free and fits(job, now):
            started.append(job)
            free -= job["width"]
            taken.append((now, now + job["limit"], job["width"]))
        elif places and free:
            places -= 1
            start = next(t for t in sorted(b for _, b, _ in taken) if fits(job, t))
            taken.append((start, start + job["limit"], job["width"]))
    return started


def simulate(arrivals, policy, nodes):
    return list(Simulation([site.settings(policy), site.queue(), *nodes], arrivals).run())


def starts(arrivals, policy, nodes):
    by_arrival = {id(each.arrival): each.start for each in simulate(arrivals, policy, nodes)}
    return [by_arrival[id(arrival)] for arrival in arrivals]


@pytest.mark.parametrize("np", [1, 4, SLOTS])
@pytest.mark.parametrize("seed", range(3))
def test_arrival_order_and_one_reservation_give_exactly_easys_starts(seed, np):
    arrivals = site.seeded_workload(seed, 500, SLOTS, load=0.9)
    expected = replay(arrivals, easy)
    assert expected != sorted(expected), "nothing was backfilled"
    assert starts(arrivals, site.EASY, site.nodes(SLOTS // np, np)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_no_backfilled_job_delays_any_of_ten_reservations(seed):
    arrivals = site.seeded_workload(seed, 300, SLOTS, load=0.9)
    expected = replay(arrivals, ten_reservations)
    assert expected != replay(arrivals, easy), "only the first reservation mattered"
    assert starts(arrivals, site.ARRIVAL_ORDER, site.nodes(1, SLOTS)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_the_defaults_slow_jobs_down_less_than_easy_at_the_same_utilisation(seed):
    arrivals, nodes = site.seeded_workload(seed, 2000, SLOTS, load=0.7), site.nodes(1, SLOTS)
    ours, theirs = (measure(simulate(arrivals, p, nodes), SLOTS) for p in ({}, site.EASY))
    assert ours.mean_bounded_slowdown < 0.75 * theirs.mean_bounded_slowdown
    assert ours.utilisation == pytest.approx(theirs.utilisation, abs=0.025)
