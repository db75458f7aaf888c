"""What a site's own resources and place=group add to a cycle of the scheduler."""

import random
import time
from statistics import fmean

from tests.support.server import Server
from torsion.model.job.spec import Identity
from torsion.sched.policy.cycle import run_cycle

_NODES, _JOBS, _USERS = 200, 3000, 50
_RESOURCES = "\n".join(
    [
        "create resource scratch type=size,flag=nh",
        "create resource switch type=string,flag=h",
        "set node @default resources_available.scratch=2tb,resources_available.gpu_type=a100",
        *(f"set node n{n + 1} resources_available.switch=s{n // 20}" for n in range(_NODES)),
    ]
)
_USES = {
    "none": "select={}:ncpus={},walltime={}",
    "counted": "select={}:ncpus={}:scratch=100gb:gpu_type=a100,walltime={}",
    "grouped": "select={}:ncpus={}:scratch=100gb:gpu_type=a100,place=group=switch,walltime={}",
}


class Site:
    def __init__(self, use):
        self.cycles, self._running, self._rng = [], [], random.Random(1)  # CPU seconds of each
        self._server = server = Server(f"n[1-{_NODES}] np=32")
        for line in _RESOURCES.splitlines() if use != "none" else ():
            server.qmgr(line)
        for _ in range(_JOBS):
            choices = (1, 1, 1, 2, 4), (4, 16, 32), (600, 3600, 14400)
            user = self._rng.randrange(_USERS)
            asked = _USES[use].format(*map(self._rng.choice, choices))
            server.submit(asked, Identity(f"u{user}", 1000 + user, "lab"))

    def end_a_job(self):
        server, running = self._server, self._running
        while started := server.schedule():
            running += started
        server.end(running.pop(self._rng.randrange(len(running))))
        began = time.process_time()
        run_cycle(server.view, server.state.now).backfill_reservations()
        self.cycles.append(time.process_time() - began)


def main():
    print(f"{_JOBS} jobs of {_USERS} users, on {_NODES} nodes of 32 slots with 20 on a switch")
    sites = {use: Site(use) for use in _USES}
    for _ in range(60):  # They take turns, so that other load on the machine slows all alike.
        for site in sites.values():
            site.end_a_job()
    for use, site in sites.items():
        print(f"{use:8} a cycle with its backfill reservations {1000 * fmean(site.cycles):.2f} ms")
