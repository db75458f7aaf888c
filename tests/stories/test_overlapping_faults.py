"""Two or three heads fail at once, on real Redis. The simulation tries all the other orders."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster import until
from tests.support.heads import HEADS, NODE, three_heads

pytestmark = [pytest.mark.timeout(400), pytest.mark.slow]
PATIENT = {"PBS_CLIENTRETRY": "120"}


@pytest.fixture
def heads(redis_server):
    with three_heads() as started:
        yield started


def a_b_c(heads):
    """B has the primary."""
    b = heads.primary()
    a, c = (each for each in HEADS if each != b)
    return a, b, c


def listed_jobs(heads):
    return heads.run("qselect", env=PATIENT).stdout.split()


def number(job):
    return int(job.partition(".")[0])


def await_waiting_for(heads, needed, asked):
    def said():
        return heads.run("qstat", env={"PBS_CLIENTRETRY": "1"}, check=False).stderr

    until(lambda: f"the cluster waits for {needed}" in said())
    status = heads.torsion(asked, "heads", "status", check=False)
    assert (status.returncode, f"waits for {needed}" in status.stdout) == (1, True)
    assert (
        f"{needed}: may hold jobs that the other heads lack"
        in heads.torsion(asked, "doctor", check=False).stdout
    )


def test_an_outdated_head_that_sentinel_prefers_overwrites_nothing(heads):
    """A Redis forgets its offset when it restarts, so Sentinel takes A to be ahead of C."""
    a, b, c = a_b_c(heads)
    heads.send(a, signal.SIGSTOP)
    heads.redis(b, "CLIENT", "KILL", "TYPE", "replica")
    jobs = [heads.submit("true", "-h", env=PATIENT) for _ in range(3)]
    heads.stop(b)
    heads.stop(c)
    heads.send(a, signal.SIGCONT)
    heads.start(c)
    assert listed_jobs(heads) == jobs
    assert number(heads.submit("true", "-h")) == number(jobs[-1]) + 1
    heads.start(b)
    heads.await_health()


def test_an_old_primary_with_commits_of_its_own_joins_the_survivor(heads):
    a, b, c = a_b_c(heads)
    heads.lead_from(b)
    for head in (a, c):
        heads.stop(head)
    heads.run("qsub", "-h", input="true", env={"PBS_CLIENTRETRY": "1"}, check=False)
    heads.stop(b)
    for head in (a, c):
        heads.start(head)
    job = heads.submit("true", "-h", "-N", "acknowledged", env=PATIENT)
    heads.stop(a)
    heads.start(b)
    assert listed_jobs(heads) == [job]
    assert heads.job(job)["Job_Name"] == "acknowledged"


def lose_one_of_two_copies(heads, script, meanwhile=lambda: None):
    """Leaves A outdated and C empty, while B alone has the job and is down."""
    a, b, c = a_b_c(heads)
    heads.stop(a)
    job = heads.submit(script, "-r", "n", env=PATIENT)
    heads.wait(job, "R")
    meanwhile()
    for head in (b, c):
        heads.stop(head)
    heads.wipe(c)
    for head in (a, c):
        heads.start(head)
    await_waiting_for(heads, b, a)
    return a, b, job


def test_the_cluster_waits_for_the_only_disk_that_has_a_job(heads):
    _, b, job = lose_one_of_two_copies(heads, f"until [ -e {heads.work}/go ]; do sleep 0.1; done")
    heads.start(b)
    assert listed_jobs(heads) == [job]
    (heads.work / "go").touch()
    assert heads.wait(job)["exit_status"] == "0"


def test_only_the_operator_goes_on_without_that_disk(heads):
    work = heads.work
    script = f"echo >> {work}/starts; until [ -e {work}/go ]; do sleep 0.1; done; exit 3"
    members = []
    (work / "starts").touch()

    def start_an_array():
        array = heads.submit(script, "-t", "1-5%2")
        members.extend(array.replace("[]", f"[{n}]") for n in range(1, 6))
        until(lambda: (work / "starts").read_text() == "\n" * 3)

    a, b, job = lose_one_of_two_copies(heads, script, start_an_array)
    heads.stop(NODE, "mom")
    heads.start(NODE, "mom")
    told = heads.torsion(a, "heads", "force", check=False)
    assert (told.returncode, f"that only {b} has" in told.stdout) == (1, True)
    await_waiting_for(heads, b, a)

    heads.torsion(a, "heads", "force", "--yes")
    later = heads.submit("true", "-h", env=PATIENT)
    assert number(later) > 1_000_000
    until(lambda: job in heads.run("qselect", "-s", "R").stdout.split())
    heads.wait(members[1], "R")
    assert "may or may not have run" in heads.job(members[2])["comment"]
    heads.start(b)
    heads.await_health()
    assert list(heads.data(b).glob("set-aside-*/*.manifest"))
    (work / "go").touch()
    assert [heads.wait(each)["exit_status"] for each in (job, *members[:2])] == ["3"] * 3
    assert (work / "starts").read_text() == "\n" * 3
    assert later in listed_jobs(heads)


def test_a_node_notices_two_heads_that_have_gone_back_and_the_third_is_awaited(heads):
    a, b, c = a_b_c(heads)
    for head in (a, c):
        heads.stop(head)
    shutil.copytree(heads.dir / c, heads.dir / "snapshot")
    heads.start(c)
    job = heads.submit("true", env=PATIENT)
    heads.wait(job)
    for head in (b, c):
        heads.stop(head)
    shutil.rmtree(heads.dir / c)
    (heads.dir / "snapshot").rename(heads.dir / c)
    heads.stop(NODE, "mom")
    heads.start(NODE, "mom")
    for head in (a, c):
        heads.start(head)
    await_waiting_for(heads, b, a)
    heads.start(b)
    assert listed_jobs(heads) == [job]
    assert number(heads.submit("true")) == number(job) + 1


def test_two_new_heads_begin_from_the_one_disk_that_is_left(heads):
    job = heads.submit("true", "-h")
    a, b, c = a_b_c(heads)
    until(lambda: heads.redis(c, "HLEN", "table:jobs").strip() == "1")
    for head in HEADS:
        heads.stop(head)
    for head in (a, b):
        heads.wipe(head)
        heads.start(head)
    await_waiting_for(heads, c, a)
    heads.start(c)
    assert listed_jobs(heads) == [job]
    heads.await_health()


def test_a_head_that_thaws_beside_two_new_disks_asks_the_nodes_before_it_serves(heads):
    a = heads.primary()
    heads.lead_from(a)
    heads.send(a, signal.SIGSTOP)
    lost = heads.submit("true", env=PATIENT)
    heads.wait(lost)
    for head in (others := [each for each in HEADS if each != a]):
        heads.stop(head)
        heads.wipe(head)
    for head in others:
        heads.start(head)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(heads.submit, "true", env=PATIENT)
        heads.send(a, signal.SIGCONT)
        assert number(waiting.result()) > 1_000_000
