"""A stream of short jobs is started without a fork of Python for each, and nothing else differs."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from tests.support.cluster import has_ended, until
from tests.support.nodes import (
    cluster_without_profiles,
    containment,
    fork_server_of,
    output,
    run_job,
    start_job,
    wait_for,
)

SH = ("-S", "/bin/sh")
PARENT = "echo $PPID $(cat /proc/$PPID/comm)"


@pytest.fixture(scope="module")
def cluster(redis_server):
    with cluster_without_profiles(nodes=1, np=1) as started:
        yield started


def in_a_stream(cluster, script, *args, run=run_job, **options):
    """Runs the script under a worker. Its first line of output is the worker's pid and name."""
    until(lambda: "pbs_worker" in run_job(cluster, PARENT, *SH, **options)["out"])
    return run(cluster, f"{PARENT}\n{script}", *SH, *args, **options)


def worker_of(cluster, job_id):
    pid, name = output(cluster, job_id).split()[:2]
    assert name == "pbs_worker"
    return psutil.Process(int(pid))


@contextmanager
def tracing(process, calls, path, *options):
    """With its descendants."""
    family = [process, *process.children(recursive=True)]
    argv = ["strace", "-f", "-e", f"trace={calls}", "-o", path, *options]
    argv += [f"-p{each.pid}" for each in family]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as strace:
        try:
            said = "".join(strace.stderr.readline() for _ in family)
            if "not permitted" in said:
                pytest.skip("strace may not attach to processes")
            yield
        finally:
            strace.terminate()
            strace.communicate()


def test_a_stream_of_jobs_shares_a_few_forks(cluster):
    notes = cluster.work / "parents"
    cluster.wait(cluster.submit(f"{PARENT} >> {notes}", *SH, "-t", "1-40"))
    parents = notes.read_text().splitlines()
    assert len(parents) == 40
    assert len(set(parents)) < 10
    assert sum("pbs_worker" in parent for parent in parents) > 30


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_short_job_is_synced_before_it_starts_and_costs_three_syncs_at_most(cluster):
    in_a_stream(cluster, "")
    trace, count = cluster.work / "trace", 10
    with tracing(fork_server_of(cluster), "fsync,fdatasync,execve", trace):
        cluster.wait(cluster.submit("#!/bin/sh", *SH, "-r", "n", "-t", f"1-{count}"))
        until(lambda: trace.read_text().count('execve("/bin/sh"') >= count)
    calls = re.findall(r'(f\w*sync)\(|(execve)\("/bin/sh"', trace.read_text())
    names = [sync or "start" for sync, _ in calls]
    # A job's end is not synced if the server has acknowledged it first.
    assert count <= names.count("fdatasync") <= 2 * count
    assert all("fdatasync" in before for before in " ".join(names).split("fsync")[:count])
    assert [name for name in names if name != "fdatasync"] == ["fsync", "start"] * count


@pytest.mark.slow
def test_an_idle_node_keeps_one_supervisor_and_no_process_of_a_user(cluster):
    worker = worker_of(cluster, in_a_stream(cluster, "")["id"])
    until(lambda: has_ended(worker.pid))
    fork_client = fork_server_of(cluster)
    until(lambda: len(fork_client.children(recursive=True)) == 1)
    (kept,) = fork_client.children()
    assert run_job(cluster, PARENT, *SH)["out"].split() == [str(kept.pid), "pbs_supervisor"]


def test_a_job_finds_what_a_forked_one_finds(cluster, users):
    script = (
        "grep -E '^(Uid|Gid|Groups|Cap|SigBlk|Umask|Cpus_allowed:)' /proc/self/status\n"
        "ls /proc/self/fd; pwd; [ $(cut -d' ' -f6 /proc/$$/stat) = $$ ] && echo leads a session\n"
        'grep -c "job-$TORSION_RUN" /proc/self/cgroup; exit 3'
    )
    forked = run_job(cluster, f"{PARENT}\n{script}", *SH, user=users[0])
    spawned = in_a_stream(cluster, script, user=users[0])
    assert forked["out"].split()[1] == "pbs_supervisor"
    assert spawned["out"].split()[1] == "pbs_worker"
    assert spawned["out"].splitlines()[1:] == forked["out"].splitlines()[1:]
    assert spawned["exit_status"] == "3"


def test_a_worker_is_closed_to_its_user_and_serves_no_other(cluster, users):
    script = "ls /proc/$PPID/fd; head -c1 /proc/$PPID/environ"
    job = in_a_stream(cluster, script, user=users[0])
    assert job["err"].count("Permission denied") == 2
    worker = worker_of(cluster, job["id"])
    assert run_job(cluster, "id -un", *SH, user=users[1])["out"] == f"{users[1]}\n"
    until(lambda: has_ended(worker.pid))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_a_job_and_its_status_outlive_a_signal_to_the_worker(cluster, number):
    flag = cluster.work / f"go{number}"
    job_id = in_a_stream(cluster, f"{wait_for(flag)}; exit 7", run=start_job)
    until(lambda: cluster.job(job_id).get("session_id"))
    worker_of(cluster, job_id).send_signal(number)
    flag.touch()
    assert cluster.wait(job_id)["exit_status"] == "7"


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
@pytest.mark.parametrize(
    ("call", "rerunnable", "status", "starts"),
    [("umask", "n", "7", "1"), ("clone3", "y", "7", "2"), ("clone3", "n", "-4", "1")],
)
def test_a_run_is_lost_with_its_worker_only_if_it_may_have_begun(
    cluster, call, rerunnable, status, starts
):
    worker = worker_of(cluster, in_a_stream(cluster, "")["id"])
    with tracing(worker, call, cluster.work / "trace", "-e", f"inject={call}:signal=KILL"):
        job = cluster.wait(cluster.submit("exit 7", *SH, "-r", rerunnable))
    assert (job["exit_status"], job["start_count"]) == (status, starts)
    assert status == "7" or "its pbs_worker there was killed" in job["comment"]


def test_what_a_job_leaves_running_is_ended_with_it(cluster):
    job = in_a_stream(cluster, "(setsid sleep 600 & echo $!); kill -USR1 $$")
    assert job["out"].split()[1] == "pbs_worker"
    assert job["exit_status"] == str(256 + signal.SIGUSR1)
    assert has_ended(int(job["out"].split()[2]))


def test_suspending_and_deleting_reach_the_job_and_not_the_worker(cluster):
    # A supervisor exits with its worker if an orphan has yet to be reaped, so this leaves none.
    job_id = in_a_stream(cluster, "exec sleep 600", run=start_job)
    until(lambda: cluster.job(job_id).get("session_id"))
    worker = worker_of(cluster, job_id)
    if "cgroup" in containment(cluster):
        with open(f"/proc/{worker.pid}/cgroup") as cgroups:
            assert "job-" not in cgroups.read()
    assert set(worker.cpu_affinity()) == os.sched_getaffinity(0)
    cluster.run("qsig", "-s", "suspend", job_id)
    cluster.wait(job_id, "S")
    cluster.run("qdel", job_id)
    assert cluster.wait(job_id)["exit_status"] == "271"
    assert not has_ended(worker.pid)


def test_a_job_with_limits_of_its_own_leaves_them_to_no_other(cluster):
    assert in_a_stream(cluster, "nice", "-l", "nice=5")["out"].split()[1:] == [
        "pbs_supervisor",
        "5",
    ]
    assert in_a_stream(cluster, "nice")["out"].split()[1:] == ["pbs_worker", str(os.nice(0))]


def test_a_start_that_fails_says_why_and_the_next_one_works(cluster):
    def submit(cluster, script, *args):
        return cluster.submit(script, *args)

    job_id = in_a_stream(cluster, "", "-S", "/no/such/shell", run=submit)
    until(lambda: "/no/such/shell" in cluster.job(job_id).get("comment", ""))
    cluster.run("qdel", job_id, check=False)
    assert in_a_stream(cluster, "exit 4")["exit_status"] == "4"
