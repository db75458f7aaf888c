"""Containment and limits, both as root and in a cluster that has no right to cgroups."""

import glob
import os
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.cluster import LocalCluster, has_ended, open_folder, until
from tests.support.nodes import cluster_without_profiles, containment, output, run_job, start_job
from torsion.mom.supervisor.containment.cgroup_root import own_cgroups

SPIN = "#!/bin/sh\necho $$; while :; do :; done"


def use_memory(megabytes, then=""):
    return f"{sys.executable} -IS -c 'import time; held = b\"x\" * ({megabytes} << 20); {then}'"


@pytest.fixture(scope="module", params=["as started", "unprivileged"])
def cluster(request, redis_server):
    if request.param == "as started":
        with cluster_without_profiles() as started:
            yield started
        return
    owner = request.getfixturevalue("users")[0]
    with open_folder() as root:
        root.chmod(0o777)
        started = LocalCluster(root, owner=owner)
        try:
            started.up("--nodes", 2, "--np", 4)
            assert containment(started) == "process tree"
            yield started
        finally:
            started.down()


def test_walltime_sends_term_first_and_gives_both_figures(cluster):
    script = "#!/bin/sh\ntrap 'echo saved; exit 0' TERM; sleep 600 & wait"
    job = run_job(cluster, script, "-l", "walltime=3", "-S", "/bin/sh")
    assert (job["exit_status"], job["out"]) == ("-11", "saved\n")
    assert job["err"].startswith("=>> PBS: job killed: walltime ")
    assert job["err"].endswith(" exceeded limit 3\n")
    assert "walltime limit: used 00:00:0" in job["comment"]
    assert "of 00:00:03" in job["comment"]


def test_cput_counts_detached_processes(cluster):
    job = run_job(cluster, "(setsid sh -c 'while :; do :; done' &); sleep 600", "-l", "cput=1")
    assert job["exit_status"] == "-12"
    assert "exceeded limit 1\n" in job["err"]
    assert job["resources_used.cput"] >= "00:00:01"


@pytest.mark.parametrize("afterwards", ["sleep 600", "exit 0"])
def test_memory_is_limited_even_if_the_script_goes_on(cluster, afterwards):
    job = run_job(cluster, f"{use_memory(200, 'time.sleep(600)')}; {afterwards}", "-l", "mem=64mb")
    assert job["exit_status"] == "-10"
    assert "exceeded limit 65536kb" in job["err"]
    assert "mem=64mb" in job["comment"]


def test_peak_memory_is_counted_and_files_are_not(cluster):
    script = f"{use_memory(100)}; head -c 300M /dev/zero >$TMPDIR/large"
    job = run_job(cluster, script, "-l", "mem=1gb")
    assert job["exit_status"] == "0"
    assert 95 < int(job["resources_used.mem"].removesuffix("kb")) >> 10 < 200


def test_nothing_outlives_a_job(cluster):
    stubborn = "setsid env -i sh -c 'trap \"\" TERM; echo $$; exec sleep 600'"
    script = f"({stubborn} >$TMPDIR/pid &); until [ -s $TMPDIR/pid ]; do :; done; cat $TMPDIR/pid"
    job = run_job(cluster, script, "-K", "1")
    assert job["exit_status"] == "0"
    assert has_ended(int(job["out"]))


def test_qdel_kills_what_ignores_term(cluster):
    polite = start_job(cluster, "echo; sleep 600")
    stubborn = start_job(cluster, "#!/bin/sh\ntrap '' TERM; echo; sleep 600")
    cluster.run("qdel", "-W", "1", polite, stubborn)
    assert [cluster.wait(each)["exit_status"] for each in (polite, stubborn)] == ["271", "265"]


def test_a_suspended_job_uses_no_time_and_goes_on_when_resumed(cluster):
    job_id = start_job(cluster, SPIN)
    spinner = psutil.Process(int(output(cluster, job_id)))
    cluster.run("qsig", "-s", "suspend", job_id)
    until(lambda: spinner.status() != psutil.STATUS_RUNNING)
    used = spinner.cpu_times()
    run_job(cluster, "sleep 0.3")
    assert spinner.cpu_times() == used
    cluster.run("qsig", "-s", "resume", job_id)
    until(lambda: spinner.cpu_times() != used)
    cluster.run("qsig", "-s", "suspend", job_id)
    until(lambda: spinner.status() != psutil.STATUS_RUNNING)
    cluster.run("qdel", job_id)
    assert cluster.wait(job_id)["exit_status"] == "271"


def test_a_lowered_walltime_takes_effect(cluster):
    job_id = start_job(cluster, "echo; sleep 600", "-l", "walltime=1:00:00")
    cluster.run("qalter", "-l", "walltime=1", job_id)
    assert cluster.wait(job_id)["exit_status"] == "-11"


def test_limits_on_each_process_are_set(cluster):
    job = run_job(
        cluster, "#!/bin/bash\nulimit -t; ulimit -v; nice", "-l", "pcput=50,pvmem=4gb,nice=5"
    )
    assert job["out"].split() == ["50", "4194304", str(min(19, os.nice(0) + 5))]


def test_jobs_on_different_local_nodes_get_different_cores(cluster):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("this machine has one core")
    jobs = [start_job(cluster, "echo $$; sleep 600", "-l", f"nodes=node{n}") for n in (1, 2)]
    one, other = (os.sched_getaffinity(int(output(cluster, job_id))) for job_id in jobs)
    cluster.run("qdel", *jobs)
    for job_id in jobs:
        cluster.wait(job_id)
    assert (len(one), len(other), one & other) == (1, 1, set())


def test_each_job_sees_its_own_gpus_on_each_node(cluster):
    cluster.qmgr("set node node1,node2 gpus = 3")
    first = start_job(cluster, "echo $CUDA_VISIBLE_DEVICES; sleep 600", "-l", "nodes=node1:gpus=1")
    script = "cat $PBS_GPUFILE; pbsdsh -u -s sh -c 'echo $HOSTNAME:$CUDA_VISIBLE_DEVICES'"
    job = run_job(cluster, script, "-l", "nodes=2:gpus=2", "-v", "CUDA_VISIBLE_DEVICES=7")
    cluster.run("qdel", first)
    assert output(cluster, first) == "0\n"
    listed = ["node1-gpu1", "node1-gpu2", "node2-gpu0", "node2-gpu1"]
    assert sorted(job["out"].split()) == sorted([*listed, "node1:1,2", "node2:0,1"])


def test_an_unprivileged_mom_runs_only_its_own_users_jobs(cluster, users):
    if not cluster.owner:
        job = run_job(cluster, "id -un", user=users[1])
        assert job["out"] == f"{users[1]}\n"
        return
    held = cluster.wait(cluster.submit("id -un", user=users[1]), "H")
    assert "cannot run jobs of" in held["comment"]


def test_a_cluster_that_is_taken_down_leaves_no_cgroup(start_cluster):
    cluster = start_cluster(nodes=1)
    if containment(cluster) == "process tree":
        pytest.skip("cgroups are not writable here")
    job_id = start_job(cluster, "echo $$; sleep 600")
    joined = Path(f"/proc/{int(output(cluster, job_id))}/cgroup").read_text()
    cgroup_root = next(part for part in joined.split("/") if part.startswith("torsion-node1-"))

    def directories():
        return [
            path for own in own_cgroups().values() for path in glob.glob(f"{own}/{cgroup_root}")
        ]

    assert directories()
    cluster.down()
    until(lambda: not directories(), timeout=10)
