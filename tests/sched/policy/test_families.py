"""The trees of a family's shapes save work, and change no decision and no reason."""

import random
from math import inf

import pytest

from tests.support import scheduling as site
from tests.support.scheduling import EPOCH, GB, Bench
from torsion.model.cluster.reservation import Reservation
from torsion.model.reason_kinds import ReasonKind
from torsion.model.units import format_duration
from torsion.model.workload import Arrival
from torsion.sched.explain.family_reasons import cause_of
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.explain.publisher import ReasonPublisher
from torsion.sched.simulator.simulation import Simulation
from torsion.sched.state import families

NODES = [*(site.node(f"c{n}", 8, 16 * GB) for n in range(3)), site.node("big", 8, 64 * GB)]
NAMES = tuple(node.name for node in NODES)
WIDTHS = [{}, {"procs": "3"}, {"nodes": "2:ppn=8"}, {"nodes": "1:ppn=2+1:ppn=4"}]
SOON_OVERDUE = {"priority_overdue_time": "00:40:00"}
SITES = {
    "plain": [site.settings({"backfill_depth": 3})],
    "overdue": [site.settings(SOON_OVERDUE | {"backfill_depth": 1})],
    "limits": [site.settings(SOON_OVERDUE | {"max_user_run": 5, "max_user_slots": 18})],
    "reservations": [
        site.settings({"backfill_depth": 2}),
        Reservation("repair", NAMES, EPOCH + 6000, EPOCH + 7000),
        Reservation("class", NAMES[:2], EPOCH + 9000, EPOCH + 15000, users=("u0",)),
    ],
    "preemption": [
        site.settings({"backfill_depth": 2}),
        site.queue("owners", {"preempts": "batch"}),
    ],
}


def sweeps(seed, queues):
    """Bursts of one user's jobs, which differ in their walltime, their memory or both."""
    rng, at, arrivals = random.Random(seed), EPOCH, []
    for _ in range(8):
        user, width, queue = f"u{rng.randrange(3)}", rng.choice(WIDTHS), rng.choice(queues)
        memory, times = rng.choice(("", "pmem", "host_mem")), rng.random() < 0.7
        at += rng.randint(0, 600)
        for _ in range(rng.randint(1, 24)):
            at += rng.choice((0, 0, 1, 30))
            walltime = rng.randint(60, 2500) if times else 1000
            resources = width | {"walltime": format_duration(walltime)}
            if memory:
                resources[memory] = f"{rng.randint(100, 2000 if width else 20000)}mb"
            arrivals.append(Arrival(at, rng.randint(30, walltime), resources, user, queue=queue))
    return arrivals


def decisions(monkeypatch, name, seed, most_children):
    monkeypatch.setattr(families, "MOST_CHILDREN", most_children)
    seen = []

    def note(cycle):
        reserved = [(each.candidate, each.start) for each in cycle.backfill_reservations()]
        seen.append((cycle.now, cycle.placements, reserved))

    arrivals = sweeps(seed, ["batch", "owners"] if name == "preemption" else ["batch"])
    list(Simulation([site.queue(), *SITES[name], *NODES], arrivals, note).run())
    return seen


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))]
)
@pytest.mark.parametrize("name", SITES)
def test_every_cycle_decides_as_if_it_took_each_shape_in_turn(monkeypatch, name, seed):
    assert decisions(monkeypatch, name, seed, 2) == decisions(monkeypatch, name, seed, inf)


class Server:
    """Keeps the reasons that the scheduler sends, as the server does."""

    def __init__(self, bench):
        self.bench, self.publisher, self.reasons = bench, ReasonPublisher(), {}

    def hear(self, after=0.0):
        """Returns how many reasons came."""
        self.bench.now += after
        cycle, count = self.bench.cycle(), 0
        self.publisher.outdate()
        while not self.publisher.current:
            sent = self.publisher.update(cycle).by_shape
            self.reasons |= sent
            count += len(sent)
        return count

    def hear_all(self):
        self.hear(after=5)
        while self.publisher.has_put_off:
            self.hear(after=0.25)

    def check(self):
        """Returns the kinds of the waiting jobs' reasons."""
        cycle = self.bench.cycle()
        explainer = PendingExplainer(cycle)
        true = {key: explainer.reason(group) for key, group in cycle.view.job_queue.groups.items()}
        assert {key: self.reasons[key] for key in true} == true
        return {reason.kind for reason in true.values()}


def behind_a_wide_job():
    """One slot and 32 GB are free for an hour."""
    bench = Bench(site.node("n1", 4, 64 * GB), policy=site.ARRIVAL_ORDER)
    bench.start(user="ben", ncpus=3, mem="32gb", walltime="1:00:00")
    bench.submit("ben", ncpus=4, walltime="1:00:00", p=1023)
    return bench


def test_each_shape_of_a_family_has_its_own_true_reason_as_the_cluster_changes():
    bench, rng = behind_a_wide_job(), random.Random(1)
    for _ in range(400):
        bench.submit(walltime=rng.randint(7200, 9000), mem=f"{rng.randint(1, 64000)}mb")
    server = Server(bench)
    server.hear_all()
    assert server.check() == {ReasonKind.NODES_BUSY, ReasonKind.WOULD_DELAY}
    short = bench.start(user="cy", walltime=60)
    server.hear_all()
    assert server.check() == {ReasonKind.NODES_BUSY}
    bench.finish(short)
    server.hear_all()
    assert server.check() == {ReasonKind.NODES_BUSY, ReasonKind.WOULD_DELAY}
    bench.put(site.settings({"max_user_slots": 0}))
    server.hear_all()
    server.check()


def test_a_short_job_that_changes_every_reason_and_changes_it_back_causes_none_to_be_sent():
    bench = behind_a_wide_job()
    for n in range(1000):
        bench.submit(walltime=7200 + n)
    server = Server(bench)
    server.hear_all()
    for _ in range(3):
        short = bench.start(user="cy", walltime=60)
        assert server.hear(after=0.02) <= 1
        bench.finish(short)
        assert server.hear(after=0.02) <= 1
    server.check()


def test_reasons_that_never_settle_are_sent_all_the_same():
    bench = behind_a_wide_job()
    for n in range(200):
        bench.submit(walltime=7200 + n)
    server, wide = Server(bench), 2
    server.hear_all()
    first = cause_of(server.reasons[bench.cluster.jobs[100].shape])
    for _ in range(30):
        bench.finish(wide)
        wide = bench.submit("ben", ncpus=4, walltime="1:00:00", p=1023)
        server.hear(after=0.01)
    assert cause_of(server.reasons[bench.cluster.jobs[100].shape]) != first
