"""A long queue is packed, once no daemon of the previous release is left, and it can go back."""

import asyncio
import signal
import sys
import uuid
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.support import packing
from tests.support.cluster import LocalCluster, open_folder, until
from tests.support.heads import HEADS, three_heads
from tests.support.packing import eager_server, sample, unpack
from tests.support.releases import bring_up_previous, previous_release
from tests.support.server import ANA
from tests.support.store import logged, redis_call
from torsion.bus.channels.client import RequestChannel
from torsion.runtime.settings import load_settings
from torsion.server.core.packing import LONG_QUEUE

pytestmark = [pytest.mark.timeout(400), pytest.mark.slow]
PATIENT = {"PBS_CLIENTRETRY": "120"}
WAITING = "its jobs are not packed: this release is not yet running as"


def submit(cluster, word):
    options = "-h", "-S", "/bin/sh", "-v", f"WORD={word}", "-joe", "-o", cluster.work / word
    return cluster.submit(f"echo $WORD {word}", *options, env=PATIENT)


def check_that_they_run(cluster, jobs):
    cluster.run("qrls", *jobs.values(), env=PATIENT)
    for word, job in jobs.items():
        assert cluster.wait(job)["exit_status"] == "0"
        assert (cluster.work / word).read_text().endswith(f"{word} {word}\n")
        assert cluster.run("tracejob", job).stdout.count("Job Queued") == 1


async def submit_many(config, count):
    async def submitter():
        for n in numbers:
            await channel.ask(uuid.uuid4().hex, ANA, sample(n), patience=120)

    channel, numbers = RequestChannel(load_settings(config), Mock()), iter(range(count))
    listening = asyncio.create_task(channel.run())
    await asyncio.gather(*(submitter() for _ in range(200)))
    listening.cancel()


def test_a_long_queue_takes_little_of_redis_with_the_default_settings(start_cluster):
    def rows(table):
        return redis_call(cluster, "HLEN", f"table:{table}")

    def shown():
        return [cluster.run(*words.split()).stdout for words in ("qstat -a", "tracejob 5")]

    cluster, count = start_cluster(nodes=1), LONG_QUEUE + 480
    config = cluster.dir / "server/torsion.toml"
    cluster.qmgr("set queue batch started = false")
    asyncio.run(submit_many(config, count))
    until(lambda: rows("jobs") < 10 and rows("receipts") < 2000)

    keys = redis_call(cluster, "SCAN", 0, "COUNT", 10**6)[1]
    keys = [key for key in keys if key != b"events"]  # which has a limit of its own
    used = sum(redis_call(cluster, "MEMORY", "USAGE", key, "SAMPLES", 0) or 0 for key in keys)
    assert used / count < 250
    packed = shown()
    assert packed[0].count(" sample-") == count
    assert "N=4" in cluster.job("5")["Variable_List"]
    assert unpack(cluster, config).startswith("unpacked")
    assert (rows("jobs"), rows("packs"), rows("receipt-packs")) == (count, 0, 0)
    assert shown() == packed


def test_the_previous_release_gets_back_every_job_of_a_packed_store(redis_server):
    with previous_release() as previous, open_folder() as root:
        cluster = LocalCluster(root)
        try:
            bring_up_previous(cluster, previous, "--nodes", 1)
            jobs = {"before": submit(cluster, "before")}
            with eager_server(cluster):
                until(lambda: f"{WAITING} pbs_sched on" in logged(cluster, "server_logs"))
                assert redis_call(cluster, "GET", "format") == b"1"
            cluster.down()
            cluster.up()
            with eager_server(cluster):
                jobs["after"] = submit(cluster, "after")
                until(lambda: not redis_call(cluster, "HLEN", "table:jobs"))
            refused = cluster.run(sys.executable, "-m", "torsion.server", env=previous, check=False)
            assert "the store has format 2" in refused.stderr

            config = cluster.dir / "server/torsion.toml"
            assert unpack(cluster, config) == "unpacked 2 jobs\n"
            assert unpack(cluster, config) == "the store has no packs\n"
            cluster.down()
            bring_up_previous(cluster, previous)
            check_that_they_run(cluster, jobs)
        finally:
            cluster.down()


def test_three_heads_pack_once_all_can_read_packs_and_keep_them_through_a_failover(redis_server):
    def start_eagerly(head):
        heads.stop(head, "server", number=signal.SIGTERM)
        heads.start(head, "server", modules={"server": packing.__name__})

    def stored(*command):
        return heads.redis(heads.primary(), *command).strip()

    with three_heads() as heads:
        heads.env["PYTHONPATH"] = str(Path(packing.__file__).parents[2])
        heads.stop(HEADS[2], "sched")
        for head in HEADS:
            start_eagerly(head)
        jobs = {word: submit(heads, word) for word in ("one", "two", "three")}
        until(lambda: f"{WAITING} pbs_sched on {HEADS[2]}" in logged(heads, "server_logs"))
        assert stored("GET", "format") == "1"

        heads.start(HEADS[2], "sched")
        until(lambda: stored("HLEN", "table:jobs") == "0")
        heads.stop(leader := heads.leader(), "server", "sched")
        check_that_they_run(heads, {"one": jobs.pop("one")})

        heads.start(leader, "server", "sched", modules={"server": packing.__name__})
        assert unpack(heads, heads.dir / leader / "torsion.toml") == "unpacked 2 jobs\n"
        until(lambda: "a rollback began" in logged(heads, "server_logs"))
        check_that_they_run(heads, jobs)
        assert stored("GET", "format") == "1"
        assert "Traceback" not in logged(heads, "server_logs") + logged(heads, "sched_logs")
