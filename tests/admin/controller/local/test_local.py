import os
import shutil
import signal
import socket
import subprocess
import tomllib

import pytest
import redis

from tests.support.cluster import TORSION, LocalCluster, has_ended, open_folder, until

SLEEPER = "echo $$ > $PBS_O_WORKDIR/pid.new; cd $PBS_O_WORKDIR; mv pid.new pid; exec sleep 600"


def start_sleeper(cluster):
    job_id, path = cluster.submit(SLEEPER), cluster.work / "pid"
    until(path.exists)
    return job_id, int(path.read_text())


def redis_settings(cluster):
    return tomllib.loads((cluster.dir / "server/torsion.toml").read_text())["redis"]


def test_up_starts_only_what_is_not_running(cluster):
    before = cluster.pids()
    moms = ["pbs_mom@node1", "pbs_mom@node2"]
    assert list(before) == ["redis", "pbs_server", "pbs_sched", "trqauthd", "torsion_web", *moms]
    cluster.kill("pbs_sched")
    assert "pbs_sched" not in cluster.pids()
    cluster.up()
    after = cluster.pids()
    assert [name for name in before if after[name] != before[name]] == ["pbs_sched"]


def test_env_points_a_shell_at_the_cluster(cluster):
    script = cluster.local("env").stdout + "qstat -q"
    assert "batch" in cluster.run("env", "-i", "PATH=/usr/bin:/bin", "sh", "-c", script).stdout


def test_env_brings_the_man_pages(cluster):
    man = shutil.which("man") or pytest.skip("man is not installed")
    script = cluster.local("env").stdout + f"{man} -w qsub"
    found = cluster.run("env", "-i", "PATH=/usr/bin:/bin", "sh", "-c", script).stdout
    assert found == f"{cluster.dir}/share/man/man1/qsub.1\n"


@pytest.mark.parametrize("password", [None, "guess"])
def test_redis_has_no_default_user(cluster, password):
    settings = redis_settings(cluster)
    tls = {"ssl": True, "ssl_ca_certs": settings["ca_file"]}
    address = (settings["address"], settings["port"])
    with (
        redis.Redis(*address, password=password, protocol=2, retry=None, **tls) as client,
        pytest.raises(redis.AuthenticationError),
    ):
        client.ping()


def test_size_settings_and_jobs_outlast_a_stop_and_the_loss_of_the_port(start_cluster):
    cluster = start_cluster(nodes=1, np=3)
    cluster.qmgr("set server scheduling = False\nset queue batch Priority = 7")
    job_id = cluster.submit("true")
    settings = cluster.qmgr("print server\nprint node node1")
    cluster.down()
    assert cluster.pids() == {}
    with socket.create_server(("127.0.0.1", redis_settings(cluster)["port"])):
        cluster.up()
    assert cluster.qmgr("print server\nprint node node1") == settings
    assert cluster.job(job_id)["job_state"] == "Q"


def test_up_resizes_a_running_cluster_and_keeps_what_qmgr_set(start_cluster):
    cluster = start_cluster(nodes=1)
    cluster.qmgr("set node node1 np = 9")
    cluster.up("--nodes", 2)
    assert "np = 9" in cluster.run("pbsnodes", "node1").stdout
    assert cluster.wait(cluster.submit("true", "-l", "nodes=node2"))["exit_status"] == "0"
    cluster.up("--nodes", 1)
    assert "node2" not in cluster.run("pbsnodes").stdout + str(cluster.pids())


def test_down_stops_jobs_although_the_daemons_were_killed(start_cluster):
    cluster = start_cluster(nodes=1)
    _, pid = start_sleeper(cluster)
    for name in cluster.pids():
        cluster.kill(name)
    assert not has_ended(pid)
    cluster.down()
    assert has_ended(pid)


def test_down_spares_a_process_that_has_a_daemons_old_id(start_cluster):
    cluster = start_cluster(nodes=1)
    cluster.kill("pbs_sched")
    record = cluster.dir / "run/pbs_sched.pid"
    with subprocess.Popen(["sleep", "600"], env=cluster.env) as stranger:
        record.write_text(f"{stranger.pid}\n{record.read_text().splitlines()[1]}\n")
        cluster.down()
        stranger.send_signal(signal.SIGUSR1)
    assert stranger.returncode == -signal.SIGUSR1


def test_up_says_why_a_daemon_does_not_start(start_cluster):
    cluster = start_cluster(nodes=1)
    cluster.kill("pbs_sched")
    (cluster.dir / "server/sched_priv/pbs_sched.lock").unlink()
    (cluster.dir / "server/sched_priv/pbs_sched.lock").mkdir()
    result = cluster.local("up", check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("torsion local: pbs_sched did not start: cannot lock")


def test_up_names_a_missing_redis(tmp_path):
    argv = [*TORSION, "local", "up", "--dir", tmp_path / "cluster"]
    result = subprocess.run(argv, env={"PATH": ""}, capture_output=True, text=True)
    assert "apt-get install redis-server" in result.stderr
    assert (result.returncode, os.listdir(tmp_path)) == (1, [])


def test_an_ordinary_user_runs_one_in_a_deep_folder_with_blanks(redis_server, users):
    with open_folder() as root:
        shutil.chown(root, users[0])
        cluster = LocalCluster(root, f"it's my #1 é/{'deep ' * 30}x", owner=users[0])
        try:
            cluster.up("--nodes", 1)
            cluster.wait(cluster.submit("qstat -q; id -un", "-o", "out"))
            assert (cluster.work / "out").read_text().split()[-1] == users[0]
            assert "batch" in (cluster.work / "out").read_text()
            assert cluster.run("torsion", "test").stdout == "node1: ok\n"
        finally:
            cluster.down()
