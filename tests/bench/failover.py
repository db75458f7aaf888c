"""How long service stops when one of three heads fails, on the hosts of the scenario `failover`."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.failover import FAULTS, await_health, fault, gather_lead, others, submitting
from tests.support.paths import CHECKOUT

TARGET_SECONDS = 15


def main():
    if os.geteuid() != 0:
        print("failover: skipped, since the test hosts need root")
        return
    try:
        molecule("converge")
        measure()
    finally:
        molecule("destroy")


def molecule(verb):
    argv = [Path(sys.executable).with_name("molecule"), verb, "--scenario-name=failover"]
    subprocess.run(argv, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)


def measure():
    print(f"Seconds in each round. The target is {TARGET_SECONDS}.")
    for leads, rounds in ((True, 2), (False, 1)):
        for kind in FAULTS:
            outages, stalls, jobs = zip(*(once(kind, leads) for _ in range(rounds)), strict=True)
            print(
                f"{kind} of {'the leader' if leads else 'a standby'}:",
                f"a new job runs after {_each(outages)};",
                f"on its return the slowest qsub takes {_each(stalls)};",
                f"{sum(jobs)} jobs ran once each",
                flush=True,
            )


def _each(seconds):
    return " and ".join(f"{each:.1f}" for each in seconds)


def once(kind, leads):
    """The leader has the primary Redis, the serving pbs_server and the planning pbs_sched."""
    leader = gather_lead()
    with submitting() as submitter:
        before = time.time()
        with fault(kind, leader if leads else others(leader)[0]) as began:
            outage = submitter.served_after(began) - before
            returned = time.time()
        await_health()
    answers = submitter.answers()
    stall = max(each.answered_at - each.asked_at for each in answers if each.asked_at > returned)
    return outage, stall, len(answers)


if __name__ == "__main__":
    main()
