"""A job is warned before its walltime ends, saves its state, and goes on in a later attempt."""

import sys

import pytest

from tests.support.cluster import until
from tests.support.nodes import output, run_job, start_job

# It goes on for a while after the signal, so that it is missed if it is ended with its shell.
PROGRAM = """
import signal, sys, time
got = []
signal.signal(getattr(signal, "SIG" + sys.argv[1]), lambda *_: got.append(1))
print("ready", flush=True)
while not got:
    time.sleep(0.02)
time.sleep(0.3)
print("saved", len(got))
"""


@pytest.fixture(scope="module")
def program(cluster):
    (cluster.work / "saves.py").write_text(PROGRAM)
    return f"{sys.executable} -IS {cluster.work}/saves.py"


@pytest.mark.parametrize(
    ("line", "name", "goes_on"),
    [
        ("{} USR1", "USR1", True),
        ("{} USR1 | cat", "USR1", True),
        ("pbsdsh -h node2 sh -c '{} USR1; true'", "USR1", True),
        ("{} TERM", "TERM", False),
        ("pbsdsh -h node2 sh -c '{} TERM; true'", "TERM", False),
    ],
)
def test_a_program_that_handles_a_signal_outlives_the_shell_around_it(
    cluster, program, line, name, goes_on
):
    job_id = start_job(cluster, f"{line.format(program)}\necho next", "-l", "nodes=node1+node2")
    cluster.run("qsig", "-s", name, job_id)
    status = cluster.wait(job_id)["exit_status"]
    assert output(cluster, job_id) == "ready\nsaved 1\n" + "next\n" * goes_on
    assert status == ("0" if goes_on else "271")


@pytest.mark.parametrize(("trap", "status"), [("", "266"), ("trap 'exit 5' USR1;", "5")])
def test_a_signal_still_ends_the_commands_of_a_script_if_no_program_handles_it(
    cluster, trap, status
):
    job_id = start_job(cluster, f"{trap} sh -c 'echo; exec sleep 600'; sleep 600")
    cluster.run("qsig", "-s", "USR1", job_id)
    assert cluster.wait(job_id)["exit_status"] == status


@pytest.mark.parametrize("change", ["walltime=60", "signal=usr1@1:00:00"])
def test_the_warning_follows_a_change_to_the_running_job(cluster, program, change):
    asked = "walltime=1:00:01,signal=SIGUSR1@59"
    job_id = start_job(cluster, f"{program} USR1; echo next", "-l", asked)
    assert cluster.job(job_id)["Resource_List.signal"] == "USR1@59"
    cluster.run("qalter", "-l", change, job_id)
    assert cluster.wait(job_id)["exit_status"] == "0"
    assert output(cluster, job_id) == "ready\nsaved 1\nnext\n"


def test_a_warning_for_the_script_alone_spares_its_programs(cluster):
    script = "trap 'kill $! && echo alive' USR1; sleep 600 & wait"
    job = run_job(cluster, script, "-l", "walltime=60,signal=USR1@58:script")
    assert job["out"] == "alive\n"


def test_a_job_requeues_itself_and_each_attempts_output_is_kept(cluster):
    script = "echo attempt $TORSION_ATTEMPT; [ $TORSION_ATTEMPT = 3 ] || qrerun $PBS_JOBID"
    job_id = cluster.submit(script, "-o", "again.out", "-e", "again.err")
    until(lambda: cluster.job(job_id).get("exit_status") == "0")
    assert {path.name: path.read_text() for path in cluster.work.glob("again.*")} == {
        "again.out.attempt1": "attempt 1\n",
        "again.out.attempt2": "attempt 2\n",
        "again.out": "attempt 3\n",
        "again.err": "",
    }
