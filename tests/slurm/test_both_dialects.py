"""Slurm's commands on a local cluster, beside Torque's. These need no real Slurm."""

import re

import pytest

from tests.support.cluster import until


def sbatch(cluster, *words, **options):
    return cluster.run("sbatch", "--parsable", *words, **options).stdout.strip()


def listed(cluster, job, fields):
    return cluster.run("squeue", "-h", "-t", "all", "-j", job, "-o", fields).stdout.strip()


def accounted(cluster, *words):
    return cluster.run("sacct", "-nP", *words).stdout.splitlines()


def test_each_dialects_jobs_wait_for_the_others_and_get_only_their_own_variables(cluster):
    show = "env | grep -E '^(SLURM_JOB_ID|SLURM_X|PBS_JOBID)=' | cut -d= -f1"
    first = sbatch(cluster, "-H", "-o", "first", "--wrap", show)
    options = "-V", "-o", "second", "-W", f"depend=afterok:{first}"
    second = cluster.submit(show, *options, env={"SLURM_X": "1"})
    third = sbatch(cluster, "-d", f"afterok:{second}", "--wrap", "true")
    assert listed(cluster, second, "%T %r %E") == f"PENDING Dependency afterok:{first}(unfulfilled)"
    cluster.run("qrls", first)
    assert cluster.wait(third)["exit_status"] == "0"
    assert (cluster.work / "first").read_text() == "SLURM_JOB_ID\n"
    assert (cluster.work / "second").read_text() == "PBS_JOBID\n"


def test_scontrol_and_scancel_control_a_job_from_qsub(cluster):
    job = cluster.submit("true", "-h", "-l", "nodes=1:ppn=3,mem=1gb")
    cluster.run("scontrol", "update", f"JobId={job}", "TimeLimit=90", "NumNodes=2", "Comment=hi")
    assert listed(cluster, job, "%l %D %C %k") == "1:30:00 2 6 hi"
    cluster.run("scancel", job)
    assert cluster.job(job)["job_state"] == "C"


def test_an_empty_word_never_stands_for_every_job(cluster):
    job = sbatch(cluster, "-H", "-J", "", "--wrap", "true")
    for words in (["--me", ""], ["--state="]):
        assert cluster.run("scancel", *words, check=False).returncode == 1
    assert listed(cluster, job, "%j %T") == "wrap PENDING"
    cluster.run("scancel", job)


def test_a_long_queues_short_lines_agree_with_whole_rows(cluster):
    jobs = [sbatch(cluster, "-H", *size, "--wrap", "true") for size in (["-n7"], ["-N2", "-t9"])]
    fields = "%i %A %P %j %u %t %T %M %l %D %C %N %R %r"
    brief = cluster.run("squeue", "-h", "-o", fields).stdout
    assert brief == cluster.run("squeue", "-h", "-o", fields, "-j", ",".join(jobs)).stdout != ""
    cluster.run("scancel", "--me")


def test_sacct_and_seff_say_how_an_arrays_tasks_ended(cluster):
    script = "case $SLURM_ARRAY_TASK_ID in 1) exit 0;; 2) exit 3;; esac; echo up; exec sleep 300"
    job = sbatch(cluster, "-a", "1-5%1", "-J", "tasks", "--mem=64", "-o", "%j", "--wrap", script)
    third = cluster.work / f"{job}000000003"
    until(lambda: third.exists() and third.read_text())
    assert listed(cluster, f"{job}_[4-5]", "%i %r") == f"{job}_[4-5%1] JobArrayTaskLimit"
    cluster.run("scancel", job)
    cluster.wait(f"{job}[]")
    uid = cluster.run("id", "-u").stdout.strip()
    assert accounted(cluster, "--name=tasks", "-o", "jobid,state,exitcode,reqmem") == [
        f"{job}_1|COMPLETED|0:0|64M",
        f"{job}_1.batch|COMPLETED|0:0|",
        f"{job}_2|FAILED|3:0|64M",
        f"{job}_2.batch|FAILED|3:0|",
        f"{job}_3|CANCELLED by {uid}|0:0|64M",
        f"{job}_3.batch|CANCELLED|0:15|",
        f"{job}_[4-5%1]|CANCELLED by {uid}|0:0|64M",
    ]
    failed = accounted(cluster, "-X", "-s", "F", "-S", "now-1hour", "-E", "now", "-o", "jobidraw")
    assert failed == [f"{job}000000002"]
    assert cluster.run("sacct", "-X", "-j", f"{job}_2", "-o", "jobname%4,state").stdout == (
        "JobN      State \n---- ---------- \ntas+     FAILED \n"
    )
    report = cluster.run("seff", f"{job}_2").stdout
    assert "State: FAILED (exit code 3)\nCores: 1\n" in report
    assert not re.search(r"[1-9][\d.]*% of 00:00:00", report)
    assert re.search(r"Memory Efficiency: [\d.]+% of 64.00 MB\n", report)


def test_a_job_over_its_time_limit_is_a_timeout(cluster):
    job = sbatch(cluster, "-H", "-o", "late", "--wrap", "exec sleep 300")
    cluster.run("qalter", "-l", "walltime=1", job)
    cluster.run("scontrol", "release", job)
    cluster.wait(job)
    assert listed(cluster, job, "%T %r") == "TIMEOUT TimeLimit"
    assert "DUE TO TIME LIMIT ***" in (cluster.work / "late").read_text()


def test_a_job_whose_dependency_cannot_hold_waits(cluster):
    failing = sbatch(cluster, "--wrap", "false")
    job = sbatch(cluster, "-d", f"afterok:{failing}", "--wrap", "true")
    until(lambda: listed(cluster, job, "%T %r") == "PENDING DependencyNeverSatisfied")
    cluster.run("scancel", job)


def test_an_array_task_whose_counterpart_failed_can_never_start(cluster):
    first = sbatch(cluster, "-a", "1", "--wrap", "false")
    job = sbatch(cluster, "-a", "1", "-d", f"aftercorr:{first}", "--wrap", "true")
    until(lambda: listed(cluster, job, "%T %r") == "PENDING DependencyNeverSatisfied")
    cluster.run("scancel", job)


def test_an_allocation_with_no_shell_is_no_batch_job(cluster):
    job = cluster.run("salloc", "--no-shell").stderr.split()[-1]
    assert not cluster.run("squeue", "-hs", "-j", job).stdout
    assert accounted(cluster, "-j", job, "-o", "jobid") == [job]
    assert {"BatchFlag=0", "Command=(null)"} <= {
        *cluster.run("scontrol", "show", "job", job).stdout.split()
    }
    cluster.run("scancel", job)


def test_a_jobs_binding_of_gpus_holds_for_its_steps(cluster):
    cluster.qmgr("set node node1 gpus=2")
    options = "-W", "-o", "bound", "-N1", "-n2", "--gres=gpu:2", "--gpu-bind=single:1"
    sbatch(cluster, *options, "--wrap", "srun -l printenv SLURM_STEP_GPUS | sort")
    assert (cluster.work / "bound").read_text() == "0: 0\n1: 1\n"


def test_test_only_makes_no_job(cluster):
    said = cluster.run("sbatch", "--test-only", "-N2", "--wrap", "true").stderr
    number = re.fullmatch(
        r"sbatch: Job (\d+) .* 2 processors on nodes node\[1-2\] .*batch\n", said
    )[1]
    assert sbatch(cluster, "--wrap", "true") == number


def test_gres_asks_for_a_resource_that_the_site_counts(cluster):
    cluster.qmgr("create resource scratch type=size,flag=nh")
    cluster.qmgr("set node node2 resources_available.scratch=20gb")
    job = sbatch(cluster, "-W", "-n2", "--gres=scratch:10G", "--wrap", "true")
    assert listed(cluster, job, "%N") == "node2"


def test_a_drained_node_is_offline_with_its_note(cluster):
    cluster.run("scontrol", "update", "NodeName=node2", "State=DRAIN", "Reason=bad disk")
    assert cluster.run("pbsnodes", "-ln").stdout.split() == ["node2", "offline", "bad", "disk"]
    assert cluster.run("sinfo", "-hR", "-o", "%N %t %E").stdout == "node2 drain bad disk\n"
    cluster.run("scontrol", "update", "NodeName=node2", "State=RESUME")
    assert not cluster.run("sinfo", "-hR").stdout


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--bb=x"], 255, "--bb is not supported: there are no burst buffers"),
        (["-M", "other"], 1, "federation is not supported"),
        (["-p", "none"], 1, "Invalid partition name specified\nsbatch: there is no queue 'none'"),
        (["-N1", ":", "-N1"], 1, "heterogeneous jobs are not supported"),
    ],
)
def test_a_refusal_has_slurms_phrase_and_the_cause(cluster, words, status, said):
    result = cluster.run("sbatch", *words, input="#!/bin/sh\ntrue\n", check=False)
    assert (result.returncode, said in result.stderr) == (status, True), result.stderr


def test_sshare_lists_the_accounts_that_sbatch_takes(cluster):
    cluster.qmgr("create account chem")
    assert cluster.run("sshare", "-U", "--format", "Account%256", "-n").stdout.split() == ["chem"]
    refused = cluster.run("sbatch", "-A", "other", "--wrap", "true", check=False).stderr
    assert "Invalid account or account/partition combination specified" in refused
    assert "sacctmgr is not supported" in cluster.run("sacctmgr", "-n", "list", check=False).stderr
    cluster.qmgr("delete account chem")
