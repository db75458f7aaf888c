"""The day after a failure: what `torsion why` advises works as printed, and qhist says what ran."""

import csv
import json
import re
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.stores.specimen import HERE as SPECIMENS
from tests.support.cluster import TORSION, LocalCluster, open_folder, until
from tests.support.nodes import output, wait_for
from tests.support.releases import bring_up_previous, previous_release
from tests.support.store import redis_call
from torsion.bus.store import history_index

HUNGRY = f"{sys.executable} -IS -c 'import time; held = b\"x\" * (80 << 20); time.sleep(1.5)'"


def why(cluster, job_id):
    return cluster.run(*TORSION, "why", job_id).stdout


def follow_advice(cluster, job_id, **placeholders):
    """Runs each command that `torsion why` prints, through a shell. Returns what they printed."""
    commands = re.findall("`(.*?)`", why(cluster, job_id))
    assert commands
    for placeholder, value in placeholders.items():
        commands = [command.replace(placeholder, value) for command in commands]
    return "".join(cluster.run("sh", "-c", command).stdout for command in commands)


def succeeds(cluster, job_id):
    return cluster.wait(job_id)["exit_status"] == "0"


def test_one_printed_command_repairs_a_pipeline_that_ran_out_of_memory(cluster):
    script = f"echo $PBS_ARRAYID >> ran; [ $PBS_ARRAYID = 1 ] || {HUNGRY}"
    work = cluster.submit(script, "-d", ".", "-t", "1-2", "-l", "mem=64mb", "-N", "work")
    each = cluster.submit("true", "-t", "1-2", "-W", f"depend=aftercorr:{work}", "-N", "each")
    last = cluster.submit("true", "-W", f"depend=afterok:{each}", "-N", "last")
    cluster.wait(each)
    assert cluster.wait(last)["exit_status"] == "271"
    assert f"Failed:     {work.replace('[]', '[2]')}: over its memory limit" in why(cluster, work)
    assert follow_advice(cluster, last).splitlines() == [
        f"rerunning {work} (work), task 2, with mem=128mb",
        f"revived {each} (each), task 2",
        f"revived {last} (last)",
    ]
    assert succeeds(cluster, last)
    assert sorted((cluster.work / "ran").read_text().split()) == ["1", "2", "2"]
    told = why(cluster, work)
    assert "of 2 tasks: least / median / 90% / most" in told
    assert "Next time:  -l walltime=00:01:00,mem=" in told


def test_the_advice_for_each_kind_of_failure_works(cluster):
    flag = cluster.work / "fixed"
    failing = f"test -e {flag}"
    jobs = [
        cluster.submit(f"{failing} || sleep 600", "-l", "walltime=1"),
        cluster.submit(f"{failing} || while :; do :; done", "-l", "cput=1"),
        cluster.submit(failing, "-r", "n"),
        cluster.submit(failing, "-t", "1-2"),
        cluster.submit(failing, "-t", "7").replace("[]", "[7]"),
        re.search(r"\d+", cluster.run("job", "submit", "test", "-e", flag).stdout)[0],
    ]
    assert not any([succeeds(cluster, job_id) for job_id in jobs])  # noqa: C419 (waits for all)
    flag.touch()
    told = why(cluster, jobs[-1])
    assert f"Failed:     {jobs[-1]}.1: Task exited with code 1\n" in told
    assert "Used:       walltime 00:0" in told
    for job_id in jobs:
        follow_advice(cluster, job_id)
    assert all(succeeds(cluster, job_id) for job_id in jobs)


def test_the_advice_for_each_kind_of_wait_works(cluster):
    held = cluster.submit("true", "-h")
    task = cluster.submit("true", "-t", "1", "-a", "209901010000")
    cluster.run("qhold", "-t", "1", task)
    deleted = cluster.submit("true", "-h")
    orphan = cluster.submit("true", "-W", f"depend=afterok:{deleted}")
    cluster.run("qdel", deleted)
    draft = re.search(r"\d+", cluster.run("job", "new").stdout)[0]
    cluster.run("job", "add", draft, "true")
    for job_id in (held, task, orphan, draft):
        follow_advice(cluster, job_id)
    follow_advice(cluster, task, TIME="202001010000")
    assert all(succeeds(cluster, job_id) for job_id in (held, task, orphan, draft))


@pytest.mark.parametrize(
    "obstacle", ["qstop batch", "qmgr -c 'set server scheduling = False'", "qhold -h o {}"]
)
def test_the_advice_to_an_operator_works(cluster, obstacle):
    job_id = cluster.submit("true", "-h")
    cluster.run("sh", "-c", obstacle.format(job_id))
    cluster.run("qrls", job_id)
    follow_advice(cluster, job_id)
    assert succeeds(cluster, job_id)


def test_the_advice_for_an_array_at_its_limit_and_for_a_suspended_task_works(cluster):
    go = cluster.work / "go-on"
    array = cluster.submit(wait_for(go), "-t", "1-2%1")
    first, second = (array.replace("[]", f"[{index}]") for index in (1, 2))
    cluster.wait(first, "R")
    follow_advice(cluster, second, N="2")
    cluster.wait(second, "R")
    cluster.run("qsig", "-s", "suspend", first)
    follow_advice(cluster, first)
    go.touch()
    assert succeeds(cluster, array)


def test_a_wait_on_a_job_that_is_held_for_a_fault_says_so_and_the_advice_works(cluster):
    directory = cluster.work / "gone"
    directory.mkdir()
    job_id = cluster.submit("true", "-h", "-d", directory)
    directory.rmdir()
    cluster.run("qrls", job_id)
    cluster.wait(job_id, "H")
    waited = cluster.run("job", "wait", job_id, "/timeout:1", check=False)
    assert waited.stderr.count(f"job {job_id} is not running: held, since it could not start") == 1
    directory.mkdir()
    follow_advice(cluster, job_id)
    assert cluster.run("job", "wait", job_id).stderr == ""


def test_a_blocking_qsub_says_once_that_its_job_is_held_for_a_fault(cluster):
    directory = cluster.work / "removed"
    directory.mkdir()
    said = cluster.work / "said"
    submit = f"echo true | qsub -h -W block=true -d {directory} >id 2>{said}"
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(cluster.run, "sh", "-c", submit)
        until(lambda: (cluster.work / "id").exists() and (cluster.work / "id").read_text())
        job_id = (cluster.work / "id").read_text().strip()
        try:
            directory.rmdir()
            cluster.run("qrls", job_id)
            until(lambda: "could not start" in said.read_text())
        finally:
            directory.mkdir(exist_ok=True)
            cluster.run("qrls", job_id)
        blocked.result()
    assert said.read_text().count(f"qsub: job {job_id} is not running: held, since") == 1


def test_a_job_that_is_held_for_a_rerun_is_advised_the_limit_that_its_parent_needs(cluster):
    parent = cluster.submit(HUNGRY, "-h", "-l", "mem=64mb")
    after = f"afterok:{parent.partition('.')[0]}"
    child = cluster.run("sbatch", "--parsable", "-d", after, "--wrap", "true").stdout.strip()
    cluster.run("qrls", parent)
    cluster.wait(parent)
    rerun, other_condition = re.findall("`(.*?)`", why(cluster, child))
    assert other_condition.startswith("qalter -W depend=")
    assert "with mem=128mb" in cluster.run("sh", "-c", rerun).stdout
    assert succeeds(cluster, child)


def test_a_running_arrays_failed_task_is_rerun_with_more_while_the_rest_run_on(cluster):
    go = cluster.work / "go"
    script = f"if [ $PBS_ARRAYID = 1 ]; then {HUNGRY}; else echo up; {wait_for(go)}; fi"
    array = cluster.submit(script, "-t", "1-2", "-l", "mem=64mb")
    first = array.replace("[]", "[1]")
    cluster.wait(first)
    follow_advice(cluster, first)
    assert succeeds(cluster, first)
    go.touch()
    assert succeeds(cluster, array)
    assert output(cluster, array.replace("[]", "-2")) == "up\n"


def test_qhist_has_the_same_jobs_as_a_table_csv_and_json(cluster):
    options = "-A", "grant", "-l", "walltime=600,mem=256mb"
    good = cluster.submit("true", "-N", "+good", "-t", "1-3", *options)
    cluster.wait(good)
    bad = cluster.submit("exit 3", "-N", "bad", *options)
    cluster.wait(bad)

    def qhist(*words):
        return cluster.run("qhist", "-A", "grant", *words).stdout

    listed = json.loads(qhist("--json"))
    assert [(e["id"], e["state"], e["exit_status"]) for e in listed] == [
        (bad, "Failed", 3),
        (good, "Finished", 0),
    ]
    assert (listed[0]["memory_asked_bytes"], listed[0]["walltime_asked_seconds"]) == (
        256 << 20,
        600,
    )
    assert listed[1]["spread"]["measured_tasks"] == 3
    assert [row["name"] for row in csv.DictReader(qhist("--csv").splitlines())] == ["bad", "'+good"]
    table = qhist().splitlines()
    assert [line.split()[0] for line in table[:4]] == ["Job", bad, good, "Spread:"]
    assert len(json.loads(qhist("--json", "-t", "-s", "finished"))) == 3
    assert len(json.loads(qhist("--json", "-t", "-n", "2"))) == 2
    assert json.loads(qhist("--json", "--until", "1d")) == []
    assert [e["id"] for e in json.loads(qhist("--json", "-N", "b*", "--since", "today"))] == [bad]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("--since soon", 2, "'soon' is not a time"),
        ("--since 1d --until 2d", 2, "is later than --until"),
        ("-s lost", 2, "'lost' is not a state"),
        ("-u ana 1", 2, "either jobs or -u"),
        ("9999", 153, "there is no job 9999"),
    ],
)
def test_qhist_names_what_is_wrong(cluster, words, status, said):
    result = cluster.run("qhist", *words.split(), check=False)
    assert (result.returncode, said in result.stderr) == (status, True), result.stderr


def test_a_history_with_no_indexes_is_found_whole_and_can_be_repaired(start_cluster):
    cluster = start_cluster()
    cluster.down()
    shutil.rmtree(cluster.dir / "redis/appendonlydir")
    shutil.copytree(SPECIMENS / "format-1/appendonlydir", cluster.dir / "redis/appendonlydir")
    cluster.up()

    def roots_jobs():
        listing = cluster.run("qhist", "-u", "root", "--since", "2000-01-01", "--json").stdout
        return sorted(each["id"].partition(".")[0] for each in json.loads(listing))

    assert roots_jobs() == ["1", "2[]", "3"]
    first = cluster.submit("test -e fixed", "-d", ".")
    second = cluster.submit("true", "-W", f"depend=afterok:{first}")
    until(lambda: redis_call(cluster, "ZCARD", history_index.BY_USER) == 5)
    cluster.kill("pbs_server", signal.SIGTERM)
    # An earlier release has purged one job and added another, so the counts still agree.
    redis_call(cluster, "DEL", history_index.BY_PARENT)
    for _ in range(2):
        latest = max(
            redis_call(cluster, "ZRANGE", history_index.BY_USER, 0, -1), key=lambda e: e[-16:]
        )
        redis_call(cluster, "ZREM", history_index.BY_USER, latest)
    redis_call(cluster, "ZADD", history_index.BY_USER, 0, "stale", 0, "staler")
    cluster.up()
    (cluster.work / "fixed").touch()
    assert f"revived {second}" in cluster.run("qrerun", "--failed", first).stdout
    assert succeeds(cluster, second)
    until(lambda: redis_call(cluster, "ZCARD", history_index.BY_USER) == 5)


@pytest.mark.slow
def test_what_the_previous_release_stored_is_found_and_repaired_also_after_a_rollback(redis_server):
    def switch_head(variables):
        for name in ("pbs_server", "pbs_sched", "trqauthd"):
            cluster.kill(name, signal.SIGTERM)
        if variables:
            bring_up_previous(cluster, variables)
        else:
            cluster.up()

    def fail_a_pipeline():
        first = cluster.submit("test -e fixed", "-d", ".", "-h")
        second = cluster.submit("true", "-W", f"depend=afterok:{first}", "-t", "1-2")
        third = cluster.submit("true", "-W", f"depend=afterok:{second}")
        cluster.run("qrls", first)
        until(lambda: not cluster.run("qstat").stdout)
        return first, third

    with previous_release() as previous, open_folder() as root, ExitStack() as stack:
        cluster = LocalCluster(root)
        stack.callback(cluster.down)
        bring_up_previous(cluster, previous, "--nodes", 1)
        cluster.qmgr("set server keep_completed = 0")
        for jobs in (3, 6):
            (cluster.work / "fixed").unlink(missing_ok=True)
            first, last = fail_a_pipeline()
            switch_head({})
            assert len(json.loads(cluster.run("qhist", "--json").stdout)) == jobs
            (cluster.work / "fixed").touch()
            assert cluster.run("qrerun", "--failed", first).stdout.count("revived") == 2
            assert succeeds(cluster, last)
            switch_head(previous)
