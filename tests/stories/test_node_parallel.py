"""Processes that join a job: pbsdsh, pbs_tmrsh, MPI ranks and the terminal of qsub -I."""

import os
import re
import shutil
import signal
import subprocess
import termios
from collections import Counter

import pytest

from tests.support.cluster import has_ended, until
from tests.support.nodes import home, on_a_terminal, output, run_job, start_job, wait_for

RANK = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("%s/%d%s\\n", getenv("TORSION_NODE"), size, getenv("MINE"));
    return MPI_Finalize();
}
"""
AS_ROOT = "OMPI_ALLOW_RUN_AS_ROOT=1,OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"


def test_pbsdsh_runs_once_for_each_chosen_slot(cluster):
    say = "sh -c 'echo $PBS_VNODENUM@$HOSTNAME$MINE'"
    script = (
        f"pbsdsh {say} | sort; pbsdsh -u -s {say}; pbsdsh -n 3 -e MINE=! {say}; pbsdsh -c 2 false"
    )
    job = run_job(cluster, script, "-l", "nodes=node1:ppn=2+node2:ppn=2")
    every, unique = ["0@node1", "1@node1", "2@node2", "3@node2"], ["0@node1", "2@node2"]
    assert job["out"].split() == [*every, *unique, "3@node2!"]
    assert job["exit_status"] == "1"
    assert "task 1 on node1 exit status 1" in job["err"]


def test_pbs_tmrsh_passes_streams_variables_and_status(cluster):
    script = "export MINE=x; echo in | pbs_tmrsh node2 'cat; echo $MINE $HOSTNAME >&2;' exit 9"
    job = run_job(cluster, script, "-l", "nodes=node1+node2")
    assert (job["out"], job["err"], job["exit_status"]) == ("in\n", "x node2\n", "9")


def test_a_job_cannot_reach_a_node_that_is_not_its_own(cluster):
    job = run_job(cluster, "pbs_tmrsh node2 echo escaped", "-l", "nodes=node1")
    assert (job["out"], job["exit_status"]) == ("", "255")
    assert "not running on node2" in job["err"]


def test_outside_a_job_pbsdsh_says_so(cluster):
    assert "only inside a job" in cluster.run("pbsdsh", "true", check=False).stderr


def test_only_the_owner_may_join_a_job(cluster, users):
    job_id = start_job(cluster, "echo $TORSION_RUN; sleep 600", "-l", "nodes=node1", user=users[0])
    inside = {
        "TORSION_RUN": output(cluster, job_id).strip(),
        "TORSION_NODE": "node1",
        "TORSION_NODE_HOME": str(home(cluster)),
    }
    owner, other, root = (
        cluster.run("pbs_tmrsh", "node1", "id -un", env=inside, user=user, check=False)
        for user in (*users, None)
    )
    cluster.run("qdel", job_id)
    assert owner.stdout == f"{users[0]}\n"
    for refused in (other, root):
        assert (refused.stdout, "owner" in refused.stderr) == ("", True)


def test_remote_processes_count_in_the_jobs_usage_and_die_with_it(cluster):
    spin = "(ulimit -t 2; while :; do :; done) 2>/dev/null"
    script = f"pbs_tmrsh node2 'setsid sleep 600 >/dev/null 2>&1 & echo $!; {spin}'; true"
    job = run_job(cluster, script, "-l", "nodes=node1+node2", "-S", "/bin/sh")
    assert job["resources_used.cput"] >= "00:00:01"
    assert has_ended(int(job["out"]))


def test_a_job_reaches_its_other_nodes_while_their_daemons_are_down(start_cluster):
    cluster = start_cluster()
    launch = "$OMPI_MCA_plm_rsh_agent node2 'echo $HOSTNAME'"
    script = f"echo; {wait_for(cluster.work / 'go')}; {launch}"
    job_id = start_job(cluster, script, "-l", "nodes=node1+node2")
    for name in ("pbs_mom@node1", "pbs_mom@node2", "trqauthd"):
        cluster.kill(name)
    (cluster.work / "go").touch()
    until(lambda: output(cluster, job_id) == "\nnode2\n")


def test_losing_one_node_ends_the_job_everywhere(cluster):
    script = "echo $$ $(pbs_tmrsh node2 'echo $PPID'); sleep 600"
    job_id = start_job(cluster, script, "-l", "nodes=node1+node2", "-r", "n")
    shell, sisters_supervisor = map(int, output(cluster, job_id).split())
    os.kill(sisters_supervisor, signal.SIGKILL)
    assert cluster.wait(job_id)["exit_status"] == "-4"
    assert has_ended(shell)


@pytest.mark.parametrize("flavour", ["openmpi", "mpich"])
@pytest.mark.parametrize("options", ["", "-machinefile $PBS_NODEFILE -np 5"])
def test_plain_mpirun_uses_exactly_the_jobs_slots(cluster, flavour, options):
    if not (shutil.which(f"mpicc.{flavour}") and shutil.which(f"mpirun.{flavour}")):
        pytest.skip(f"{flavour} and its compiler wrapper are not installed")
    program = cluster.work / f"rank.{flavour}"
    subprocess.run([f"mpicc.{flavour}", "-xc", "-", "-o", program], input=RANK.encode(), check=True)
    nodes = "nodes=node1:ppn=3+node2:ppn=2,walltime=60"
    job = run_job(
        cluster, f"MINE=! mpirun.{flavour} {options} {program}", "-l", nodes, "-v", AS_ROOT
    )
    assert Counter(job["out"].split()) == {"node1/5!": 3, "node2/5!": 2}, job["err"]
    assert job["exit_status"] == "0"


@pytest.mark.skipif(not shutil.which("mpirun.openmpi"), reason="Open MPI is not installed")
@pytest.mark.parametrize(
    ("nodes", "ranks"),
    [("node1", {"node1": 1}), ("node1:ppn=3+node2", {"node1": 3, "node2": 1})],
)
def test_open_mpi_takes_one_slot_for_one_and_not_for_a_whole_node(cluster, nodes, ranks):
    script = "mpirun.openmpi printenv TORSION_NODE"
    job = run_job(cluster, script, "-l", f"nodes={nodes},walltime=60", "-v", AS_ROOT)
    assert Counter(job["out"].split()) == ranks, job["err"]


def ready(keyboard):
    job_id = re.search(r"waiting for job (\S+) to start", keyboard.expect(" ready"))[1]
    keyboard.type("echo $PBS_ENVIRONMENT on $TERM\n")
    keyboard.expect("PBS_INTERACTIVE on vt100")
    return job_id


def test_an_interactive_job_has_a_real_terminal(cluster):
    with on_a_terminal(cluster, "qsub", "-I", "-S", "/bin/bash") as keyboard:
        job_id = ready(keyboard)
        keyboard.type("command -v pbsdsh; stty size\n")
        keyboard.expect("bin/pbsdsh")
        keyboard.expect("24 80")
        termios.tcsetwinsize(keyboard.descriptor, (50, 132))
        keyboard.type("until stty size | grep 132; do :; done\n")
        keyboard.expect("50 132")
        keyboard.type("sh -c 'echo be$0; exec sleep 600' gun\n")
        keyboard.expect("begun")
        keyboard.type("\x03")
        keyboard.expect("^C")
        keyboard.type("echo status $?; exit 5\n")
        keyboard.expect("status 130")
        keyboard.expect(f"qsub: job {job_id} completed")
        assert keyboard.process.wait() == 0
        assert termios.tcgetattr(keyboard.descriptor)[3] & termios.ECHO
    assert cluster.job(job_id)["exit_status"] == "5"


@pytest.mark.parametrize("how", ["hang up", "kill"])
def test_a_dropped_connection_ends_an_interactive_job(cluster, how):
    with on_a_terminal(cluster, "qsub", "-I") as keyboard:
        job_id = ready(keyboard)
        keyboard.type("nohup sleep 600 >/dev/null 2>&1 & echo pid=$!=$TERM\n")
        pid = int(keyboard.expect("=vt100").rpartition("pid=")[2])
        keyboard.hang_up() if how == "hang up" else keyboard.process.kill()
        assert int(cluster.wait(job_id)["exit_status"]) > 256
    assert has_ended(pid)


def test_ctrl_c_while_waiting_deletes_the_job(cluster):
    with on_a_terminal(cluster, "qsub", "-I", "-h") as keyboard:
        job_id = keyboard.expect(" to start").split()[-1]
        keyboard.type("\x03")
        keyboard.expect("is being deleted")
        until(lambda: keyboard.process.poll() is not None)
    assert cluster.job(job_id)["job_state"] == "C"


def test_an_interactive_job_that_is_killed_says_why(cluster):
    with on_a_terminal(cluster, "qsub", "-I", "-l", "walltime=2") as keyboard:
        keyboard.expect("over its walltime limit")
        keyboard.expect("completed")


def test_a_command_runs_interactively_with_no_terminal(cluster):
    command = "tr a-z A-Z; echo $DISPLAY; exit 4"
    arguments = ("qsub", "-I", "-X", "-x", command)
    result = cluster.run(*arguments, input="piped\n", env={"DISPLAY": ":77"}, check=False)
    assert "ready\n\nPIPED\n:77\n\nqsub: job" in result.stdout
    assert result.returncode == 4
