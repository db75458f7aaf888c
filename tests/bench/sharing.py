"""What accounts, budgets, service levels and limits add to a cycle and to a job on the server."""

import random
import time
from statistics import fmean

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


class Site:
    def __init__(self, settings):
        self.submissions, self.cycles = [], []  # CPU seconds of each
        self._rng, self._server, self._running = random.Random(1), Server("n[1-100] np=32"), []
        self._server.qmgr(settings)

    def submit(self):
        rng = self._rng
        user = rng.randrange(_USERS)
        asked = f"ncpus={rng.choice((2, 8, 16))},walltime={rng.choice((600, 3600))},qos=normal"
        began = time.process_time()
        self._server.submit(asked, Identity(f"u{user}", 1000 + user, f"g{user % _ACCOUNTS}"))
        self.submissions.append(time.process_time() - began)

    def end_a_job(self):
        server, running = self._server, self._running
        while started := server.schedule():
            running += started
        server.end(running.pop(self._rng.randrange(len(running))))
        began = time.process_time()
        run_cycle(server.view, server.state.now)
        self.cycles.append(time.process_time() - began)


def main():
    print(f"4,000 jobs of {_USERS} users in {_ACCOUNTS} groups, on 100 nodes of 32 slots")
    sites = {"none set": Site("set server comment = x"), "all set": Site(_EVERYTHING)}
    # The two take turns, so that other load on the machine slows both alike.
    for step in [Site.submit] * 4000 + [Site.end_a_job] * 200:
        for site in sites.values():
            step(site)
    for name, site in sites.items():
        submission, cycle = (1000 * fmean(each) for each in (site.submissions, site.cycles))
        print(f"{name:9} a submission {submission:.2f} ms, a cycle {cycle:.2f} ms of CPU")
