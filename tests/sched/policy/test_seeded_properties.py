"""What must hold at every cycle, on a mixed cluster with every kind of request.

The checks use only the jobs, runs and backfill reservations, not the indexes of the scheduler.
"""

import random
from collections import Counter
from math import inf

import pytest

from tests.support import scheduling as site
from tests.support.scheduling import EPOCH, GB
from torsion.model.cluster.reservation import Reservation
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.placement import FreeResources, place
from torsion.model.units import format_duration
from torsion.model.workload import Arrival
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.policy.timeline import OPEN_ENDED
from torsion.sched.simulator.simulation import Simulation

NODES = {
    node.name: node
    for node in [
        *(site.node(f"c{n}", 8, 16 * GB, properties=("ib",) * (n < 3)) for n in range(5)),
        site.node("big", 16, 128 * GB),
        site.node("g1", 8, 16 * GB, gpus=2),
        site.node("g2", 4, 16 * GB, gpus=4),
    ]
}
REQUESTS = [
    *[{}, {"nodes": "1:ppn=2"}, {"procs": "5"}] * 2,
    {"nodes": "1:ppn=8"},
    {"nodes": "3:ppn=4"},
    {"nodes": "6:ppn=8"},
    {"nodes": "2:ppn=2:ib"},
    {"nodes": "c1:ppn=3+2:ppn=2"},
    {"nodes": "1:ppn=2:gpus=2"},
    {"nodes": "1:gpus=1+1:ppn=6"},
    {"procs": "30"},
    {"procs": "6", "pmem": "6gb"},
    {"mem": "10gb"},
    {"mem": "100gb"},
    {"select": "3:ncpus=3:mem=4gb"},
    {"select": "2:ncpus=2+1:ncpus=1:ngpus=1"},
    {"select": "2:ncpus=3", "place": "pack"},
    {"select": "2:ncpus=1", "place": "scatter:excl"},
    {"gres": "matlab:1"},
    {"gres": "matlab:3", "procs": "2"},
]
LICENCES, USER_JOBS, USER_SLOTS = 3, 6, 50
LIMITS = {"max_user_run": USER_JOBS, "max_user_slots": USER_SLOTS}
RESERVATIONS = [
    Reservation("repair", tuple(NODES), EPOCH + 9000, EPOCH + 10000),
    Reservation("class", ("c0", "c1", "g1"), EPOCH + 15000, EPOCH + 20000, users=("u0",)),
]
SEEDS = range(4)


def workload(seed):
    rng, at, arrivals = random.Random(seed), EPOCH, []
    for _ in range(150):
        at += rng.randint(0, 300)
        runtime = rng.choice((20, 200, 900, 2500)) + rng.randint(0, 100)
        limit = {"walltime": format_duration(runtime * rng.choice((1, 1, 2, 4)))}
        resources = rng.choice(REQUESTS) | (limit if rng.random() < 0.9 else {})
        arrivals.append(Arrival(at, runtime, resources, f"u{rng.randrange(4)}"))
    return arrivals


def simulate(seed, policy, reservations=(), **options):
    settings = site.settings(policy | {"resources_available.matlab": LICENCES})
    rows = [settings, site.queue(), *NODES.values(), *reservations]
    return list(Simulation(rows, workload(seed), **options).run())


def holding(request, user, shares):
    held = Counter({("jobs", user): 1, ("slots", user): request.slots})
    held["licences"] = dict(request.counted).get("matlab", 0)
    for node, slots, gpus, memory in shares:
        slots = NODES[node].np if request.exclusive else slots
        held.update({(node, "slots"): slots, (node, "gpus"): gpus, (node, "memory"): memory})
    return held


def capacity(key):
    if key == "licences":
        return LICENCES
    if key[0] not in NODES:
        return USER_JOBS if key[0] == "jobs" else USER_SLOTS
    node = NODES[key[0]]
    return {"slots": node.np, "gpus": node.gpus, "memory": node.hardware.memory}[key[1]]


def peak(spans, start, end):
    most = Counter()
    for moment in {start, *(a for a, _, _ in spans if start < a < end)}:
        most |= sum((held for a, b, held in spans if a <= moment < b), Counter())
    return most


def closed(node, user, start, end):
    return any(
        node in each.nodes and user not in each.users and each.start < end and start < each.end
        for each in RESERVATIONS
    )


def plain(shares):
    return [(each.node, each.slots, each.gpus, each.memory) for each in shares]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_job_gets_what_it_asked_for_and_nothing_is_oversubscribed(seed):
    results, spans = simulate(seed, LIMITS, RESERVATIONS), []
    assert len(results) == len(workload(seed))
    for arrival, start, end, shares in results:
        request = parse_request(arrival.resources)
        given = [FreeResources(NODES[s.node], s.slots, s.gpus, s.memory) for s in shares]
        assert sum(share.slots for share in shares) == request.slots
        assert request.exclusive or place(request, given)
        last = start + (request.walltime or inf)
        assert not any(closed(share.node, arrival.user, start, last) for share in shares)
        spans.append((start, end, holding(request, arrival.user, plain(shares))))
    most = peak(spans, 0, inf)
    assert {key: count for key, count in most.items() if count > capacity(key)} == {}
    assert most["licences"] == LICENCES, "the limits were never reached"


@pytest.mark.parametrize("seed", SEEDS)
def test_no_job_that_fits_and_is_allowed_stays_waiting_and_each_reason_is_true(seed):
    seen = Counter()

    def check(cycle):
        cluster, now, explainer = cycle.view.cluster, cycle.now, PendingExplainer(cycle)

        def span(number, start, shares):
            shape = cycle.view.jobs[number].task(1).shape
            end = start + (shape.request.walltime or OPEN_ENDED)
            return start, end, holding(shape.request, shape.user, shares)

        running = [span(p.job, now, plain(p.shares)) for p in cycle.placements] + [
            span(
                run.id.job,
                run.started_at,
                [(p.node, len(p.slots), len(p.gpus), p.memory) for p in run.parts],
            )
            for run in cluster.runs.values()
        ]
        reserved = [
            span(b.candidate.job, b.start, [(host.row.name, *amount) for host, amount in b.amounts])
            for b in explainer.backfill_reservations
        ]
        assert all(n <= capacity(key) for key, n in peak(running + reserved, now, inf).items())
        used_now, peaks = peak(running, now, now), {}

        def allowed(shape, used):
            wanted = holding(shape.request, shape.user, [])
            return all(used[key] + count <= capacity(key) for key, count in wanted.items())

        def fits(shape, used, end=None):
            rooms = [
                FreeResources(
                    node, *(capacity((n, k)) - used[n, k] for k in ("slots", "gpus", "memory"))
                )
                for n, node in NODES.items()
                if not (end and closed(n, shape.user, now, end))
            ]
            return place(shape.request, rooms) is not None

        for group in filter(cycle.leaves_waiting, cycle.view.job_queue.groups.values()):
            shape, kind = group.shape, explainer.reason(group).kind
            end = now + (shape.request.walltime or OPEN_ENDED + 1)
            horizon = max((a for a, _, _ in reserved if a < end), default=now) + 0.5
            used = peaks.get(horizon) or peaks.setdefault(
                horizon, peak(running + reserved, now, min(end, horizon))
            )
            assert not (allowed(shape, used) and fits(shape, used, end))
            seen[kind] += 1
            if kind in ("limit_reached", "counted_in_use"):
                assert not allowed(shape, used_now)
            elif kind == "nodes_busy":
                assert not fits(shape, used_now), shape.request
            elif "reserv" in kind:
                assert not fits(shape, used_now, end)
            else:
                assert kind in ("would_delay", "no_walltime_would_delay", "room_kept")
                assert allowed(shape, used_now)
                assert fits(shape, used_now, end)

    simulate(seed, LIMITS, RESERVATIONS, watch=check)
    assert {"nodes_busy", "would_delay", "counted_in_use", "runs_into_reservation"} <= set(seen)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_first_in_line_starts_no_later_than_it_was_first_promised(seed):
    promised, started, backfilled = {}, {}, set()

    def note(cycle):
        started.update((placement.job, cycle.now) for placement in cycle.placements)
        backfilled.update(each.job for each in cycle.placements if each.backfilled)
        for first in cycle.backfill_reservations()[:1]:
            assert first.start <= promised.get(first.candidate.job, inf)
            promised[first.candidate.job] = first.start

    simulate(seed, site.ARRIVAL_ORDER, watch=note)
    assert len(backfilled) > 10
    assert [job for job, start in promised.items() if started[job] > start] == []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("policy", "share"),
    [
        ({}, 0.5),
        ({"fairshare_user_target.ana": 75}, 0.75),
        ({"fairshare_user_weight": 0, "fairshare_group_target.physics": 20}, 0.2),
        ({"fairshare_user_weight": 0, "fairshare_account_target.grant": 70}, 0.3),
    ],
)
def test_two_users_under_saturation_end_within_5_percent_of_their_shares(seed, policy, share):
    """Ana floods the queue with wide, long jobs before Ben submits his narrow, short ones."""
    rng, arrivals, until = random.Random(seed), [], EPOCH + 2 * 86400
    for at, who, jobs, widths, walltime in (
        (EPOCH, ("ana", "physics", "overhead"), 150, (2, 4, 8), 7200),
        (EPOCH + 3600, ("ben", "biology", "grant"), 900, (1, 2, 4), 2400),
    ):
        for _ in range(jobs):
            resources = {"procs": str(rng.choice(widths)), "walltime": format_duration(walltime)}
            arrivals.append(Arrival(at, rng.randint(walltime // 2, walltime), resources, *who))
    used = Counter()
    rows = [site.settings(policy), site.queue(), *site.nodes(2, 8)]
    for arrival, start, end, shares in Simulation(rows, arrivals).run():
        if start >= until:
            break
        used[arrival.user] += (min(end, until) - start) * sum(each.slots for each in shares)
    assert used.total() > 0.85 * 16 * (until - EPOCH)
    assert used["ana"] / used.total() == pytest.approx(share, abs=0.025)
