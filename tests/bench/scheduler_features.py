"""What a cycle costs with none of the features for sharing a cluster, and with all of them."""

import random
import time
from statistics import fmean, median

from tests.support.server import BATCH, Server, job
from torsion.model.job.spec import Identity
from torsion.protocol.scheduler import MAX_PLACEMENTS, Proposal
from torsion.sched.policy.cycle import run_cycle

QUEUES = """
create queue owners queue_type=e,enabled=t,started=t,resources_default.neednodes=lab
create queue scavenger queue_type=e,enabled=t,started=t
"""
FEATURES = """
set queue owners preempts = scavenger
set queue scavenger preempt_min_run_time = 10
create resource scratch type=size,flag=nh
set node @default resources_available.scratch = 2tb
create account chem users = *
create qos high priority = 1, cost_factor = 2
set server account_budget.chem = 100000000, gpu_cost = 8
set server max_run_res.ncpus = [u:PBS_GENERIC=100000]
create reservation class days=tue, start_time=14:00, end_time=16:00, nodes=room, users=user1
create reservation debug slots=16, nodes=room, users=user2
"""
_SIZES = [*(f"ncpus={n}" for n in (1, 2, 4, 8, 16)), *(f"nodes={n}:ppn=64" for n in (1, 4, 16))]


def cycle_times(features, node_count=500, waiting=5000, users=100):
    """Returns the milliseconds of CPU that each cycle took after a job had ended."""
    kinds = ("lab", "lab", "room", *["plain"] * 7)
    nodes = "\n".join(f"n{n} np=64 {kinds[n % 10]}" for n in range(node_count))
    rng, server = random.Random(1), Server(nodes, BATCH + QUEUES)
    if features:
        server.qmgr(FEATURES)

    def submit(size):
        user = rng.randrange(users)
        queue = ("owners", "scavenger", "scavenger", "batch", "batch")[user % 5]
        resources = f"{size},walltime={rng.choice((600, 3600, 86400))}"
        if features:
            resources = resources.replace("ncpus=8", "select=1:ncpus=8:scratch=100gb")
            resources += ",qos=high" * (user % 7 == 0)
        request = job(resources, queue=queue, account="chem" * features)
        server.state.now += 0.01
        server.ok(request, Identity(f"user{user}", 2000 + user, "lab"))

    def schedule():
        began = time.process_time()
        placements = run_cycle(server.view, server.state.now).placements
        spent = time.process_time() - began
        server.tell("", Proposal("p", placements))
        for run in list(server.state.preempted.values()):
            server.end(run.id, 271)
        return placements, spent

    def settle():
        while schedule()[0]:
            pass

    for count in range(1, node_count * 4 + 1):
        submit("ncpus=16")
        if count % MAX_PLACEMENTS == 0:
            settle()
    for _ in range(waiting):
        submit(rng.choice(_SIZES))
    settle()
    times = []
    for _ in range(60):
        server.state.now += 0.1
        server.end(rng.choice(list(server.state.runs.values())).id)
        times.append(schedule()[1] * 1000)
        settle()
    return times


def main():
    for name, features in (("none", False), ("all", True)):
        times = cycle_times(features)
        print(
            f"a cycle with 500 nodes and 5,000 waiting jobs, with {name} of the sharing features: "
            f"median {median(times):.1f} ms, mean {fmean(times):.1f} ms, worst {max(times):.0f} ms",
            flush=True,
        )


if __name__ == "__main__":
    main()
