"""The scheduler on a live cluster: what starts, and what the waiting are told."""

import json
import re
import signal

import pytest

from tests.support.cluster import TORSION, until

FOREVER = "sleep 600"


@pytest.fixture
def idle(cluster):
    """The module's cluster, left with no job and no reservation."""
    yield cluster
    if unfinished := cluster.run("qselect", "-s", "QHWR").stdout.split():
        cluster.run("qdel", *unfinished, check=False)
    until(lambda: not cluster.run("qselect", "-s", "QHWRE").stdout)
    if names := re.findall(r"^(\S+) +User", cluster.run("showres").stdout, re.MULTILINE):
        cluster.run("releaseres", *names)


def why(cluster, job, **options):
    return cluster.run(*TORSION, "why", job, **options).stdout


def says(cluster, job, text):
    def comment():
        return cluster.job(job).get("comment", "")

    try:
        until(lambda: text in comment(), timeout=15)
    except AssertionError:
        pytest.fail(f"the comment is {comment()!r}, without {text!r}")


def running(cluster, resources):
    job = cluster.submit(FOREVER, "-l", resources)
    cluster.wait(job, "R")
    return job


def number(job):
    return job.partition(".")[0]


def test_one_command_says_why_a_job_sits_on_an_idle_cluster(start_cluster):
    cluster = start_cluster(nodes=1)
    cluster.qmgr("set server scheduling = False")
    job = cluster.submit("true")
    assert "scheduling is turned off" in why(cluster, job)
    assert "set server scheduling = True" in why(cluster, job)

    cluster.kill("pbs_sched", signal.SIGSTOP)
    cluster.qmgr("set server scheduling = True")
    assert "the scheduler is not running" in why(cluster, job)

    cluster.kill("pbs_sched")
    assert "the scheduler is not running" in why(cluster, job)
    says(cluster, job, "the scheduler is not running")
    assert "pbs_sched is not running" in cluster.run("showq").stderr

    cluster.up()
    assert cluster.wait(job)["exit_status"] == "0"


@pytest.mark.slow
def test_scheduling_goes_on_after_the_server_and_redis_restart(start_cluster):
    cluster = start_cluster(nodes=1, np=1)
    first = running(cluster, "walltime=1:00:00")
    second = cluster.submit("true")
    scheduler = cluster.pids()["pbs_sched"]
    for name in ("pbs_server", "redis"):
        cluster.kill(name)
        cluster.up()
        says(cluster, second, "the nodes are busy")
    cluster.run("qdel", first)
    assert cluster.wait(second)["exit_status"] == "0"
    assert cluster.pids()["pbs_sched"] == scheduler


def test_a_short_job_is_backfilled_and_a_long_one_is_told_whom_it_would_delay(idle):
    first = running(idle, "procs=6,walltime=1:00:00")
    wide = idle.submit("true", "-l", "nodes=2:ppn=4,walltime=30:00")
    long = idle.submit("true", "-l", "walltime=2:00:00")
    held = idle.submit("true", "-h")
    idle.wait(idle.submit("true", "-l", "walltime=10:00"))
    says(idle, long, f"would delay job {number(wide)}")
    says(idle, wide, "expected to start by")

    told = why(idle, long)
    assert "In line:    2 of 2" in told
    assert f"node2: room is kept for job {number(wide)}" in told
    assert "qalter -l walltime=" in told
    assert f"qrls {number(held)}" in why(idle, held)
    assert re.search(r"is running.*on node1, node2", why(idle, first), re.DOTALL)

    assert re.search(r"start in +(1:00:..|00:5\d:\d\d) on", idle.run("showstart", wide).stdout)
    refused = idle.run("showstart", held, check=False)
    assert (refused.returncode, "held by" in refused.stderr) == (1, True)
    report = idle.run("checkjob", "-v", number(long)).stdout
    assert report.startswith(f"checking job {number(long)}\n\nState: Idle\n")
    assert "job cannot run  (it would delay" in report
    assert "[node1:4][node2:2]" in idle.run("checkjob", first).stdout
    listing = idle.run("showq").stdout
    states = re.findall(r"^(\d+) +\S+ +(\w+)", listing, re.MULTILINE)
    order = zip((first, wide, long, held), ("Running", "Idle", "Idle", "Hold"), strict=True)
    assert [s for s in states if s[1] != "Jobs"] == [(number(job), state) for job, state in order]
    assert "6 of    8 Processors Active (75.00%)" in listing
    assert listing.endswith("Total Jobs: 4   Active Jobs: 1   Idle Jobs: 2   Blocked Jobs: 1\n")

    idle.run("qdel", first)
    idle.wait(long)
    assert "deleted at request of" in why(idle, first)


def test_a_limit_is_named_and_lifting_it_starts_the_rest_of_an_array(idle):
    idle.qmgr("set queue batch max_user_slots = 2")
    job = idle.submit(FOREVER, "-t", "1-5")
    try:
        says(idle, job.replace("[]", "[5]"), "2 of the 2 slots allowed by max_user_slots")
        assert "max_user_slots" in why(idle, job)
        assert "Active Jobs: 2   Idle Jobs: 0   Blocked Jobs: 3" in idle.run("showq").stdout
    finally:
        idle.qmgr("unset queue batch max_user_slots")
    idle.wait(job.replace("[]", "[5]"), "R")


def test_a_job_that_needs_an_offline_node_names_it(idle):
    idle.run("pbsnodes", "-o", "node2")
    try:
        job = idle.submit("true", "-l", "nodes=2")
        says(idle, job, "down or offline (node2)")
    finally:
        idle.run("pbsnodes", "-c", "node2")
    idle.wait(job)


def test_only_an_arrays_next_member_is_promised_a_start(idle):
    running(idle, "nodes=2:ppn=4,walltime=1:00:00")
    array = idle.submit("true", "-t", "1-20", "-l", "walltime=10:00")
    says(idle, array, "expected to start by")
    assert "room is kept for it" in why(idle, array.replace("[]", "[1]"))
    assert re.search("Start: +not before", why(idle, array.replace("[]", "[20]")))


def test_jobs_run_up_to_maintenance_and_the_rest_when_it_is_released(idle):
    made = idle.run("setres", "-n", "repair", "-s", "+1:00:00", "-d", "2:00:00", "ALL").stdout
    assert "reservation 'repair' created on 2 nodes (8 tasks)" in made
    assert re.search(r"repair +User - .* 2:00:00 +2/8", idle.run("showres").stdout)
    long = idle.submit("true", "-l", "walltime=2:00:00")
    idle.wait(idle.submit("true", "-l", "walltime=10:00"))
    says(idle, long, "would not end before reservation repair")
    released = idle.run("releaseres", "nothing", "repair", check=False)
    assert (released.returncode, released.stdout) == (156, "released User reservation 'repair'\n")
    idle.wait(long)


def test_the_clock_alone_begins_and_ends_reservations(idle):
    idle.run("setres", "-d", "2", "node[12]")
    idle.run("setres", "-n", "class", "-q", "batch", "-s", "+3", "node2")
    assert idle.wait(idle.submit("true", "-l", "advres=class"))["exec_host"] == "node2/0"


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["setres", "node"], "'node' matches the whole name of none of these nodes: node1, node2"),
        (["setres", "node["], "not a regular expression"),
        (["setres", "TASKS==9"], "only 8 of the 9 slots"),
        (["setres", "-s", "noon", "ALL"], "-s noon: write HH:MM"),
        (["setres", "-u", "", "ALL"], "-u has an empty value"),
        (["releaseres", "nothing"], "there is no reservation 'nothing'"),
        (["showq", "-u", ""], "-u needs the name of a user"),
        (["checkjob", "99999"], "cannot locate job 99999"),
        ([*TORSION, "why", "99999"], "there is no job 99999"),
        ([*TORSION, "why", "job"], "illegally formed job identifier: job"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(cluster, argv, message):
    result = cluster.run(*argv, check=False)
    assert result.returncode != 0
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert "0 reservations located" in cluster.run("showres").stdout


def test_the_user_who_has_used_less_goes_first_and_sees_only_their_own(start_cluster, users):
    cluster, (heavy, light) = start_cluster(nodes=1, np=1), users
    first = cluster.submit(FOREVER, user=heavy)
    cluster.wait(first, "R")
    more = cluster.submit(FOREVER, user=heavy)
    newcomer = cluster.submit(FOREVER, user=light)
    says(cluster, newcomer, "the nodes are busy")
    cluster.qmgr("set server query_other_jobs = False")
    assert "In line:    1 of 2" in why(cluster, newcomer, user=light)
    assert cluster.run(*TORSION, "why", more, user=light, check=False).returncode != 0
    assert "operator rights" in cluster.run("setres", "ALL", user=light, check=False).stderr


def test_a_clusters_own_accounting_can_be_replayed(start_cluster):
    cluster = start_cluster()
    for resources in ("nodes=2:ppn=4", "walltime=5:00", "select=2:ncpus=2"):
        cluster.wait(cluster.submit("exit 3", "-l", resources))
    assert "Job exited with status 3" in why(cluster, "1")
    logs = cluster.dir / "server/server_priv/accounting"
    until(lambda: sum(path.read_text().count(";E;") for path in logs.iterdir()) == 3)
    figures = json.loads(cluster.run(*TORSION, "simulate", "--json", logs).stdout)
    assert (figures["jobs"], figures["nodes"], figures["slots"]) == (3, 2, 8)
