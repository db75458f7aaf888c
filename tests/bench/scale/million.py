"""A million jobs wait behind 5,000 full nodes: the memory that they take, and restarts.

Most of them are stored as the previous release stores them, so their packing is timed too. With
`--submit`, every one is submitted instead, which takes twice as long.
"""

import argparse
import asyncio
import statistics
import time
from itertools import islice

from tests.bench.scale import jobs, queued_jobs
from tests.bench.scale.backlog import submit_all
from tests.bench.scale.fleet import SLOTS, running_fleet
from tests.bench.scale.head import MEASURED, running_head
from tests.support.store import logged, redis_call
from torsion.admin.controller.local.processes import REDIS
from torsion.admin.controller.site.keys import Keys
from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection, RedisUnavailable, parse_info
from torsion.protocol.store.tables import Table
from torsion.runtime.settings import Credential

_DAEMONS = MEASURED[:2]
_JOBS_PER_NODE = 200
_SUBMITTED_SHARE = 0.04  # It fills the event log, and the daemons' buffers, after the restart.
_UNPACKED_SHARE = 0.01
_SETTLING_SECONDS = 5


async def _until(condition):
    while not await asyncio.to_thread(condition):
        await asyncio.sleep(0.1)


def _start(head, names):
    """Returns the seconds until the first answer."""
    began = time.monotonic()
    for name in names:
        head.start(name)
    while head.cluster.run("qstat", "-B", check=False).returncode:
        pass
    return time.monotonic() - began


async def _until_packed(head, running, queued):
    def is_packed():
        time.sleep(0.4)
        tables = map(redis_keys.table, (Table.JOBS, Table.RECEIPTS))
        rows, receipts = (redis_call(head.cluster, "HLEN", each) for each in tables)
        return max(rows - running, receipts) < max(2500, queued * _UNPACKED_SHARE)

    await _until(is_packed)


async def _submit_until(fleet, task):
    """Returns how long each submission waited for its answer."""
    waits, submissions = [], queued_jobs.submissions(seed=3)
    while not task.done() or len(waits) < 2:
        began = time.monotonic()
        await fleet.ask(*next(submissions))
        waits.append(time.monotonic() - began)
        await asyncio.sleep(0.2)
    await task
    return waits


async def _migrate(head, fleet, running, count):
    head.processes.stop(_DAEMONS)
    await queued_jobs.store_unpacked(head, count)
    seconds = await asyncio.to_thread(_start, head, _DAEMONS)
    print(f"{count:,} jobs are queued, unpacked: the first answer comes after {seconds:.1f} s")
    _memory(head, count)
    began = time.monotonic()
    waits = await _submit_until(fleet, asyncio.create_task(_until_packed(head, running, count)))
    usual, high = statistics.median(waits), statistics.quantiles(waits, n=100)[-1]
    print(f"they are packed {time.monotonic() - began:.0f} s later, while the server serves:")
    print(f"  a submission waits {usual * 1000:.0f} ms (p99: {high * 1000:.0f} ms)")
    _memory(head, count, " until the daemons restart")


async def _restart(head, fleet):
    head.kill(*_DAEMONS)
    seconds = await asyncio.to_thread(_start, head, _DAEMONS)
    began, started = time.monotonic(), asyncio.Event()
    fleet.on_start = lambda node, start: started.set()
    for node, run in islice(fleet.running(), 16):
        fleet.end(node, run)
    await started.wait()
    print(f"SIGKILL of pbs_server and pbs_sched: answers after {seconds:.1f} s (target: 10 s),")
    print(f"  and starts a job {time.monotonic() - began:.1f} s after that", flush=True)


def _restart_with_redis(head):
    head.kill(*_DAEMONS)
    print(f"SIGKILL of Redis too: {_reload_redis(head)[1]}")
    asyncio.run(_rewrite_log(head))
    seconds, words = _reload_redis(head)
    print(f"  once it has rewritten that: {words}")
    print(
        f"  and the first answer then comes after {seconds + _start(head, _DAEMONS):.1f} s in all"
    )


def _reload_redis(head):
    head.kill(REDIS)
    size = sum(path.stat().st_size for path in head.folder.redis.glob("appendonlydir/append*"))
    began = time.monotonic()
    head.start(REDIS)
    while not _has_loaded(head):
        time.sleep(0.1)
    seconds = time.monotonic() - began
    return seconds, f"it reads a log of {size >> 20} MB in {seconds:.1f} s"


async def _rewrite_log(head):
    """Redis does this by itself whenever the log has doubled."""
    keys = Keys((head.folder.settings / "secrets/cluster").read_text())
    admin = Credential("admin", keys.password("admin"))
    async with RedisConnection.open(head.settings.redis, admin) as redis:
        await redis.call("BGREWRITEAOF")
        while b"aof_rewrite_in_progress:1" in await redis.call("INFO", "persistence"):
            await asyncio.sleep(0.1)


def _has_loaded(head):
    try:
        return redis_call(head.cluster, "PING")
    except RedisUnavailable:
        return False


def _memory(head, queued, target=""):
    sizes = head.resident_bytes()
    each = ", ".join(f"{name} {size >> 20}" for name, size in sizes.items())
    total = sum(sizes.values()) / queued / 1024
    print(f"  resident MB: {each}; in all {total:.2f} KB for each queued job{target}", flush=True)


def _redis_memory(head):
    facts = parse_info(redis_call(head.cluster, "INFO", "memory"))
    log = redis_call(head.cluster, "MEMORY", "USAGE", redis_keys.EVENTS, "SAMPLES", 0)
    print(f"  Redis uses {int(facts['used_memory']) >> 20} MB, with {log >> 20} MB of event log")


async def _measure(head, queued, submit):
    nodes = queued // _JOBS_PER_NODE
    running = nodes * SLOTS // jobs.LONG_SLOTS
    async with running_fleet(head, nodes) as fleet:
        await submit_all(fleet, jobs.submissions(jobs.LONG), running)
        while len(fleet.running()) < running:
            await asyncio.sleep(0.1)
        print(f"{running:,} jobs run on {nodes:,} nodes; with none queued:")
        _memory(head, queued)
        submitted = queued if submit else int(queued * _SUBMITTED_SHARE)
        if not submit:
            await _migrate(head, fleet, running, queued - submitted)
            head.kill(*_DAEMONS)
            await asyncio.to_thread(_start, head, _DAEMONS)
        began = time.monotonic()
        await submit_all(fleet, queued_jobs.submissions(seed=2), submitted)
        rate = submitted / (time.monotonic() - began)
        await _until_packed(head, running, queued)
        await asyncio.sleep(_SETTLING_SECONDS)
        print(f"{submitted:,} are submitted, at {rate:.0f} a second; with {queued:,} queued:")
        _memory(head, queued, " (target: 1 KB)")
        await asyncio.to_thread(_redis_memory, head)
        await _restart(head, fleet)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--submit", action="store_true")
    options, _ = parser.parse_known_args()
    with running_head() as head:
        asyncio.run(_measure(head, options.jobs, options.submit))
        _restart_with_redis(head)
        assert "Traceback" not in logged(head.cluster, "*_logs")
