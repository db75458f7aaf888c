"""The task manager, in a job of two slots on each of two nodes."""

import pwd
import signal
import sys
from pathlib import Path

import pytest

from tests.libtorque import tm_client as tm
from tests.support.cluster import has_ended, until
from tests.support.libtorque import socket_of

ERROR = 999


class Job:
    def __init__(self, cluster, name):
        self.output, saved = cluster.work / f"{name}.out", cluster.work / f"{name}.env"
        script = f"env | grep ^PBS_ > {saved}.new; mv {saved}.new {saved}; exec sleep 600"
        self.id = cluster.submit(script, "-l", "nodes=2:ppn=2", "-j", "oe", "-o", self.output)
        until(saved.exists)
        self.variables = dict(line.split("=", 1) for line in saved.read_text().splitlines())
        self.hosts = list(dict.fromkeys(Path(self.variables["PBS_NODEFILE"]).read_text().split()))

    def sleeper(self, node):
        """Returns a task that runs until it is ended, and its pid."""
        mark = f"pid {self.output.stat().st_size} {node} "
        task = tm.spawn(self.variables, node, f"echo {mark}$$; exec sleep 600")
        return task, int(until(lambda: self.output.read_text().partition(mark)[2].split())[0])


@pytest.fixture(scope="module")
def job(cluster):
    running = Job(cluster, "tm")
    yield running
    cluster.run("qdel", running.id)
    cluster.wait(running.id)


def test_a_task_runs_on_its_node_with_its_output_in_the_jobs(job):
    assert tm.call(job.variables, tm.INIT, count=5) == [4, 0, 1, 2, 3]
    for node in (1, 2):
        line = "echo $TORSION_NODE $PBS_VNODENUM $PBS_TASKNUM $GIVEN; echo oh >&2; exit 7"
        task = tm.spawn(job.variables, node, line, "GIVEN=a b")
        assert tm.obit(job.variables, node, task) == tm.obit(job.variables, node, task) == 7
        assert f"{job.hosts[node // 2]} {node} {task} a b\noh\n" in job.output.read_text()


def test_a_task_outlives_pbs_mom_and_is_signalled_alone(cluster, job):
    (task, _), (other, pid) = job.sleeper(2), job.sleeper(3)
    for host in job.hosts:
        cluster.kill(f"pbs_mom@{host}")
    assert tm.call(job.variables, tm.TASKS, 2, count=3) == [task, other, 0]
    tm.call(job.variables, tm.SIGNAL, 2, task, signal.SIGTERM, count=0)
    assert tm.obit(job.variables, 2, task) == 256 + signal.SIGTERM
    cluster.up()
    assert not has_ended(pid)
    assert tm.obit(job.variables, 0, tm.spawn(job.variables, 0, "true")) == 0


def test_a_task_on_a_sister_starts_tasks_of_its_own(job):
    task = tm.spawn(job.variables, 2, f"{sys.executable} {tm.__file__}")
    assert tm.obit(job.variables, 2, task) == 4
    assert f"nested on {job.hosts[0]}\n" in job.output.read_text()


def test_in_an_interactive_job_a_task_writes_to_the_session(cluster):
    session = cluster.run("qsub", "-I", "-x", f"{sys.executable} {tm.__file__}", check=False)
    assert "nested on node" in session.stdout
    assert session.returncode == 4


def test_a_wrong_request_gets_torques_error(job):
    def error(command, *fields, **changes):
        asked = tm.message(job.variables | changes, command, *fields)
        status, _, number = tm.exchange(job.variables, asked, 1)
        assert status == ERROR
        return number

    assert error(tm.INIT, PBS_JOBCOOKIE="0") == 17005
    assert error(tm.SPAWN, 4, 1, "true", "") == error(tm.OBIT, 0, 77) == 17006
    assert error(tm.RESOURCES, 0) == 17004
    assert error(55) == 17003
    assert tm.exchange(job.variables, b"nonsense", 0) is None
    (task,) = tm.call(job.variables, tm.SPAWN, 0, 1, "/no/such/program", "")
    assert tm.obit(job.variables, 0, task) == 127
    assert "/no/such/program" in job.output.read_text()


def test_another_user_is_not_served_even_with_the_cookie(job, users):
    theirs = socket_of(pwd.getpwnam(users[0]).pw_uid)
    assert tm.exchange(job.variables, tm.message(job.variables, tm.INIT), 1, theirs) is None


def test_tasks_count_in_the_jobs_usage_and_end_with_it(cluster):
    job = Job(cluster, "ending")
    hungry = f"{sys.executable} -c 'import time; x = b\"x\" * (200 << 20); time.sleep(600)'"
    tm.spawn(job.variables, 2, hungry)
    pids = [job.sleeper(node)[1] for node in (0, 3)]
    until(lambda: int(cluster.job(job.id).get("resources_used.mem", "0kb")[:-2]) > 200 << 10)
    cluster.run("qdel", "-W", "600", job.id)  # Nothing may have to wait for SIGKILL.
    cluster.wait(job.id)
    assert all(map(has_ended, pids))
