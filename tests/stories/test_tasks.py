"""Jobs of tasks on a real cluster, through the requests that every door sends."""

import json
import os
import xml.etree.ElementTree as ET

import pytest

from tests.support.cluster import until
from torsion.commands.framework.session import Session
from torsion.formats.reasons import sentence
from torsion.model.errors import Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import JobSpec
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client.node_queries import Peek, Peeked
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import AskRun
from torsion.protocol.client.task_requests import (
    AddTasks,
    BrowseJobs,
    Cancel,
    CreateJob,
    ListSubtasks,
    Requeue,
    RunOnNodes,
    ViewJob,
)
from torsion.protocol.client.task_views import (
    JobAccepted,
    JobList,
    JobWithTasks,
    MemberCounts,
    Phase,
    SubtaskList,
)


class Door:
    def __init__(self, session):
        self.ask = session.ask

    def submit(self, *tasks, submit=True, **spec):
        request = CreateJob(JobSpec(**{"name": "story"} | spec), tasks, submit)
        return JobRef(self.ask(request, JobAccepted).job)

    def view(self, job):
        return self.ask(ViewJob(job), JobWithTasks).job

    def subtasks(self, job):
        return self.ask(ListSubtasks(job, output=True), SubtaskList).subtasks

    def finish(self, job):
        until(lambda: self.view(job).phase.ended)
        return self.subtasks(job)


@pytest.fixture
def door(cluster):
    with Session(cluster.env["TORSION_SOCKET"]) as session:
        yield Door(session)


def gated(path):
    return f"until [ -e {path} ]; do sleep 0.05; done"


def test_subtasks_end_alike_whether_or_not_bash_starts_them(cluster, door):
    line = "sh -c 'cat /proc/$PPID/comm; echo $SHLVL; ulimit -c 0; kill -SEGV $$'"
    subtasks = door.finish(door.submit(TaskDefinition(command=line, sweep=Sweep(1, 40))))
    parents = {each.output.split()[0] for each in subtasks}
    assert parents == {b"pbs_supervisor", b"pbs_worker"}
    assert {(each.exit_code, each.output.split()[1]) for each in subtasks} == {(267, b"0")}


def test_the_fourth_subtask_of_a_sweep_in_a_windows_folder_is_the_run_for_1_03(cluster, door):
    folder = cluster.work / "My Apps"
    folder.mkdir()
    (folder / "price").write_text('#!/bin/sh\necho "rate $1"\n')
    (folder / "price").chmod(0o755)
    cluster.qmgr(rf'set server path_map += "\\head\Applications={cluster.work}"')
    workdir = r"\\HEAD\applications\My Apps"
    job = door.submit(TaskDefinition("price 1.0*", sweep=Sweep(0, 9), workdir=workdir))
    fourth = door.finish(job)[3]
    assert (fourth.id, fourth.command) == (f"{job.number}.1.4", "price 1.03")
    assert (fourth.output, fourth.exit_code, fourth.workdir) == (b"rate 1.03\n", 0, str(folder))
    assert door.view(job).counts == MemberCounts(finished=10)
    accounting = cluster.dir / "server/server_priv/accounting"
    ends = f";E;{job.number}["
    until(lambda: sum(day.read_text().count(ends) for day in accounting.iterdir()) == 10)
    assert f"{fourth.id}: Task exited with code 0" in cluster.run("tracejob", job.number).stdout


def test_a_task_gets_its_files_variables_and_cores(cluster, door):
    (cluster.work / "in-007").write_text("seven\n")
    files = TaskDefinition(
        "cat; echo oops >/dev/stderr",
        sweep=Sweep(7, 7),
        stdin="in-***",
        stdout="out-^*-*",
    )
    variables = TaskDefinition(
        'shopt -q login_shell || echo "$CCP_JOBID.$CCP_TASKID.$CCP_TASKINSTANCEID" "$CCP_JOBNAME" '
        "$CCP_NUMCPUS $CCP_NODES $CCP_RUNTIME $CCP_WORKDIR $COLOR ${PBS_ARRAYID-none}",
        cores=3,
        runtime=600,
        environment={"COLOR": "red"},
    )
    job = door.submit(files, variables, name="two words", init_dir=str(cluster.work))
    first, second = door.finish(job)
    assert ((cluster.work / "out-*-7").read_text(), first.output) == ("seven\n", b"oops\n")
    expected = f"{job.number}.2.0 two words 3 1 {second.nodes[0]} 3 600 {cluster.work} red none\n"
    assert second.output.decode() == expected


def test_the_last_4_kb_are_kept_and_can_be_read_while_the_task_runs(cluster, door):
    gate = cluster.work / "tail-gate"
    job = door.submit(TaskDefinition(f"seq 100000; {gated(gate)}; echo end"))

    def printed():
        try:
            return door.ask(AskRun(JobRef(job.number, 1), Peek("o")), Peeked).data
        except Refused:
            return b""

    until(lambda: printed().endswith(b"\n100000\n"))
    cluster.kill("pbs_mom@node1")
    cluster.kill("pbs_mom@node2")
    gate.touch()
    runs = list(cluster.dir.glob(f"nodes/*/mom_priv/runs/{job.number}.1.1.1"))
    until(lambda: runs[0].read_bytes().endswith(b"end\n"))
    cluster.up()
    (task,) = door.finish(job)
    everything = "".join(f"{n}\n" for n in range(1, 100001)).encode() + b"end\n"
    assert (task.output, task.printed) == (everything[-4096:], len(everything))


def test_what_cannot_start_or_overruns_fails_alone_and_says_why(cluster, door):
    tasks = door.finish(
        door.submit(
            TaskDefinition("true", workdir="/no/such/folder"),
            TaskDefinition("true", stdin="/no/such/input"),
            TaskDefinition("true", stdout="/no/such/output"),
            TaskDefinition("sleep 600", runtime=1),
            TaskDefinition("no_such_program"),
            TaskDefinition("exit 3", valid_exit_codes="0,2..5"),
        )
    )
    assert [task.phase for task in tasks] == [Phase.FAILED] * 5 + [Phase.FINISHED]
    for task, path in zip(tasks, ("folder", "input", "output"), strict=False):
        assert f"/no/such/{path}" in sentence(task.reason)
    assert b"walltime" in tasks[3].output
    assert (tasks[4].exit_code, b"not found" in tasks[4].output) == (127, True)


def test_a_capped_job_takes_more_tasks_as_it_runs_and_shows_in_every_listing(cluster, door):
    gate = cluster.work / "cap-gate"
    empty = door.submit(submit=False)
    job = door.submit(TaskDefinition(gated(gate), "first", Sweep(1, 5)), max_cores=2)
    door.ask(
        AddTasks(job, (TaskDefinition("true", "last", depends_on=("FIRST",), cores=2),)),
        JobAccepted,
    )
    why = ["torsion", "why"]
    until(lambda: "2 of the 2 cores" in cluster.job(job.number)["comment"])
    assert "2 of the 2 cores" in cluster.run(*why, job.number).stdout
    assert "waits for first" in cluster.run(*why, f"{job.number}[6]").stdout
    assert f"job submit /id:{empty.number}" in cluster.run(*why, empty.number).stdout
    assert cluster.job(job.number)["task_state_count"].startswith("Queued:4 Running:2 ")
    for command in ("qstat", "qstat -t", "qstat -ans", "qstat -p", "qstat -ft", "showq", "qselect"):
        for dialect in ("torque", "pbspro"):
            listing = cluster.run(*command.split(), env={"TORSION_DIALECT": dialect}).stdout
            assert str(job.number) in listing
    assert (
        ET.fromstring(cluster.run("qstat", "-x", job.number).stdout).findtext("*/task_count") == "2"
    )
    (shown,) = json.loads(cluster.run("qstat", "-fF", "json", job.number).stdout)["Jobs"].values()
    assert shown["max_cores"] == 2
    gate.touch()
    *first, last = door.finish(job)
    assert last.started_at >= max(each.ended_at for each in first)
    cluster.run("qdel", empty.number)
    assert (door.view(job).phase, door.view(empty).phase) == (Phase.FINISHED, Phase.CANCELED)


def test_requeue_from_the_history_runs_only_what_failed_and_what_waited_for_it(cluster, door):
    log, mended = cluster.work / "requeue-log", cluster.work / "mended"
    cluster.qmgr("set server keep_completed = 0")
    job = door.submit(
        TaskDefinition(
            f"echo * >>{log}; echo try $CCP_RETRY_COUNT; [ * != 2 -o -e {mended} ]",
            "a",
            Sweep(1, 3),
        ),
        TaskDefinition(f"echo sum >>{log}", depends_on=("a",)),
    )
    phases = [each.phase for each in door.finish(job)]
    assert phases == [Phase.FINISHED, Phase.FAILED, Phase.FINISHED, Phase.CANCELED]
    until(lambda: f"\n{job.number}." not in cluster.run("qstat").stdout)
    cluster.qmgr("unset server keep_completed")
    failed = door.ask(BrowseJobs(phases=(Phase.FAILED,), limit=1), JobList).jobs
    assert [(each.number, each.counts) for each in failed] == [
        (job.number, MemberCounts(0, 0, 2, 1, 1))
    ]
    mended.touch()
    door.ask(Requeue(job), Done)
    assert [each.output for each in door.finish(job)] == [b"try 0\n", b"try 1\n", b"try 0\n", b""]
    assert sorted(log.read_text().split()) == ["1", "2", "2", "3", "sum"]


def test_an_operators_command_runs_on_nodes_that_are_full_or_offline(cluster, door):
    hog = door.submit(TaskDefinition("sleep 600", sweep=Sweep(1, 1_000_000)))
    until(lambda: door.view(hog).counts.running == 8)
    cluster.run("pbsnodes", "-o", "node2")
    command = TaskDefinition("id -u; echo $TORSION_NODE; [ $TORSION_NODE = node1 ]")
    job = JobRef(door.ask(RunOnNodes(("node2", "node1"), command), JobAccepted).job)
    assert [(each.nodes, each.exit_code, each.output.decode()) for each in door.finish(job)] == [
        (("node2",), 1, f"{os.getuid()}\nnode2\n"),
        (("node1",), 0, f"{os.getuid()}\nnode1\n"),
    ]
    cluster.run("pbsnodes", "-c", "node2")
    door.ask(Cancel(hog), Done)
    until(lambda: door.view(hog).phase is Phase.CANCELED)


def test_a_task_runs_as_its_owner_and_nobody_else_reads_its_output(cluster, users):
    owner, other = users
    line = "id -un >/dev/stderr; echo hunter2"
    said = cluster.run("job", "submit", line, user=owner).stdout
    number = said.split()[-1].rstrip(".")
    cluster.wait(number)
    assert f"{owner}\nhunter2\n" in cluster.run("job", "output", number, user=owner).stdout
    cluster.qmgr("set server query_other_jobs = True")
    assert "Finished" in cluster.run("task", "view", f"{number}.1", user=other).stdout
    for command in (f"task view {number}.1", f"job output {number}", f"qstat -ft {number}"):
        assert "hunter2" not in cluster.run(*command.split(), user=other, check=False).stdout


def test_kept_output_pushes_the_oldest_jobs_out_of_the_historys_budget(cluster, door):
    cluster.qmgr("set server history_megabytes = 1, keep_completed = 0")
    command, jobs = TaskDefinition("head -c 70000 /dev/zero"), []
    for _ in range(8):
        jobs.append(door.ask(RunOnNodes(("node1", "node2"), command), JobAccepted).job)
        assert [len(each.output) for each in door.finish(JobRef(jobs[-1]))] == [65536] * 2
        until(lambda: f"\n{jobs[-1]}." not in cluster.run("qstat").stdout)
    until(lambda: jobs[0] not in [each.number for each in door.ask(BrowseJobs(), JobList).jobs])
    assert door.subtasks(JobRef(jobs[-1]))[0].output
