"""The default policy against EASY backfill, and what a cycle costs on a large cluster.

`torsion simulate` gives the same figures for a recorded trace.
"""

import random
import time
from itertools import product
from statistics import median

from tests.bench import scheduler_features
from tests.support import scheduling as site
from torsion.protocol.scheduler import MAX_PLACEMENTS
from torsion.sched.simulator.metrics import measure
from torsion.sched.simulator.simulation import Simulation

SEEDS = (101, 102, 103)


def simulate(arrivals, policy, nodes):
    began = time.process_time()
    results = list(Simulation([site.settings(policy), site.queue(), *nodes], arrivals).run())
    return measure(results, sum(node.np for node in nodes)), time.process_time() - began


def against_easy():
    print("10,000 jobs on 16 nodes of 8 slots")
    print("seed  load  policy   utilisation  mean wait  longest wait  bounded slowdown")
    for seed, load in product(SEEDS, (0.7, 0.8, 0.9)):
        arrivals = site.seeded_workload(seed, 10_000, 128, load)
        for name, policy in (("EASY", site.EASY), ("default", {})):
            got, _ = simulate(arrivals, policy, site.nodes(16, 8))
            waits = f"{got.mean_wait / 3600:8.2f} h  {got.longest_wait / 3600:10.1f} h"
            print(
                f"{seed}   {load:.0%}   {name:8} {got.utilisation:11.1%} {waits}  "
                f"{got.mean_bounded_slowdown:16.1f}",
                flush=True,
            )


def long_trace():
    arrivals = site.seeded_workload(SEEDS[0], 50_000, 128, load=0.8)
    for count, np in ((1, 128), (16, 8)):
        seconds = simulate(arrivals, {}, site.nodes(count, np))[1]
        print(f"50,000 jobs on {count} x {np} slots: {seconds:.0f} s of CPU (target: 60)")


def large_cluster(node_count=5000, waiting=100_000):
    rng, bench, running = random.Random(1), site.Bench(*site.nodes(node_count, 64)), []

    def submit(**request):
        bench.now += 0.01
        bench.submit(f"user{rng.randrange(200)}", **request)

    while bench.cycle().view.nodes.free_slots:
        for _ in range(MAX_PLACEMENTS):
            submit(ncpus=8, walltime=rng.choice((3600, 14400, 86400)))
        running += bench.schedule()
    sizes = [{"ncpus": n} for n in (1, 2, 4, 8, 16)] + [{"ncpus": 4, "mem": "12gb"}]
    sizes += [{"nodes": f"{n}:ppn=64"} for n in (1, 4, 32, 256)]
    for _ in range(waiting):
        submit(**rng.choice(sizes), walltime=rng.choice((600, 3600, 86400)))
    times = []
    for _ in range(100):
        bench.now += 0.1
        bench.finish(running.pop(rng.randrange(len(running))))
        began = time.process_time()
        bench.cycle()
        times.append((time.process_time() - began) * 1000)
        running += bench.schedule()
    print(
        f"a cycle after a job ends, with {node_count} nodes, {len(running)} running jobs and "
        f"{waiting} waiting in {len(bench.view.job_queue.groups)} shapes: "
        f"median {median(times):.0f} ms, worst {max(times):.0f} ms of CPU (the policy alone)"
    )


def main():
    against_easy()
    long_trace()
    large_cluster()
    scheduler_features.main()
