"""Full nodes behind a long queue of many users and shapes, with backfill and fair share on."""

import asyncio
import gc
import os
import random
import signal
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from itertools import islice, pairwise

import psutil

from tests.bench.scale import jobs
from tests.bench.scale.fleet import SLOTS, running_fleet
from tests.bench.scale.head import running_head

_NODES = 5000
_RUNS = _NODES * SLOTS // jobs.LONG_SLOTS
_QUEUED, _SUBMITTERS = 100_000, 400
_REFILLS, _QSUBS, _POLLERS, _TURNED_OVER = 100, 300, 20, 1000
# The running jobs come first, so only the second command reaches packed jobs in the time it has.
_POLLED = "qstat -f", "qstat -f -i"
_QUIET_SECONDS = 0.15
_LONGEST_REFILL_SECONDS = 1


async def submit_all(fleet, source, count):
    async def submitter(share):
        for submission in share:
            await fleet.ask(*submission)

    share = islice(source, count)
    await asyncio.gather(*(submitter(share) for _ in range(_SUBMITTERS)))


async def _until(condition):
    while not condition():
        await asyncio.sleep(0.1)


async def _refill(fleet, runs, source):
    """From a node's report of an end until the next order to start reaches that node.

    Backfill may keep the slots for a wider job. They count as kept if a further pass leaves them.
    """
    times, started = [], defaultdict(asyncio.Event)
    fleet.on_start = lambda node, start: started[node].set()

    async def is_refilled(node):
        with suppress(TimeoutError):
            await asyncio.wait_for(started[node].wait(), _LONGEST_REFILL_SECONDS)
        return started[node].is_set()

    for node, run in islice(runs, _REFILLS):
        await asyncio.sleep(_QUIET_SECONDS)
        started.clear()
        began = time.monotonic()
        fleet.end(node, run)
        if not await is_refilled(node):
            await fleet.ask(*next(source))
            if not await is_refilled(node):
                continue
        times.append(time.monotonic() - began)
    kept = f"{_REFILLS - len(times)} of {_REFILLS} were kept for wider jobs"
    print(f"  a freed slot is refilled in {_spread(times)} (target: 50 ms); {kept}")


async def _turn_over(head, fleet, runs, source):
    """The head's CPU seconds for a job, while jobs end, start and are submitted."""
    before = sum(head.cpu_seconds().values())
    for node, run in islice(runs, _TURNED_OVER):
        fleet.end(node, run)
        await fleet.ask(*next(source))
    cost = (sum(head.cpu_seconds().values()) - before) / _TURNED_OVER
    print(f"  one job ends and one is submitted, singly: {cost * 1000:.2f} ms of the head's CPU")


@contextmanager
def _polling(cluster, command):
    script = f"while {command} >/dev/null; do :; done"
    pollers = [
        subprocess.Popen(script, shell=True, env=cluster.env, start_new_session=True)
        for _ in range(_POLLERS)
    ]
    try:
        yield [psutil.Process(each.pid) for each in pollers]
        assert all(each.poll() is None for each in pollers), f"a {command} failed"
    finally:
        for each in pollers:
            if each.poll() is None:
                os.killpg(each.pid, signal.SIGKILL)
            each.wait()


def _bytes_printed(shells):
    """A shell's count includes the commands that have ended."""
    processes = (each for shell in shells for each in (shell, *shell.children()))
    return sum(each.io_counters().write_chars for each in processes)


def _qsub_among_pollers(cluster, command):
    """Timed by a shell, since this process is busy being the nodes."""
    qsub = "qsub -l ncpus=8,walltime=24:00:00 <<< true > /dev/null"
    script = f"for _ in {{1..{_QSUBS}}}; do echo $EPOCHREALTIME; {qsub}; done; echo $EPOCHREALTIME"
    with _polling(cluster, command) as pollers:
        time.sleep(2)
        before = _bytes_printed(pollers)
        moments = cluster.run("bash", "-ec", script).stdout.split()
        printed = _bytes_printed(pollers) - before
    times = [float(later) - float(earlier) for earlier, later in pairwise(moments)]
    print(f"  qsub while {_POLLERS} clients poll {command}: {_spread(times)} (target: p99 50 ms)")
    print(f"    meanwhile they get {printed / sum(times) / 1e6:.1f} MB a second, at 1 KB a job")


def _spread(seconds):
    median, p99 = statistics.median(seconds), statistics.quantiles(seconds, n=100)[-1]
    return f"{median * 1000:.0f} ms (median), {p99 * 1000:.0f} ms (p99)"


async def _measure(head):
    async with running_fleet(head, _NODES, "set server acl_roots=root") as fleet:
        await submit_all(fleet, jobs.submissions(jobs.LONG), _RUNS)
        await _until(lambda: len(fleet.running()) == _RUNS)
        runs = iter(random.Random(1).sample(fleet.running(), _RUNS))
        source, began = jobs.submissions(jobs.MIXED), time.monotonic()
        await submit_all(fleet, source, _QUEUED)
        rate = _QUEUED / (time.monotonic() - began)
        print(f"{_QUEUED:,} queued, at {rate:.0f} a second, and {_RUNS:,} running:", flush=True)
        gc.collect()  # now, and not while this process is the stopwatch
        await asyncio.sleep(5)
        await _refill(fleet, runs, source)
        await _turn_over(head, fleet, runs, source)
        for command in _POLLED:
            await asyncio.to_thread(_qsub_among_pollers, head.cluster, command)


def main():
    with running_head() as head:
        asyncio.run(_measure(head))
