"""Jobs that differ as a study's do, and a quick way to store very many of them, unpacked."""

import asyncio
import random
import time
from itertools import islice, product
from pathlib import Path

from msgspec.msgpack import encode
from msgspec.structs import replace

from tests.bench.scale import jobs
from torsion.bus.connection import RedisConnection
from torsion.bus.failover.replication import ReplicatedWriter
from torsion.bus.store.commit_marks import Witnesses
from torsion.bus.store.event_log import scan
from torsion.bus.store.store import Store
from torsion.protocol.client.replies import Submitted
from torsion.protocol.client.requests import Request
from torsion.protocol.envelopes import Incoming
from torsion.protocol.store.blobs import blob_digest
from torsion.protocol.store.commits import BlobRef, Commit, Traced
from torsion.protocol.store.tables import Change, Counter, Receipt, Table
from torsion.server import router
from torsion.server.core import timers
from torsion.server.core.state import NEXT_JOB, ServerIdentity, ServerState

_JOBS_PER_COMMIT = 500
_FIRST_SAMPLE = "0" * 8


def submissions(seed):
    """Without end. Each job has its own name, arguments, variables and output paths."""
    rng = random.Random(seed)
    for request, user in jobs.submissions(jobs.MIXED, seed):
        yield _of_sample(request, f"{rng.getrandbits(32):08x}"), user


def _of_sample(request, sample):
    spec = replace(request.spec, **_own_options(request.spec, sample))
    variables = request.environment | {b"SAMPLE": sample.encode()}
    return replace(request, spec=spec, arguments=f"reads/{sample}.fq", environment=variables)


def _own_options(spec, sample):
    name, logs = f"align-{sample}", f"{spec.workdir}/logs/{sample}"
    typed = f"-N {name} -v SAMPLE={sample} -F reads/{sample}.fq -o {logs}.out -e {logs}.err run.pbs"
    paths = {"output_path": f"{logs}.out", "error_path": f"{logs}.err"}
    return {"name": name, "submit_args": typed, **paths}


async def store_unpacked(head, count):
    """The server must be stopped. Its handlers accept one job of each user and request here.

    Copies of those, each for another sample, are then committed with their traces and receipts.
    """
    settings, rng = head.settings, random.Random(1)
    credential = settings.credential("server")
    async with RedisConnection.open(settings.redis, credential) as connection:
        site = settings.server_name, settings.host, settings.server_hosts, settings.superusers
        state = ServerState(ServerIdentity(*site))
        tables = Table.SETTINGS, Table.QUEUES, Table.NODES, Table.COUNTERS
        async for changes in scan(connection, tables):
            for change in changes:
                timers.load_row(state, change)
        first, models = state.next_job_number, _accepted(state)
        witnesses = Witnesses(settings.host, credential, Path(head.cluster.work))
        writer = ReplicatedWriter(connection, settings.redis, credential)
        store = await Store.acquire(writer, settings, witnesses)
        numbers, under_way = iter(range(first, first + count)), asyncio.sleep(0)
        while some := list(islice(numbers, _JOBS_PER_COMMIT)):
            commit = Commit([Change(Table.COUNTERS, NEXT_JOB, Counter(NEXT_JOB, some[-1] + 1))])
            for number in some:
                _add_copy(commit, rng.choice(models), number, rng, state.suffix)
            await under_way
            under_way = asyncio.gather(store.commit(commit), store.renew())
            for _ in range(3):  # It is then on its way, and Redis works while the next is made.
                await asyncio.sleep(0)
        await under_way
        await store.release()


def _accepted(state):
    by_user = {user: request for request, user in islice(jobs.submissions(jobs.SHORT), 5000)}
    models, state.now = [], time.time()
    for (user, request), resources in product(by_user.items(), jobs.MIXED):
        spec = replace(request.spec, resources=resources)
        body, number = _of_sample(replace(request, spec=spec), _FIRST_SAMPLE), state.next_job_number
        router.handle(state, Incoming(state.site.host, Request(str(number), "bench", user, body)))
        lines = [each.line for each in state.take().commit.writes if isinstance(each, Traced)]
        models.append((state.jobs[number], lines, body))
    return models


def _add_copy(commit, model, number, rng, suffix):
    (job, lines, request), sample, now = model, f"{rng.getrandbits(32):08x}", time.time()
    [task], variables = job.tasks, encode(request.environment | {b"SAMPLE": sample.encode()})
    job = replace(
        job,
        number=number,
        rank=number,
        spec=replace(job.spec, **_own_options(job.spec, sample)),
        tasks=(replace(task, spec=replace(task.spec, arguments=f"reads/{sample}.fq")),),
        environment=blob_digest(variables),
        **dict.fromkeys(("created_at", "modified_at", "queued_at", "eligible_at"), now),
    )
    key = f"{job.submit_host}/{job.owner.uid}:{rng.getrandbits(128):032x}"
    receipt = Receipt(key, Submitted(f"{number}.{suffix}"), now)
    commit.changes += Change(Table.JOBS, job.key, job), Change(Table.RECEIPTS, key, receipt)
    commit.writes += BlobRef(job.environment, variables), BlobRef(task.spec.script, request.script)
    for line in lines:
        text = line.text.replace(_FIRST_SAMPLE, sample)
        commit.writes.append(Traced(number, replace(line, at=now, text=text)))
