"""A store is packed only once no daemon of the previous release is left, and it can go back."""

import signal
import sys
from pathlib import Path

import pytest

from tests.support import packing
from tests.support.cluster import LocalCluster, open_folder, until
from tests.support.heads import HEADS, three_heads
from tests.support.packing import eager_server, unpack
from tests.support.releases import bring_up_previous, previous_release
from tests.support.store import logged, redis_call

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

        heads.start(leader, "server", "sched")
        assert unpack(heads, heads.dir / leader / "torsion.toml") == "unpacked 2 jobs\n"
        until(lambda: "a rollback began" in logged(heads, "server_logs"))
        check_that_they_run(heads, jobs)
        assert stored("GET", "format") == "1"
        assert "Traceback" not in logged(heads, "server_logs") + logged(heads, "sched_logs")
