"""The job that fills a node's disk is ended. No other job is, and the node stays in service."""

import subprocess

import pytest

from tests.support.cluster import until
from tests.support.nodes import configure, home, is_out, recheck, run_job, start_job, wait_for

FILL = "head -c 300M /dev/zero"


@pytest.fixture
def cluster(start_cluster):
    cluster = start_cluster(nodes=1)
    (scratch := cluster.work / "scratch").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m,mode=1777", "torsion-test", scratch]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting needs root")
    try:
        configure(cluster, "node1", f"$tmpdir {scratch}")
        yield cluster
    finally:
        subprocess.run(["umount", "--lazy", scratch], check=True)


def start_bystander(cluster):
    script = f"head -c 110M /dev/zero >$TMPDIR/kept; echo; {wait_for(cluster.work / 'go')}"
    return start_job(cluster, script)


def finishes(cluster, job_id):
    (cluster.work / "go").touch()
    return cluster.wait(job_id)["exit_status"] == "0"


@pytest.mark.parametrize(
    "filling",
    [
        f"{FILL} >$TMPDIR/all",
        f"exec 3>$TMPDIR/all; rm $TMPDIR/all; {FILL} >&3",
        f"cd $TMPDIR; {FILL} | split -b 500k",
        f"exec 3>$TMPDIR/../elsewhere; rm $TMPDIR/../elsewhere; {FILL} >&3",
    ],
)
def test_the_job_that_fills_the_rest_is_ended_and_not_the_one_that_holds_most(cluster, filling):
    bystander = start_bystander(cluster)
    job = run_job(cluster, f"{filling}; sleep 600")
    assert f"it filled {cluster.work}/scratch with" in job["comment"]
    assert finishes(cluster, bystander)
    log = "".join(path.read_text() for path in (home(cluster) / "mom_logs").iterdir())
    assert "out of service" not in log


def test_a_disk_that_something_else_fills_takes_the_node_out_and_ends_no_job(cluster):
    bystander = start_bystander(cluster)
    subprocess.run(f"{FILL} >{cluster.work}/scratch/other", shell=True, capture_output=True)
    recheck(cluster, "node1")
    assert "scratch is full" in until(lambda: is_out(cluster, "node1"))
    assert finishes(cluster, bystander)


def test_a_job_that_goes_on_appending_to_its_large_file_is_not_ended(cluster):
    appending = f"until [ -e {cluster.work / 'go'} ]; do echo step >>$TMPDIR/kept; sleep 0.05; done"
    bystander = start_job(cluster, f"head -c 110M /dev/zero >$TMPDIR/kept; echo; {appending}; true")
    recheck(cluster, "node1")
    job = run_job(cluster, f"{FILL} >$TMPDIR/all; sleep 600")
    assert "it filled" in job["comment"]
    assert finishes(cluster, bystander)
