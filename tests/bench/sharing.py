"""What accounts, budgets, service levels and limits add to a cycle and to a job on the server."""

import random
import time
from statistics import median

from tests.support.server import Server
from torsion.model.job.spec import Identity
from torsion.sched.policy.cycle import run_cycle

_USERS, _ACCOUNTS = 200, 50
_EVERYTHING = "\n".join(
    [
        *(f"create account a{n} groups = g{n}" for n in range(_ACCOUNTS)),
        *(
            f"set server account_budget.a{n} = 9000000, account_period.a{n} = monthly"
            for n in range(_ACCOUNTS)
        ),
        "create qos normal priority = 1, cost_factor = 1.5, max_run = [u:PBS_GENERIC=500]",
        "set server gpu_cost = 8, memory_cost = 0.25, max_queued = [u:PBS_GENERIC=9000]",
        "set server max_run_res.ncpus = [u:PBS_GENERIC=900],[a:PBS_GENERIC=2000]",
    ]
)


def measure(settings, waiting=4000, steps=200):
    """Returns the CPU milliseconds of a submission, and of a cycle after a job has ended."""
    rng, server = random.Random(1), Server("n[1-100] np=32")
    server.qmgr(settings)
    began = time.process_time()
    for _ in range(waiting):
        user = rng.randrange(_USERS)
        asked = f"ncpus={rng.choice((2, 8, 16))},walltime={rng.choice((600, 3600))},qos=normal"
        server.submit(asked, Identity(f"u{user}", 1000 + user, f"g{user % _ACCOUNTS}"))
    submission = (time.process_time() - began) / waiting
    running, cycles = [], []
    while started := server.schedule():
        running += started
    for _ in range(steps):
        server.end(running.pop(rng.randrange(len(running))))
        began = time.process_time()
        run_cycle(server.view, server.state.now)
        cycles.append(time.process_time() - began)
        running += server.schedule()
    return submission * 1000, median(cycles) * 1000


def main():
    print(f"4,000 jobs of {_USERS} users in {_ACCOUNTS} groups, on 100 nodes of 32 slots")
    for name, settings in (("none set", "set server comment = x"), ("all set", _EVERYTHING)):
        submission, cycle = measure(settings)
        print(f"{name:9} a submission {submission:.2f} ms, median cycle {cycle:.2f} ms of CPU")
