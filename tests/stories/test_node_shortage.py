"""When memory or process ids run short, the job that took them ends, and no other."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.cluster import TORSION, LocalCluster, open_folder, until
from tests.support.nodes import configure, containment, is_out, output, run_job, start_job, wait_for
from torsion.mom.supervisor.containment.cgroup_root import own_cgroups

SH = ("-S", "/bin/sh")
MEGABYTES, PROCESSES = 1600, 400


def hold(megabytes):
    """Shell text that prints a line once it holds that much."""
    code = f'import time; held = b"x" * ({megabytes} << 20); print(flush=True); time.sleep(600)'
    return f"{sys.executable} -IS -c '{code}'"


@contextmanager
def small_machine():
    """The version 1 cgroups, beneath ours, that stand for it."""
    own, name = own_cgroups(), f"small-machine-{os.getpid()}"
    if not all(os.access(own.get(each, ""), os.W_OK) for each in ("memory", "pids")):
        pytest.skip("needs writable cgroup v1; test_cgroup2.py has the same for v2")
    memory, pids = Path(own["memory"], name), Path(own["pids"], name)
    try:
        memory.mkdir()
        pids.mkdir()
        (memory / "memory.limit_in_bytes").write_text(f"{MEGABYTES}M")
        (pids / "pids.max").write_text(str(PROCESSES))
        yield memory, pids
    finally:
        for directory in filter(Path.exists, (memory, pids)):
            until(lambda: not (directory / "tasks").read_text())  # noqa: B023
            directory.rmdir()


@pytest.fixture(scope="module", params=["cgroup v1", "process tree"])
def cluster(request, redis_server):
    owner = request.getfixturevalue("users")[0] if request.param == "process tree" else None
    with small_machine() as cgroups, open_folder() as root:
        root.chmod(0o777)
        cluster = LocalCluster(root, owner=owner)
        cluster.memory = cgroups[0]
        enter = "".join(f"echo $$ >{directory}/cgroup.procs; " for directory in cgroups)
        become = ["setpriv", "--init-groups", "--reuid", owner, "--regid", "nogroup"]
        up = [*(become if owner else ()), *TORSION, "local", "up", "--dir", cluster.dir]
        try:
            cluster.run("sh", "-ec", f'{enter}exec "$@"', "sh", *up, "--nodes", 1, user="root")
            configure(cluster, "node1", "$source_login_batch false")
            assert containment(cluster) == request.param
            daemons = cluster.pids()
            yield cluster
            assert cluster.pids() == daemons
        finally:
            cluster.down()


@contextmanager
def surviving(cluster, script, *args):
    job_id = start_job(cluster, script, *SH, *args)
    try:
        yield job_id
        assert (cluster.job(job_id)["job_state"], cluster.job(job_id)["start_count"]) == ("R", "1")
    finally:
        cluster.run("qdel", job_id, check=False)
    assert cluster.wait(job_id)["exit_status"] == "271"


def died_of_the_shortage(job):
    return job["exit_status"] == "-10" and "the node ran out of memory" in job["comment"]


def test_placement_leaves_the_system_some_memory(cluster):
    refused = cluster.run("qsub", "-l", f"mem={MEGABYTES - 100}mb", input="true", check=False)
    assert "1.3gb of memory" in refused.stderr


def test_a_job_with_no_request_dies_before_a_larger_one_that_is_within_its_request(cluster):
    with surviving(cluster, hold(700), "-l", "mem=800mb"):
        script = f"for n in 1 2 3 4 5; do {hold(200)} & done; {hold(300)}"
        if cluster.owner:  # with no cgroup, the kill shows only in the script's own status
            script = hold(1000)
        job = run_job(cluster, script, *SH)
        assert died_of_the_shortage(job)
        assert "had asked for none" in job["err"]


def test_a_job_with_no_request_may_use_what_is_free_until_a_request_needs_it(cluster):
    first = start_job(cluster, hold(1000), *SH)
    with surviving(cluster, hold(700), "-l", "mem=800mb"):
        assert died_of_the_shortage(cluster.wait(first))


def test_a_job_that_the_whole_node_killed_is_not_told_that_it_passed_its_limit(cluster):
    if cluster.owner:
        pytest.skip("the shortage is made in the node's own cgroup")
    (cgroup_root,) = cluster.memory.glob("torsion-*")
    limit, go = cgroup_root / "memory.limit_in_bytes", cluster.work / "go"
    # The page cache takes its cgroup to the limit first, as in any job that writes much.
    fill = f"head -c 400M /dev/zero >$TMPDIR/file; echo; {wait_for(go)}"
    job_id = start_job(cluster, f"{fill}; {hold(200)}", *SH, "-l", "mem=300mb", "-r", "n")
    before = limit.read_text()
    os.sync()
    limit.write_text("100M")
    go.touch()
    job = cluster.wait(job_id)
    limit.write_text(before)
    assert "although the job was within its 300mb" in job["comment"]
    assert "exceeded limit" not in output(cluster, job_id, "e")


def test_a_job_that_forks_without_end_is_ended_and_others_can_still_fork(cluster):
    # It is bounded, and keeps trying, as a shell would not.
    bomb = """import os, time
for _ in range(1000):
    try: os.fork() or os.execvp("sleep", ["sleep", "600"])
    except OSError: time.sleep(0.1)
time.sleep(600)"""
    # With no cgroup a user's jobs share one limit in the kernel, so a neighbour's fork may fail.
    neighbour = "exec sleep 600" if cluster.owner else "while :; do sleep 0.05 || exit 1; done"
    with surviving(cluster, f"echo; {neighbour}"):
        job = run_job(cluster, f"trap '' TERM; {sys.executable} -IS -c '{bomb}'", *SH)
        assert "its limit of 100 processes and threads" in job["comment"]
        assert "its limit of 100 processes and threads" in job["err"]
    assert not is_out(cluster, "node1")
