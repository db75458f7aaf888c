"""A cluster of the previous release is upgraded, daemon by daemon, and its jobs carry on."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.cluster import LocalCluster, open_folder, until
from tests.support.nodes import configure, output, start_job, supervisor_of, wait_for
from tests.support.releases import CHECKOUT, bring_up_previous, previous_release

HEAD = ("pbs_server", "pbs_sched", "torsion_web", "trqauthd")
MOMS = ("pbs_mom@node1", "pbs_mom@node2")
SH = ("-S", "/bin/sh")


@pytest.fixture
def previous():
    with previous_release() as variables:
        yield variables


@pytest.fixture
def cluster(redis_server, previous):
    """Two nodes of the previous release, whose jobs read no login profile."""
    with open_folder() as root:
        cluster = LocalCluster(root)
        try:
            bring_up_previous(cluster, previous, "--nodes", 2, "--np", 4)
            for node in ("node1", "node2"):
                configure(cluster, node, "$source_login_batch false")
            yield cluster
        finally:
            cluster.down()


def source_of_daemons(cluster, names):
    """The folders from which Python imports Torsion, given each daemon's variables and folder."""
    pids, folders = cluster.pids(), set()
    for name in names:
        daemon = psutil.Process(pids[name])
        argv = [sys.executable, "-c", "import torsion; print(torsion.__file__)"]
        found = subprocess.check_output(argv, env=daemon.environ(), cwd=daemon.cwd(), text=True)
        folders.add(Path(found).parents[1])
    return folders


def source_of_supervisor(supervisor):
    """Its command line has its whole module path, on which the first Torsion wins."""
    folders = map(Path, re.findall(r"'(/[^']*)'", " ".join(supervisor.cmdline())))
    return next(folder for folder in folders if (folder / "torsion/__init__.py").exists())


def upgrade(cluster, names):
    for name in names:
        cluster.kill(name, signal.SIGTERM)
    cluster.up()


def test_queued_and_running_jobs_outlive_an_upgrade_of_the_head_and_the_nodes(cluster, previous):
    old, new, work = Path(previous["PYTHONPATH"]), CHECKOUT / "daemons", cluster.work

    def start(script, *options):
        return start_job(cluster, script, *SH, *options)

    def wait_for_output(job_id, text):
        until(lambda: text in output(cluster, job_id))

    assert source_of_daemons(cluster, HEAD + MOMS) == {old}
    spread = "pbsdsh -u sh -c 'echo $0 $TORSION_NODE'"
    wide = start(
        f"echo began; {wait_for(work / 'head')}; {spread} first; echo joined\n"
        f"{wait_for(work / 'nodes')}; {spread} second; exit 7",
        "-lnodes=2",
    )
    signalled = start(f"trap 'echo caught' USR1; echo began; {wait_for(work / 'end')}; exit 4")
    shortened = start("echo began; sleep 600", "-lwalltime=1:00:00")
    deleted = start("trap 'echo ending; exit' TERM; echo began; sleep 600 & wait")
    unwatched = start(f"echo began; {wait_for(work / 'unwatched')}; echo ended; exit 6")
    running = (wide, signalled, shortened, deleted, unwatched)
    supervisors = {job_id: supervisor_of(cluster, job_id) for job_id in running}
    assert set(map(source_of_supervisor, supervisors.values())) == {old}

    held = cluster.submit("echo $WORD; exit 3", *SH, "-h", "-vWORD=kept")
    dependent = cluster.submit("echo after", *SH, f"-Wdepend=afternotok:{held}:{wide}")
    array = cluster.submit("exit $PBS_ARRAYID", *SH, "-h", "-t0-2")
    composed = re.search(r"\d+", cluster.run("job", "new").stdout)[0]
    cluster.run("job", "add", composed, "/name:one", f"echo one >> {work}/tasks")
    cluster.run("job", "add", composed, "/depend:one", f"echo two >> {work}/tasks")
    cluster.qmgr("set queue batch started = false")
    cluster.run("job", "submit", f"/id:{composed}")
    queued = cluster.submit("echo queued", *SH)

    def states():
        waiting = (held, dependent, array, composed, queued)
        return "".join(cluster.job(job_id)["job_state"] for job_id in running + waiting)

    assert states() == "RRRRRHHHQQ"

    upgrade(cluster, HEAD)
    assert source_of_daemons(cluster, HEAD) == {new}
    assert source_of_daemons(cluster, MOMS) == {old}
    assert states() == "RRRRRHHHQQ"
    (work / "head").touch()
    wait_for_output(wide, "joined")

    # One job ends while its node has no daemon, so the new one has to read the old one's record.
    for name in MOMS:
        cluster.kill(name, signal.SIGTERM)
    (work / "unwatched").touch()
    wait_for_output(unwatched, "ended")
    cluster.up()
    assert source_of_daemons(cluster, MOMS) == {new}
    assert cluster.wait(unwatched)["exit_status"] == "6"
    for job_id in (wide, signalled, shortened, deleted):
        assert supervisor_of(cluster, job_id) == supervisors[job_id]

    until(lambda: "began" in cluster.run("qpeek", signalled, check=False).stdout)
    cluster.run("qsig", "-s", "USR1", signalled)
    wait_for_output(signalled, "caught")
    cluster.run("qmsg", "-O", "a message", signalled)
    wait_for_output(signalled, "a message")
    cluster.run("qalter", "-lwalltime=1", shortened)
    cluster.run("qdel", deleted)
    (work / "nodes").touch()
    (work / "end").touch()
    assert cluster.wait(signalled)["exit_status"] == "4"
    assert cluster.wait(shortened)["exit_status"] == "-11"
    assert cluster.wait(deleted)["exit_status"] == "271"
    assert output(cluster, deleted) == "began\nending\n"
    assert cluster.wait(wide)["exit_status"] == "7"
    joined = [f"{word} node{number}" for word in ("first", "second") for number in (1, 2)]
    assert sorted(output(cluster, wide).splitlines()) == sorted(["began", "joined", *joined])

    for node in ("node1", "node2"):  # `torsion local up` writes their configuration anew
        configure(cluster, node, "$source_login_batch false")
    cluster.qmgr("set queue batch started = true")
    cluster.run("qrls", held, array)
    assert cluster.wait(held)["exit_status"] == "3"
    for job_id, printed in ((held, "kept\n"), (dependent, "after\n"), (queued, "queued\n")):
        cluster.wait(job_id)
        assert output(cluster, job_id) == printed
    assert cluster.wait(array)["array_indices_failed"] == "1-2"
    cluster.wait(composed)
    assert (work / "tasks").read_text() == "one\ntwo\n"

    assert source_of_supervisor(supervisor_of(cluster, start("echo began; sleep 600"))) == new
    logs = list(cluster.dir.glob("**/*_logs/*"))
    assert logs
    for log in logs:
        assert not re.search("Traceback|cannot read", log.read_text()), log
