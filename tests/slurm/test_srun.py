"""srun and salloc on a local cluster: MPI, terminals, signals, and steps side by side."""

import os
import shutil
import signal
import subprocess
import termios

import pytest

from tests.support.cluster import has_ended, until
from tests.support.nodes import on_a_terminal, wait_for

SUM = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int rank, size, sum, neighbours;
    MPI_Comm node;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1 && rank == 1) argv[1][0] == 'a' ? MPI_Abort(MPI_COMM_WORLD, 7) : exit(9);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    printf("%d/%d:%d:%d\\n", rank, size, sum, neighbours);
    return MPI_Finalize();
}
"""
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
SPREAD = ["0/3:3:2", "1/3:3:2", "2/3:3:1"]


def batch(cluster, script, *options):
    """Returns all that the script printed."""
    text = f"#!/bin/bash\n{script}\n"
    arguments = ("sbatch", "--parsable", "-W", "-t2", *options)
    number = cluster.run(*arguments, input=text, env=AS_ROOT, check=False).stdout.strip()
    return (cluster.work / f"slurm-{number}.out").read_text()


@pytest.fixture(scope="module", params=["mpich", "openmpi"])
def mpi_program(request, cluster):
    if not shutil.which(compiler := f"mpicc.{request.param}"):
        pytest.skip(f"{compiler} is not installed")
    program = cluster.work / f"sum.{request.param}"
    subprocess.run([compiler, "-xc", "-", "-o", program], input=SUM.encode(), check=True)
    return program


def test_srun_forms_one_mpi_world_across_nodes(cluster, mpi_program):
    printed = batch(cluster, f"srun {mpi_program.name} | sort", "-N2", "-n3")
    assert printed.split() == SPREAD


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("srun -N1 -n1 {}", ["0/1:0:1"]),
        ("echo 'exec {}' > $FLAVOUR.sh; srun -N1 -n1 sh $FLAVOUR.sh", ["0/1:0:1"]),
        ("srun -N1 -n1 srun -N2 -n3 --overlap {}", SPREAD),
        ("srun -N1 -n1 --mpi=pmix {}", ["0/1:0:1"]),
        ("srun -m cyclic {}", ["0/3:3:2", "1/3:3:1", "2/3:3:2"]),
        ("mpirun.$FLAVOUR {}", SPREAD),
    ],
)
def test_other_ways_to_start_mpi_in_a_job_agree(cluster, mpi_program, command, expected):
    script = f"FLAVOUR={mpi_program.suffix[1:]}; {command.format(mpi_program)} | sort"
    assert batch(cluster, script, "-N2", "-n3").split() == expected


@pytest.mark.slow
def test_mpirun_under_salloc_starts_its_ranks_through_srun(cluster, mpi_program):
    words = ("salloc", "-N2", "-n3", "-t2", f"mpirun{mpi_program.suffix}", mpi_program)
    ranks = cluster.run(*words, env=AS_ROOT).stdout.split()
    assert sorted(rank[:5] for rank in ranks) == ["0/3:3", "1/3:3", "2/3:3"]


@pytest.mark.slow
@pytest.mark.parametrize(("how", "status"), [("abort", 7), ("exit", 9)])
def test_a_rank_that_fails_ends_the_ranks_that_wait_for_it(cluster, mpi_program, how, status):
    done = cluster.run("srun", "-N2", "-n2", "-t2", mpi_program, how, check=False)
    assert done.returncode == status, done.stderr


def test_steps_side_by_side_share_out_the_jobs_nodes_and_wait_their_turn(cluster, tmp_path):
    hold = (
        "mkdir $SLURMD_NODENAME || exit; touch came$SLURM_STEP_ID; echo $SLURMD_NODENAME; "
        "until [ $(ls came* | wc -l) -ge 2 ]; do sleep 0.05; done; rmdir $SLURMD_NODENAME"
    )
    script = f"cd {tmp_path}; for i in 1 2 3; do srun -Q -n1 sh -c '{hold}' & done; wait"
    printed = batch(cluster, script, "-N2", "-n2", "-c4").split()
    assert (len(printed), set(printed)) == (3, {"node1", "node2"})


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
def test_each_rank_has_its_own_core(cluster):
    printed = cluster.run("srun", "-N1", "-n2", "grep", "Cpus_allowed_list", "/proc/self/status")
    assert len(set(printed.stdout.splitlines())) == 2


def test_a_rank_that_never_reads_does_not_keep_the_input_from_another(cluster):
    task = f"if [ $SLURM_PROCID = 1 ]; then wc -c; touch read; else {wait_for('read')}; fi"
    assert cluster.run("srun", "-N2", "sh", "-c", task, input="x" * 10**6).stdout == "1000000\n"


@pytest.mark.parametrize("tasks", [1, 2])
def test_srun_passes_signals_on_to_its_tasks(cluster, tmp_path, tasks):
    task = 'trap "echo got; exit 0" USR1; touch $SLURM_PROCID; while :; do sleep 0.05; done 2>&-'
    ready = f"until [ $(ls | wc -l) = {tasks} ]; do sleep 0.05; done"
    script = f"cd {tmp_path}; srun sh -c '{task}' & {ready}; kill -USR1 $!; wait $!; echo $?"
    assert batch(cluster, script, f"-N{tasks}").split() == ["got"] * tasks + ["0"]


def test_a_step_that_passes_its_memory_is_killed_and_the_job_goes_on(cluster):
    script = "srun --mem=20 sh -c 'x=$(yes | head -c 60000000); sleep 600; echo $x'; echo $?"
    printed = batch(cluster, script, "--mem=500")
    assert printed.endswith("task 0: Out Of Memory\n1\n")


def test_srun_gives_a_terminal_and_its_job_ends_when_it_is_killed(cluster):
    with on_a_terminal(cluster, "srun", "--pty", "bash", "--norc") as keyboard:
        keyboard.type("stty size; echo pid=$$=$TERM\n")
        keyboard.expect("24 80")
        pid = int(keyboard.expect("=vt100").rpartition("pid=")[2])
        termios.tcsetwinsize(keyboard.descriptor, (50, 132))
        keyboard.type("until stty size | grep 132; do :; done\n")
        keyboard.expect("50 132")
        keyboard.process.send_signal(signal.SIGKILL)
        until(lambda: has_ended(pid))
        until(lambda: " R " not in cluster.run("qstat").stdout)


def test_salloc_holds_its_nodes_for_its_command_and_the_job_ends_as_that_does(cluster):
    script = "echo $SLURM_JOB_ID; srun -l printenv SLURMD_NODENAME | sort; exit 4"
    done = cluster.run("salloc", "-N2", "sh", "-c", script, check=False)
    number, *lines = done.stdout.splitlines()
    assert (lines, done.returncode) == (["0: node1", "1: node2"], 4)
    assert cluster.wait(number)["exit_status"] == "4"


def test_srun_joins_any_job_of_its_owner(cluster):
    job_id = cluster.submit("srun printenv SLURM_PROCID >ranks; sleep 600", "-lnodes=2", "-d.")
    until(lambda: (path := cluster.work / "ranks").exists() and len(path.read_text()) == 4)
    joined = cluster.run("srun", f"--jobid={job_id}", "-N1", "-wnode2", "printenv", "PBS_JOBID")
    cluster.run("qdel", job_id)
    assert joined.stdout == f"{job_id}\n"


def test_a_script_that_asks_for_its_login_shell_keeps_its_own_input(cluster):
    (cluster.work / "input").write_text("exit 1\n")
    assert batch(cluster, "cat", "--export=NONE", "-i", "input") == "exit 1\n"


@pytest.mark.slow
def test_the_warning_before_the_time_limit_reaches_the_tasks_and_not_the_script(cluster):
    task = 'trap "echo warned; exit 0" USR1; while :; do sleep 0.05; done 2>&-'
    script = f"srun sh -c '{task}; true'; scancel $SLURM_JOB_ID; sleep 600"
    *lines, notice = batch(cluster, script, "-N2", "--signal=USR1@114").splitlines()
    assert lines == ["warned", "warned"]
    assert "ON node1 CANCELLED AT" in notice


def test_ctrl_c_while_waiting_gives_the_job_up(cluster):
    with on_a_terminal(cluster, "salloc", "--hold") as keyboard:
        number = keyboard.expect(" queued and waiting").split()[-1]
        keyboard.type("\x03")
        keyboard.expect("has been revoked")
    assert cluster.job(number)["job_state"] == "C"
