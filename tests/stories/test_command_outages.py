"""What a command does while a part of the cluster is away."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster import until
from tests.support.terminal import on_terminal
from torsion.commands.framework.session import Session
from torsion.model.errors import Failure
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe

parts = pytest.mark.parametrize("part", ["trqauthd", "pbs_server", "redis"])
IMPATIENT = {"PBS_CLIENTRETRY": "1"}


@pytest.fixture(autouse=True)
def _whole_afterwards(cluster):
    yield
    cluster.up()


def named(cluster, name):
    return cluster.run("qselect", "-N", name).stdout.split()


@parts
def test_a_command_waits_for_a_missing_part_and_says_so_on_a_terminal(cluster, part):
    cluster.kill(part)
    with on_terminal(cluster, "qsub", "-h", "-N", f"waited-{part}", "--", "true") as terminal:
        until(lambda: "retrying for 30 s" in terminal.shown())
        cluster.up()
        printed = terminal.process.communicate()[0].split()
        assert part in terminal.shown().lower()
    assert named(cluster, f"waited-{part}") == printed != []


@parts
def test_in_the_end_it_names_the_missing_part_and_nothing_was_done(cluster, part):
    cluster.kill(part)
    until(lambda: "not done" in cluster.run("qdel", "9999", env=IMPATIENT, check=False).stderr)
    result = cluster.run("qsub", "-N", "unsent", input="true", env=IMPATIENT, check=False)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (111, "", 1)
    assert part in result.stderr.lower()
    assert result.stderr.endswith("the request was not done\n")
    cluster.up()
    assert named(cluster, "unsent") == []


@parts
def test_programs_know_an_outage_by_torques_words_and_status(cluster, part):
    statuses = {
        "qstat": 111,
        "qstat 1 2 nonsense 3x": 111,
        "qstat -x -f -F json 1 2": 111,
        "qstat -Q": 111,
        "qselect": 111,
        "qdel 1 2": 111,
        "qhold 1": 111,
        "qsig 1": 111,
        "qorder 1 2": 1,
        "pbsnodes -a": 1,
        "qpeek 1": 1,
        "job list": 1,
        "qrun 1": 2,
        "qstop batch": 2,
        "qmgr -c 'list server'": 3,
    }
    cluster.kill(part)

    def attempt(line):
        result = cluster.run("sh", "-c", line, env=IMPATIENT, check=False)
        # cylc matches on the first words, or in some releases on the last.
        said = re.search(r"cannot connect to server \S+ .*Connection refused", result.stderr)
        return result.returncode if said and not result.stdout else result

    with ThreadPoolExecutor(len(statuses)) as pool:
        assert dict(zip(statuses, pool.map(attempt, statuses), strict=True)) == statuses


@pytest.mark.parametrize(
    ("part", "outcome"),
    [
        ("trqauthd", "not done"),
        ("pbs_server", "outcome is unknown"),
        ("redis", "outcome is unknown"),
    ],
)
def test_a_frozen_part_does_not_hang_a_command(cluster, part, outcome):
    cluster.kill(part, signal.SIGSTOP)
    try:
        result = cluster.run("qsub", "-h", input="true", env=IMPATIENT, check=False)
    finally:
        cluster.kill(part, signal.SIGCONT)
    assert result.returncode == 111
    assert part in result.stderr.lower()
    assert outcome in result.stderr


def test_a_qsub_that_loses_trqauthd_after_the_server_has_it_makes_one_job(cluster):
    cluster.run("qstat")
    cluster.kill("pbs_server", signal.SIGSTOP)
    with on_terminal(cluster, "sh", "-c", "echo echo replayed | qsub -N once -o once") as terminal:
        until(lambda: "pbs_server" in terminal.shown())
        cluster.kill("trqauthd")
        cluster.kill("pbs_server", signal.SIGCONT)
        cluster.up()
        [job_id] = terminal.process.communicate()[0].split()
    cluster.wait(job_id)
    assert named(cluster, "once") == [job_id]
    assert (cluster.work / "once").read_text() == "replayed\n"


def test_qsubs_in_a_loop_make_one_job_each_whatever_is_killed(cluster):
    loop = "until [ -e enough ]; do echo true | qsub -h -N looped >>ids || exit; done"
    ids = cluster.work / "ids"
    ids.touch()
    with ThreadPoolExecutor() as pool:
        shells = [pool.submit(cluster.run, "sh", "-c", loop) for _ in range(2)]
        try:
            for part in ("trqauthd", "pbs_server", "redis"):
                size = ids.stat().st_size
                until(lambda size=size: ids.stat().st_size > size)
                cluster.kill(part)
                cluster.up()
        finally:
            (cluster.work / "enough").touch()
    assert [shell.result().stderr for shell in shells] == ["", ""]
    assert sorted(named(cluster, "looped")) == sorted(ids.read_text().split())


def test_a_blocking_qsub_waits_out_any_outage(cluster):
    argv = ["env", "PBS_CLIENTRETRY=2", "qsub", "-h", "-W", "block=true", "--", "false"]
    with on_terminal(cluster, *argv) as terminal:
        job_id = terminal.process.stdout.readline().strip()
        cluster.kill("pbs_server")
        until(lambda: terminal.shown().count("retrying") > 1)
        cluster.up()
        cluster.run("qrls", job_id)
        assert (terminal.process.wait(), "cannot wait" in terminal.shown()) == (1, False)


def test_without_the_scheduler_a_job_is_accepted_and_says_why_it_waits(cluster):
    cluster.kill("pbs_sched")
    job_id = cluster.submit("true")
    until(lambda: "sched" in cluster.job(job_id).get("comment", ""))
    cluster.up()
    assert cluster.wait(job_id)["exit_status"] == "0"


def test_a_deletion_is_carried_out_when_the_nodes_daemon_returns(cluster):
    job_id = cluster.submit("touch running; sleep 600", "-d", ".", "-l", "nodes=node1")
    until((cluster.work / "running").exists)
    cluster.kill("pbs_mom@node1")
    cluster.run("qdel", job_id)
    cluster.up()
    assert cluster.wait(job_id)["exit_status"] == "271"


def test_a_session_outlives_a_restart_of_trqauthd(cluster):
    socket = cluster.env["TORSION_SOCKET"]
    with Session(socket) as session:
        assert session.ask(Describe(), Description).server == "localhost"
        cluster.kill("trqauthd")
        with pytest.raises(Failure, match=r"trqauthd is not running.*not done"):
            Session(socket, patience=0).ask(Describe(), Description)
        cluster.up()
        assert session.ask(Describe(), Description).server == "localhost"
