"""A node that cannot start jobs repairs itself or leaves service, and no job is blamed."""

import os
import pwd
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import has_ended, until
from tests.support.nodes import (
    configure,
    containment,
    fork_server_of,
    home,
    is_out,
    output,
    recheck,
    run_job,
)
from torsion.mom.gpus.cards import find_cards
from torsion.mom.supervisor.containment.cgroup_root import own_cgroups

SH = ("-S", "/bin/sh")


@pytest.fixture
def cluster(start_cluster):
    started = start_cluster(nodes=1)
    configure(started, "node1", "$source_login_batch false")
    return started


def cgroup_roots(cluster):
    if containment(cluster) == "process tree":
        pytest.skip("cgroups are not writable here")
    name = f"torsion-node1-{fork_server_of(cluster).pid}"
    return [path for own in set(own_cgroups().values()) if (path := Path(own, name)).exists()]


def log(cluster):
    return "".join(path.read_text() for path in (home(cluster) / "mom_logs").iterdir())


def runs_at_the_first_attempt(cluster, count=4):
    jobs = [cluster.submit("true", *SH, "-h", "-r", "n", "-l", "mem=64mb") for _ in range(count)]
    cluster.run("qrls", *jobs)
    ended = [cluster.wait(job_id) for job_id in jobs]
    return [(job["exit_status"], job["start_count"]) for job in ended] == [("0", "1")] * count


def test_cgroups_that_were_removed_are_made_again(cluster):
    for directory in (directories := cgroup_roots(cluster)):
        directory.rmdir()
    assert runs_at_the_first_attempt(cluster)
    assert cgroup_roots(cluster) == directories
    assert "out of service" not in log(cluster)


def test_a_fault_that_no_check_knows_is_repaired_if_new_cgroups_repair_it(cluster):
    limits = [
        path for directory in cgroup_roots(cluster) if (path := directory / "pids.max").exists()
    ]
    if not limits:
        pytest.skip("there is no pids controller here")
    for _ in range(2):  # so that the next one is spawned by a worker, which must fork
        run_job(cluster, "true", *SH)
    limits[0].write_text("0")
    assert runs_at_the_first_attempt(cluster, count=1)
    assert limits[0].parent not in cgroup_roots(cluster)
    assert "out of service" not in log(cluster)


def test_a_fault_that_no_check_knows_takes_the_node_out_until_it_is_gone(cluster):
    (cores := cluster.dir / "nodes/.cores").unlink(missing_ok=True)
    cores.mkdir()
    job_id = cluster.submit("echo ran", "-r", "n", *SH)
    assert f"{cores}: Is a directory" in until(lambda: is_out(cluster, "node1"))
    assert str(cores) in cluster.run("torsion", "doctor", check=False).stdout
    cluster.wait(job_id, "Q")
    cores.rmdir()
    assert cluster.wait(job_id)["exit_status"] == "0"
    assert output(cluster, job_id) == "ran\n"


def test_a_node_whose_users_cannot_read_their_scripts_leaves_service(cluster, users):
    (home(cluster) / "mom_priv/jobs").chmod(0o700)
    for _ in range(3):
        cluster.submit("true", *SH, user=users[0])
    assert "Permission denied" in until(lambda: is_out(cluster, "node1"))
    (home(cluster) / "mom_priv/jobs").chmod(0o755)
    recheck(cluster, "node1")
    until(lambda: not is_out(cluster, "node1"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs the trial job as another user")
@pytest.mark.parametrize("name", ["scratch", "aux", "spool", "mom_priv/jobs"])
def test_a_directory_that_users_cannot_enter_takes_the_node_out_and_is_named(cluster, name):
    (home(cluster) / "scratch").mkdir(0o755)
    configure(cluster, "node1", f"$tmpdir {home(cluster)}/scratch")
    (closed := home(cluster) / name).chmod(0o700)
    recheck(cluster, "node1")
    assert str(closed) in until(lambda: is_out(cluster, "node1"))
    closed.chmod(0o755)
    recheck(cluster, "node1")
    until(lambda: not is_out(cluster, "node1"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs the trial job as another user")
def test_a_tmpdir_that_is_open_only_to_the_users_group_takes_no_node_out(cluster, users):
    (scratch := home(cluster) / "scratch").mkdir(0o750)
    os.chown(scratch, 0, pwd.getpwnam(users[0]).pw_gid)
    configure(cluster, "node1", f"$tmpdir {scratch}")
    # A failed start is reported only after a trial job, which thus has seen the new $tmpdir.
    cluster.wait(cluster.submit("true", "-S", "/no/such/shell"), "H")
    assert "trial job failed" not in log(cluster)
    assert run_job(cluster, "touch $TMPDIR/file", *SH, user=users[0])["exit_status"] == "0"


def test_one_users_bad_jobs_take_no_node_out(cluster):
    jobs = [cluster.submit("true", "-S", "/no/such/shell") for _ in range(8)]
    for job_id in jobs:
        assert "/no/such/shell" in cluster.wait(job_id, "H")["comment"]
    assert "out of service" not in log(cluster)
    assert "trial job failed" not in log(cluster)
    until(lambda: not list((home(cluster) / "mom_priv/runs").glob("*.*")))


def test_a_node_hands_out_no_gpu_that_it_lacks_and_the_job_says_so(cluster):
    found = len(find_cards(Path("/")))
    configure(cluster, "node1", without=("$local_nodes",))  # as on a real node
    cluster.qmgr(f"set node node1 gpus = {found + 1}")
    until(lambda: f"pbs_mom finds {found}" in cluster.run("pbsnodes", "node1").stdout)
    job_id = cluster.submit("true", *SH, "-l", f"nodes=1:gpus={found + 1}")
    until(
        lambda: (
            "fewer GPUs than the inventory lists on node1" in cluster.job(job_id).get("comment", "")
        )
    )
    assert run_job(cluster, "true", *SH)["exit_status"] == "0"
    configure(cluster, "node1", "$assume_gpus true")
    assert cluster.wait(job_id)["exit_status"] == "0"


def test_a_mom_removes_its_own_stale_cgroups_and_no_others(cluster):
    directories = cgroup_roots(cluster)
    with subprocess.Popen(["true"]) as gone:  # as the pid of a pbs_mom in another container
        others = [directory.with_name(f"torsion-node1-{gone.pid}") for directory in directories]
    fork_server = fork_server_of(cluster)
    try:
        for directory in others:
            directory.mkdir()
        cluster.kill("pbs_mom@node1", signal.SIGSTOP)
        for process in (*fork_server.children(), fork_server):
            os.kill(process.pid, signal.SIGKILL)
            until(lambda: has_ended(process.pid))  # noqa: B023
        cluster.kill("pbs_mom@node1")
        assert all(directory.exists() for directory in directories)
        cluster.up()
        assert runs_at_the_first_attempt(cluster, count=1)
        assert not any(directory.exists() for directory in directories)
        assert all(directory.exists() for directory in others)
    finally:
        for directory in filter(Path.exists, others):
            directory.rmdir()
