"""What is left of a job is found by its cgroup or recorded pids, and nothing else is touched."""

import signal
import subprocess

import pytest

from tests.support.cluster import LocalCluster, has_ended, open_folder, until
from tests.support.nodes import configure, home, output, start_job, supervisor_of

# Neither keeps the job's variables, and the second leaves its session and its parent.
SCRIPT = """env -i sleep 600 & child=$!
orphan=$(setsid env -i sleep 600 >/dev/null & echo $!)
echo $$ $child $orphan $PBS_JOBCOOKIE; wait"""


@pytest.fixture(params=["as started", "unprivileged"])
def cluster(request, redis_server):
    owner = request.getfixturevalue("users")[0] if request.param == "unprivileged" else None
    with open_folder() as root:
        root.chmod(0o777)
        started = LocalCluster(root, owner=owner)
        try:
            started.up("--nodes", 1)
            configure(started, "node1", "$source_login_batch false")
            yield started
        finally:
            started.down()


def start_scattered_job(cluster):
    job_id = start_job(cluster, SCRIPT, "-S", "/bin/sh", "-r", "n")
    *pids, cookie = output(cluster, job_id).split()
    return job_id, list(map(int, pids)), cookie


def test_recovery_ends_the_job_and_spares_its_neighbour_and_an_unrelated_process_with_its_variables(
    cluster,
):
    _, neighbours, _ = start_scattered_job(cluster)
    job_id, pids, cookie = start_scattered_job(cluster)
    variables = {"PBS_JOBCOOKIE": cookie, "TORSION_LOCAL_CLUSTER": str(cluster.dir)}
    with subprocess.Popen(["/bin/sleep", "600"], env=variables, user=cluster.owner) as stranger:
        try:
            supervisor_of(cluster, job_id).kill()
            assert cluster.wait(job_id)["exit_status"] == "-4"
            assert all(map(has_ended, pids))
            assert not any(map(has_ended, neighbours))
            cluster.down()
            assert all(map(has_ended, neighbours))
        finally:
            stranger.send_signal(signal.SIGUSR1)
    assert stranger.returncode == -signal.SIGUSR1


@pytest.mark.parametrize("action", ["up", "down"])
def test_a_job_is_ended_although_its_mom_and_its_supervisor_were_both_killed(cluster, action):
    job_id, pids, _ = start_scattered_job(cluster)
    supervisor = supervisor_of(cluster, job_id)
    if cluster.owner:
        runs = home(cluster) / "mom_priv/runs"
        until(lambda: any(f"{pids[2]} " in path.read_text() for path in runs.glob("*.pids")))
    cluster.kill("pbs_mom@node1")
    supervisor.kill()
    cluster.local(action)
    until(lambda: all(map(has_ended, pids)))


def test_no_other_user_can_read_a_local_clusters_logs(start_cluster, users):
    cluster = start_cluster(nodes=1)
    cluster.wait(cluster.submit("true"))
    names = ("-name", "*.out", "-o", "-path", "*_logs/*", "-o", "-path", "*/accounting/*")
    search = ("find", cluster.dir, "(", *names, ")", "-readable")
    assert "pbs_mom@node1.out" in cluster.run(*search).stdout
    assert cluster.run(*search, user=users[0], check=False).stdout == ""
