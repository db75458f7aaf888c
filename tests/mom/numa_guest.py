"""Runs as a systemd service in the virtual machine of test_numa.py, and prints what it sees."""

import asyncio
import re
import subprocess
from itertools import count, islice

from tests.mom.orders import run_id
from tests.mom.vm_guest import Daemon, out, print_result, until
from torsion.protocol.supervisor import KillPart, ModifyPart, RunLimits

CORES, THREADS = 4, 8
CGROUP = "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"
# This prints the threads that a job may use, and its memory policy.
PLACE = (
    "echo $(grep Cpus_allowed_list /proc/self/status | cut -f2)"
    " $(head -1 /proc/self/numa_maps | cut -d' ' -f2- | sed 's/ file=.*//')"
)
JOBS = count(1)


async def started(mom, script, slots, node_slots=CORES):
    """Returns the number of a job that goes on running, and the line that it printed."""
    mom.spawn(job := next(JOBS), f"{script}; sleep 600", slots=slots, node_slots=node_slots)
    await until(lambda: out(job).endswith("\n") or job in mom.obits)
    return job, out(job).strip()


async def end(mom, *jobs):
    for job in jobs:
        mom.supervisors.send(run_id(job), KillPart(0))
        await mom.obit(job)


async def pin_to_cores(mom):
    jobs = dict([await started(mom, PLACE, slots) for slots in ((0,), (1, 2), (3,))])
    print_result("whole cores", list(jobs.values()))
    lender = list(jobs)[1]
    mom.supervisors.send(run_id(lender), ModifyPart(True, {}, RunLimits()))
    borrower, place = await started(mom, PLACE, (2,))
    print_result("borrowed", place)
    await end(mom, borrower, *jobs)

    jobs = dict([await started(mom, PLACE, slots, THREADS) for slots in ((0,), (1, 2), (3,))])
    print_result("threads", list(jobs.values()))
    await end(mom, *jobs)


async def run_a_stream(mom):
    """A worker must leave no job with the policy of the job before."""
    places = []
    for slots in ((0,), (0, 1, 2), (0,)):
        for job in islice(JOBS, 10):  # The first jobs of a stream are forked.
            mom.spawn(job, f"{PLACE} $(cat /proc/$PPID/comm)", slots=slots, node_slots=CORES)
            await mom.obit(job)
            if "pbs_worker" in out(job):
                break
        places.append(out(job).strip())
    print_result("stream", places[1:])


async def take_memory(mom):
    first_socket, _ = await started(mom, "echo", (0, 1))
    for name, megabytes in (("fits", 100), ("spills", 400)):
        fill = f"dd if=/dev/zero bs={megabytes}M count=1"
        report = f"head -c1 >/dev/null; grep '^anon ' {CGROUP}/memory.numa_stat; sleep 600"
        job, line = await started(mom, f"{fill} | {{ {report}; }}", (2,))
        print_result(name, [int(each) >> 20 for each in re.findall(r"=(\d+)", line)])
        await end(mom, job)
    await end(mom, first_socket)


async def main():
    mom = Daemon()
    for story in (pin_to_cores, run_a_stream, take_memory):
        await story(mom)
    subprocess.run(["systemctl", "poweroff", "-ff"], check=True)


if __name__ == "__main__":
    asyncio.run(main())
