"""qhist in a history of a million jobs, and the repair of a long pipeline.

A number as the option sets another size. The history is written straight to Redis, with the
commands that the server would use, since running so many jobs would take an hour.
"""

import asyncio
import signal
import sys
import time
from statistics import median

from msgspec.structs import replace

from tests.bench.scale.head import Head
from tests.bench.scale.jobs import USERS
from tests.support.cluster import running_cluster, until
from tests.support.store import redis_call
from torsion.bus import redis_keys
from torsion.bus.connection import RedisConnection
from torsion.bus.store import commit_commands, history_index
from torsion.commands.framework.session import Session
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import JobSpec
from torsion.protocol.client.replies import JobListing, Submitted
from torsion.protocol.client.requests import ListJobs, Submit
from torsion.protocol.store.commits import Archive

DAYS, ROUNDS, AT_ONCE, CHAIN = 29, 5, 1000, 1000
MEASURED = ("pbs_server", "trqauthd", "redis")
QUERIES = {
    "one user's week": "-u user7",
    "the same as JSON": "-u user7 --json",
    "one user's day": "-u user7 --since 1d",
    "one user's failures of a month": "-u user7 -s failed --since 30d",
    "a user with no jobs": "-u nobody",
    "everyone's latest 50": "-a -n 50",
}


def archived(model, first, size):
    """Copies of a job that ran, spread evenly over the users and the days. One in 19 failed."""
    task = model.tasks[0]
    failed = (replace(task, failed=task.succeeded, succeeded=task.failed),)
    for number in range(first, min(first + AT_ONCE, size)):
        yield Archive(
            replace(
                model,
                number=number + 2,
                owner=USERS[number % len(USERS)],
                tasks=model.tasks if number % 19 else failed,
                ended_at=model.ended_at - (size - number) / size * DAYS * 86400,
            )
        )


async def fill(settings, model, size):
    async with RedisConnection.open(settings.redis, settings.credential("server")) as redis:
        await redis.call("INCRBY", redis_keys.HISTORY_BYTES, 0)
        for first in range(0, size, AT_ONCE):
            commands = commit_commands.of_writes(archived(model, first, size), "", ())
            plain = [command for command in commands if command[0] != "CHARGE"]
            costs = [word for n in range(first, first + AT_ONCE) for word in (n + 2, 0)]
            await redis.send([*plain, ("HSET", redis_keys.HISTORY_COSTS, *costs)])


def measure(head, *argv):
    """Returns the output, the seconds that it took, and the daemons' CPU seconds meanwhile."""
    processes = [head.process(name) for name in MEASURED]
    used, began = sum(sum(each.cpu_times()[:2]) for each in processes), time.monotonic()
    output = head.cluster.run(*argv).stdout
    took = time.monotonic() - began
    return output, took, sum(sum(each.cpu_times()[:2]) for each in processes) - used


def time_queries(head):
    for title, words in QUERIES.items():
        outputs, took, used = zip(
            *(measure(head, "qhist", *words.split()) for _ in range(ROUNDS)), strict=True
        )
        figures = f"{1000 * median(took):.0f} ms, with {1000 * median(used):.0f} ms of CPU"
        print(f"{title}: {outputs[0].count('.localhost')} jobs in {figures}", flush=True)


def time_repair(head):
    cluster = head.cluster
    last = first = cluster.submit("exit 1", "-h")
    with Session(cluster.env["TORSION_SOCKET"]) as session:
        for _ in range(CHAIN):
            last = session.ask(Submit(JobSpec(), b"true", depend=f"afterok:{last}"), Submitted).id
    cluster.run("qrls", first)
    cluster.wait(last)
    cluster.qmgr("set server scheduling = False")
    output, took, used = measure(head, "qrerun", "--failed", first)
    print(f"reviving a chain of {output.count('revived')}: {took:.1f} s, with {used:.1f} s of CPU")


def time_indexing(head, size):
    head.cluster.kill("pbs_server", signal.SIGTERM)
    redis_call(head.cluster, "UNLINK", history_index.BY_USER)
    began = time.monotonic()
    head.start("pbs_server")
    until(lambda: redis_call(head.cluster, "ZCARD", history_index.BY_USER) >= size, 1800)
    used = sum(head.process("pbs_server").cpu_times()[:2])
    print(f"indexing it after an upgrade: {time.monotonic() - began:.0f} s, {used:.0f} s of CPU")


def main():
    size = int(sys.argv[1].lstrip("-")) if sys.argv[1:] else 1_000_000
    with running_cluster(nodes=1) as cluster:
        head = Head(cluster)
        cluster.wait(cluster.submit("true", "-l", "walltime=1:00:00,mem=1gb"))
        with Session(cluster.env["TORSION_SOCKET"]) as session:
            model = session.ask(ListJobs((JobRef(1),)), JobListing).rows[0].job
        cluster.qmgr(f"set server next_job_number = {size + AT_ONCE + 2}")
        asyncio.run(fill(head.settings, model, size))
        print(f"{size} jobs of {len(USERS)} users over {DAYS} days")
        time_queries(head)
        time_repair(head)
        time_indexing(head, size)
