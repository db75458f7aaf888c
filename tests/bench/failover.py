"""How long service stops when one of three heads fails, on the hosts of the scenario `failover`."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.bench import long_queue
from tests.support.cluster import until
from tests.support.failover import FAULTS, await_health, fault, gather_lead, others, submitting
from tests.support.lab import on, put
from tests.support.paths import CHECKOUT

TARGET_SECONDS = 5
QUEUED = 100_000


def main():
    if os.geteuid() != 0:
        print("failover: skipped, since the test hosts need root")
        return
    try:
        molecule("converge")
        fill_the_queue()
        measure()
    finally:
        molecule("destroy")


def molecule(verb):
    argv = [Path(sys.executable).with_name("molecule"), verb, "--scenario-name=failover"]
    subprocess.run(argv, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)


def fill_the_queue():
    on("head", f"qmgr -c '{long_queue.CREATE_QUEUE}'")
    put("node1", "/tmp/fill.py", Path(long_queue.__file__).read_text())
    on("node1", f"/opt/torsion/current/venv/bin/python /tmp/fill.py {QUEUED}")


def settled_leader():
    """Waits until both standbys have loaded the queue."""
    leader = gather_lead()
    latest = (
        "grep -ahE 'following the|serving as|started on' /var/spool/torque/server_logs/* | tail -1"
    )
    for head in others(leader):
        until(lambda head=head: time.sleep(1) or "following" in on(head, latest).stdout, 300)
    return leader


def move():
    leader = settled_leader()
    with submitting() as submitter:
        began = time.time()
        on(leader, "torsion heads move")
    return max(e.answered_at - e.asked_at for e in submitter.answers() if e.answered_at > began)


def measure():
    print(f"Seconds in each round, with {QUEUED:,} jobs queued. The target is {TARGET_SECONDS}.")
    print(f"torsion heads move: the slowest qsub takes {_each([move(), move()])}", flush=True)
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
    leader = settled_leader()
    with submitting() as submitter:
        with fault(kind, leader if leads else others(leader)[0]) as began:
            outage = submitter.served_after(began) - began
            returned = time.time()
        await_health()
    answers = submitter.answers()
    stall = max(each.answered_at - each.asked_at for each in answers if each.asked_at > returned)
    return outage, stall, len(answers)


if __name__ == "__main__":
    main()
