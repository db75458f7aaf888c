"""Job steps: pbsdsh on free slots, a shell in a running job, and what is kept of each step."""

import os
import re
import signal
from collections import Counter

import pytest

from tests.support.cluster import has_ended, until
from tests.support.nodes import (
    containment,
    home,
    on_a_terminal,
    output,
    run_job,
    start_job,
    wait_for,
)
from torsion.commands.framework.session import Session
from torsion.model.errors import Refused
from torsion.model.job.ids import JobRef
from torsion.protocol.client.replies import Done, JobListing
from torsion.protocol.client.requests import ListJobs, SignalJob

BOTH_NODES = ("-l", "nodes=node1:ppn=2+node2:ppn=2")


def ask(cluster, request, expected):
    with Session(cluster.env["TORSION_SOCKET"]) as session:
        return session.ask(request, expected)


def steps_of(cluster, job_id):
    run = ask(cluster, ListJobs((JobRef.parse(job_id),)), JobListing).rows[0].run
    return run.steps if run else []


def test_copies_that_are_started_side_by_side_each_wait_for_a_free_slot(cluster, tmp_path):
    # Each holds its slot until four have one, and fails if it finds that its own is in use.
    hold = (
        "mkdir busy$PBS_VNODENUM || exit; touch came$0; echo $PBS_VNODENUM@$HOSTNAME; "
        "until [ $(ls came* | wc -l) -ge 4 ]; do sleep 0.05; done; rmdir busy$PBS_VNODENUM"
    )
    script = f"cd {tmp_path}; for i in 1 2 3 4 5 6; do pbsdsh -c 1 sh -c '{hold}' $i & done; wait"
    job = run_job(cluster, script, *BOTH_NODES)
    assert set(job["out"].split()) == {"0@node1", "1@node1", "2@node2", "3@node2"}
    assert job["err"] == ""
    assert [(step.number, step.slots, step.status) for step in steps_of(cluster, job["id"])] == [
        (number, 1, 0) for number in range(6)
    ]


def test_a_list_of_commands_runs_in_the_current_directory_and_gives_each_status(cluster, tmp_path):
    lines = ["# a comment", "pwd", "", "exit 3", "echo one \\", "  two | cat", "kill -9 $$"]
    (tmp_path / "list").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    job = run_job(cluster, f"cd {tmp_path}; pbsdsh -f list", *BOTH_NODES)
    assert sorted(job["out"].splitlines()) == [str(tmp_path), "one two"]
    reports = dict(re.findall(r"line (\d) .* status (.*)", job["err"]))
    assert (reports["2"], reports["4"], reports["7"]) == ("0: pwd", "3: exit 3", "137: kill -9 $$")
    assert "of 4 commands, 2 failed" in job["err"]
    assert job["exit_status"] == "3"
    assert [step.status for step in steps_of(cluster, job["id"])] == [0, 3, 0, 256 + 9]


def test_a_step_inside_a_step_does_not_wait_for_the_slots_that_its_parent_holds(cluster):
    job = run_job(cluster, "pbsdsh -c 1 pbsdsh -c 1 echo inner; pbsdsh -c 1 -g 1 true")
    assert job["out"] == "inner\n"
    assert "the job's 0 GPUs" in job["err"]


def test_each_step_has_its_own_cgroup_and_usage(cluster):
    spin = "pbsdsh -h node2 sh -c 'ulimit -t 1; while :; do :; done'"
    job = run_job(cluster, f"{spin}; pbsdsh cat /proc/self/cgroup", *BOTH_NODES)
    busy, idle = steps_of(cluster, job["id"])
    assert (busy.name, busy.nodes, idle.name, idle.processes) == ("sh", ("node2",), "cat", 4)
    assert idle.nodes == ("node1", "node2")
    assert busy.cput > 0.5 > idle.cput
    assert job["out"].count("/step-1\n") == (4 if "cgroup" in containment(cluster) else 0)


def test_a_step_ends_when_the_program_that_started_it_is_killed(cluster):
    script = "pbsdsh -c 1 sh -c 'echo $$ $0; exec sleep 600' $$ & wait; pbsdsh -c 1 echo next"
    job_id = start_job(cluster, script)
    process, shell = map(int, output(cluster, job_id).split())
    with open(f"/proc/{shell}/task/{shell}/children") as children:
        os.kill(int(children.read()), signal.SIGKILL)
    assert cluster.wait(job_id)["exit_status"] == "0"
    assert has_ended(process)
    assert [step.end for step in steps_of(cluster, job_id)] == ["cancelled", ""]


def test_one_step_can_be_signalled_on_all_of_its_nodes(cluster):
    job_id = cluster.submit("pbsdsh sleep 600; echo $?; sleep 600", *BOTH_NODES)
    until(lambda: [len(step.nodes) for step in steps_of(cluster, job_id)] == [2])
    job = JobRef.parse(job_id)
    with pytest.raises(Refused, match="no running step 1"):
        ask(cluster, SignalJob(job, signal="KILL", step=1), Done)
    ask(cluster, SignalJob(job, signal="KILL", step=0), Done)
    until(lambda: output(cluster, job_id) == "137\n")
    until(lambda: steps_of(cluster, job_id)[0].ended_at)
    cluster.run("qdel", job_id)


def test_steps_go_on_and_are_reported_although_pbs_mom_was_down(start_cluster):
    cluster = start_cluster(nodes=1)
    script = f"pbsdsh -c 1 sh -c 'echo $PPID; {wait_for(cluster.work / 'go')}'; pbsdsh -c 1 false"
    job_id = start_job(cluster, script)
    cluster.kill("pbs_mom@node1")
    (cluster.work / "go").touch()
    until(lambda: has_ended(int(output(cluster, job_id))))
    cluster.up()
    assert cluster.wait(job_id)["exit_status"] == "1"
    assert [step.status for step in steps_of(cluster, job_id)] == [0, 1]
    until(lambda: not list(home(cluster).glob("mom_priv/runs/*.steps")))


def test_qshell_joins_a_running_job_on_any_of_its_nodes(cluster):
    job_id = start_job(cluster, "echo; sleep 600", *BOTH_NODES, "-S", "/bin/bash")
    said = cluster.run(
        "qshell", "-h", "NODE2", job_id, "echo $PBS_JOBID $HOSTNAME; exit 3", check=False
    )
    assert (said.stdout, said.returncode) == (f"{job_id} node2\n", 3)
    assert cluster.run("qshell", job_id, "tr", "a", "b c", input="a\n").stdout == "b\n"
    assert "has node1, node2" in cluster.run("qshell", "-h", "n3", job_id, check=False).stderr
    with on_a_terminal(cluster, "qshell", job_id) as keyboard:
        keyboard.type("echo in $PBS_JOBID on $TERM\n")
        keyboard.expect(f"in {job_id} on vt100")
        cluster.run("qdel", job_id)
        until(lambda: keyboard.process.poll() is not None)
    cluster.wait(job_id)
    assert Counter(step.name for step in steps_of(cluster, job_id)) == {"qshell": 3}
    assert "is not running" in cluster.run("qshell", job_id, check=False).stderr
