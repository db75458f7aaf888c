"""A lone head's disk is put back from a snapshot, and nobody tells the server."""

import shutil

import pytest

from tests.support.cluster import until
from tests.support.store import logged


@pytest.mark.parametrize(
    "directories",
    [("redis", "server/server_priv"), pytest.param(("redis",), marks=pytest.mark.slow)],
    ids=["the whole head", "only the store"],
)
def test_no_number_is_given_twice_and_no_job_runs_twice(start_cluster, directories):
    cluster = start_cluster(nodes=1)
    starts, snapshot = cluster.work / "starts", cluster.work / "snapshot"

    def cut_the_heads_power():
        for daemon in ("pbs_server", "pbs_sched", "redis"):
            cluster.kill(daemon)

    def go_back():
        cut_the_heads_power()
        for name in directories:
            shutil.rmtree(cluster.dir / name)
            shutil.copytree(snapshot / name, cluster.dir / name)
        cluster.up()

    cluster.qmgr("set server scheduling = False")
    job = cluster.submit(f"echo $PBS_JOBID >> {starts}", "-r", "n")
    cut_the_heads_power()
    for name in directories:
        shutil.copytree(cluster.dir / name, snapshot / name)
    cluster.up()
    assert "gone back" not in logged(cluster, "server_logs")
    cluster.qmgr("set server scheduling = True")
    cluster.wait(job)
    forgotten = cluster.submit("true", "-h")
    go_back()

    cluster.qmgr("set server scheduling = True")
    later = cluster.submit("true")
    assert later != forgotten
    cluster.wait(later)
    assert cluster.job(job)["job_state"] == "H"
    assert starts.read_text().split() == [job]
    until(lambda: "the store has gone back in time" in logged(cluster, "server_logs"))

    cut_the_heads_power()
    cluster.up()
    assert logged(cluster, "server_logs").count("gone back") == 1
    go_back()
    assert cluster.submit("true") not in (forgotten, later)
