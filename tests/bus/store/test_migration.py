"""A later release migrates the store on a real Redis, wherever it is interrupted."""

import signal
import subprocess
import sys
from contextlib import ExitStack

import msgspec
import pytest

from tests.bus.store import later_release
from tests.support.cluster import has_ended, until
from tests.support.paths import CHECKOUT
from tests.support.releases import previous_release
from tests.support.store import logged, redis_call
from torsion.bus.store import migration, store_format
from torsion.runtime.daemon import EXIT_MISCONFIGURED

SERVER = [sys.executable, "-m", "torsion.server"]


@pytest.fixture
def cluster(start_cluster):
    """Has two held jobs in a store of format 1, and no server."""
    started = start_cluster(nodes=1)
    for name in "ab":
        started.submit("true", "-h", "-N", name)
    started.kill("pbs_server", signal.SIGTERM)
    return started


@pytest.fixture
def start_later(cluster):
    def start(daemon, kill_after_writes=0):
        argv = [sys.executable, "-m", later_release.__name__, daemon]
        env = cluster.env | {"KILL_AFTER_WRITES": str(kill_after_writes)}
        process = stack.enter_context(subprocess.Popen(argv, env=env, cwd=CHECKOUT))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


def stored_format(cluster):
    return redis_call(cluster, "GET", "format").decode()


def stored_names(cluster):
    rows = redis_call(cluster, "HVALS", later_release.JOBS)
    return sorted(msgspec.msgpack.decode(row)["spec"]["name"] for row in rows)


def test_every_earlier_format_has_its_step():
    assert len(migration.STEPS) == store_format.CURRENT - 1


def test_a_migration_that_is_killed_after_any_write_goes_on_and_loses_nothing(cluster, start_later):
    cluster.kill("pbs_sched", signal.SIGTERM)
    start_later("sched")
    until(lambda: "until pbs_server migrates it to 3" in logged(cluster, "sched_logs"))
    loads = logged(cluster, "sched_logs").count(";loaded ")

    seen = []
    # A server's first write announces its epoch, so each one here gets one write further.
    for writes in (1, 2, 2, 2, 2, 2):
        assert start_later("server", writes).wait() == -signal.SIGKILL
        seen.append((stored_format(cluster), *stored_names(cluster)))
    assert seen == [
        ("1, half migrated to 2", "a", "b"),
        ("1, half migrated to 2", "a-2", "b"),
        ("1, half migrated to 2", "a-2", "b-2"),
        ("2, half migrated to 3", "a-2", "b-2"),
        ("2, half migrated to 3", "a-2-3", "b-2"),
        ("2, half migrated to 3", "a-2-3", "b-2-3"),
    ]
    assert logged(cluster, "sched_logs").count(";loaded ") == loads

    start_later("server")
    cluster.run("qrls", "1", "2")
    ended = [cluster.wait(job) for job in "12"]
    assert [(job["Job_Name"], job["exit_status"]) for job in ended] == [
        ("a-2-3", "0"),
        ("b-2-3", "0"),
    ]
    assert stored_format(cluster) == "3"


def test_a_standby_does_not_migrate(cluster, start_later):
    cluster.kill("pbs_sched", signal.SIGTERM)
    redis_call(cluster, "SET", "lease", "other 1")
    start_later("server")
    until(lambda: "pbs_server on other holds the lease" in logged(cluster, "server_logs"))
    assert (stored_format(cluster), stored_names(cluster)) == ("1", ["a", "b"])
    redis_call(cluster, "DEL", "lease")
    assert cluster.job("1")["Job_Name"] == "a-2-3"


def test_this_release_refuses_a_half_migrated_store_and_names_the_way_out(cluster, start_later):
    scheduler = cluster.pids()["pbs_sched"]
    start_later("server", kill_after_writes=2).wait()
    until(lambda: has_ended(scheduler))
    epoch = redis_call(cluster, "GET", "epoch")

    refused = cluster.run(*SERVER, check=False)
    assert refused.returncode == EXIT_MISCONFIGURED
    for said in (refused.stderr, logged(cluster, "sched_logs")):
        assert "the store has format 1, half migrated to 2, and this version reads up to 2" in said
        assert "the backup that the upgrade took" in said
        assert "Traceback" not in said
    assert redis_call(cluster, "GET", "epoch") == epoch


@pytest.mark.slow
def test_the_previous_release_does_not_serve_a_half_migrated_store(cluster, start_later):
    start_later("server", kill_after_writes=2).wait()
    epoch = redis_call(cluster, "GET", "epoch")
    with previous_release() as variables:
        assert "half migrated" in cluster.run(*SERVER, env=variables, check=False).stderr
    assert redis_call(cluster, "GET", "epoch") == epoch


def test_an_empty_store_begins_in_the_current_format(cluster, start_later):
    cluster.kill("pbs_sched", signal.SIGTERM)
    redis_call(cluster, "DEL", *redis_call(cluster, "SCAN", 0, "COUNT", 10_000)[1])
    start_later("server")
    cluster.run("qstat", "-B")
    assert stored_format(cluster) == "3"
    assert "migrating" not in logged(cluster, "server_logs")
