"""Short members run in series on a real node, and each still seems to have had it to itself."""

import os

import psutil
import pytest

from tests.support.cluster import has_ended, until
from tests.support.full_listing import members_in
from tests.support.nodes import (
    cluster_without_profiles,
    containment,
    fork_server_of,
    home,
    wait_for,
    write_script,
)

SH = ("-S", "/bin/sh")
# Members of a series share the node file of its first, and so can tell that they follow another.
FOLLOWS = '[ "${PBS_NODEFILE##*-}" != "$PBS_ARRAYID.localhost" ]'


@pytest.fixture(scope="module")
def cluster(redis_server):
    with cluster_without_profiles(nodes=1, np=1) as started:
        yield started


@pytest.fixture
def work(cluster, request):
    (directory := cluster.work / request.node.name[-40:]).mkdir()
    yield directory
    runs = home(cluster) / "mom_priv/runs"
    until(lambda: set(os.listdir(runs)) <= {"id", "epoch"})
    assert not os.listdir(home(cluster) / "mom_priv/jobs")


def submit(cluster, work, script, count=20, *options):
    return cluster.submit(script, *SH, "-t", f"1-{count}", "-d", work, *options, cwd=work)


def members(cluster, job_id):
    listing = cluster.run("qstat", "-f", "-1", "-t", job_id).stdout
    return members_in(listing)


def stopped_in_a_series(cluster, work, count=30):
    """Returns the array, and the first follower, which waits for the file `go`."""
    script = f"""echo $PBS_ARRAYID >> starts
        if {FOLLOWS} && mkdir once 2>/dev/null; then
            echo $PBS_ARRAYID $$ $TMPDIR > note; mv note waits; {wait_for("go")}
        fi
        exit $((PBS_ARRAYID % 2))"""
    job_id = submit(cluster, work, script, count)
    until((work / "waits").exists)
    member, pid, tmpdir = (work / "waits").read_text().split()
    return job_id, int(member), psutil.Process(int(pid)), tmpdir


def starts(work):
    return sorted(map(int, (work / "starts").read_text().split()))


def test_each_member_has_its_own_status_output_and_steps(cluster, work):
    script = f"""{FOLLOWS} && touch followed
        echo $PBS_JOBID $PBS_JOBNAME
        [ $PBS_ARRAYID -lt 19 ] || pbsdsh -o printenv PBS_ARRAYID >&2
        exit $((PBS_ARRAYID % 3))"""
    job_id = submit(cluster, work, script)
    cluster.wait(job_id)
    number = job_id.partition("[")[0]
    assert (work / "followed").exists()
    for n, member in members(cluster, job_id).items():
        assert (member["exit_status"], member["start_count"]) == (str(n % 3), "1")
        out, err = ((work / f"STDIN.{each}{number}-{n}").read_text() for each in "oe")
        assert (out, err) == (f"{number}[{n}].localhost STDIN-{n}\n", f"{n}\n" * (n >= 19))


def test_what_a_member_changes_about_its_worker_does_not_reach_the_next(cluster, work):
    script = """echo $(nice) $(ionice) $(ulimit -n) $(nproc) $(chrt -p $$ | cut -d: -f2) >> seen
        grep -q pbs_worker /proc/$PPID/comm || exit 0
        echo $PPID >> workers
        case $((PBS_ARRAYID % 5)) in
            0) renice -n 19 -p $PPID;;
            1) ionice -c 3 -p $PPID;;
            2) prlimit --nofile=77 --pid $PPID;;
            3) taskset -p 1 $PPID;;
            4) chrt --idle -p 0 $PPID;;
        esac || true"""
    cluster.wait(job_id := submit(cluster, work, script))
    ends = {
        (each["exit_status"], each["start_count"]) for each in members(cluster, job_id).values()
    }
    assert ends == {("0", "1")}
    assert len(set((work / "seen").read_text().splitlines())) == 1
    assert len(set((work / "workers").read_text().split())) > 5


def test_nothing_that_a_member_leaves_reaches_the_next(cluster, work):
    script = f"""{FOLLOWS} && touch followed
        [ -z "$(ls -A $TMPDIR)" ] && [ $(wc -l < $PBS_NODEFILE) = 1 ] || exit 9
        [ $(stat -c %a $TMPDIR) = 700 ] || exit 7
        [ ! -s pid ] || ! grep -qs sleep /proc/$(cat pid)/cmdline || exit 8
        echo $TMPDIR >> tmpdirs
        case $((PBS_ARRAYID % 8)) in
            0) chmod 777 $TMPDIR;;
            2) touch $TMPDIR/left;;
            4) setsid sleep 600 & echo $! > pid;;
            6) echo more >> $PBS_NODEFILE;;
        esac"""
    cluster.wait(job_id := submit(cluster, work, script))
    assert [each["exit_status"] for each in members(cluster, job_id).values()] == ["0"] * 20
    tmpdirs = (work / "tmpdirs").read_text().split()
    assert (work / "followed").exists()
    assert len(set(tmpdirs)) == 20
    assert not any(map(os.path.exists, tmpdirs))


def test_a_member_is_limited_and_measured_by_its_own_memory_alone(cluster, work):
    if containment(cluster) not in ("cgroup v1", "cgroup v2"):
        pytest.skip("only a memory cgroup can keep a charge")
    shared = f"/dev/shm/torsion-test-{os.getpid()}"
    script = f"""case $PBS_ARRAYID in
        5|6|7) head -c 15M /dev/zero > {shared}.$PBS_ARRAYID;;
        10) head -c 20M /dev/zero | tail >/dev/null;;
        15) head -c 90M /dev/zero | tail >/dev/null;;
        esac"""
    try:
        job_id = submit(cluster, work, script, 20, "-l", "mem=40mb")
        cluster.wait(job_id)
    finally:
        cluster.run("sh", "-c", f"rm -f {shared}.*")
    found = members(cluster, job_id)
    assert {n: each["exit_status"] for n, each in found.items() if n == 15} == {15: "-10"}
    assert all(each["exit_status"] == "0" for n, each in found.items() if n != 15)
    used = {n: int(each["resources_used.mem"][:-2]) >> 10 for n, each in found.items()}
    assert {n for n in used if used[n] >= 10} == {5, 6, 7, 10, 15}


def test_a_slow_member_gives_back_those_behind_it_and_qdel_ends_it_alone(cluster, work):
    job_id, member, process, _ = stopped_in_a_series(cluster, work)
    own, behind = (job_id.replace("[]", f"[{n}]") for n in (member, member + 1))
    cluster.wait(own, "R")
    until(lambda: "lined up" not in cluster.job(behind)["comment"])
    cluster.run("qdel", own)
    cluster.wait(job_id)
    assert has_ended(process.pid)
    assert cluster.job(own)["exit_status"] == "271"
    assert starts(work) == list(range(1, 31))


def test_a_killed_supervisor_costs_only_the_member_that_it_was_running(cluster, work):
    job_id, member, process, tmpdir = stopped_in_a_series(cluster, work)
    next(each for each in process.parents() if each.name() == "pbs_supervisor").kill()
    cluster.wait(job_id)
    assert has_ended(process.pid)
    assert not os.path.exists(tmpdir)
    assert starts(work) == sorted([*range(1, 31), member])
    counts = {n: each["start_count"] for n, each in members(cluster, job_id).items()}
    assert [n for n in counts if counts[n] != "1"] == [member]


def test_prologues_and_epilogues_run_for_each_member(cluster, work):
    private = home(cluster) / "mom_priv"
    hooks = [
        write_script(private / f"{x}logue", f"echo {x} $1 >> {work}/log") for x in ("pro", "epi")
    ]
    try:
        job_id = submit(
            cluster, work, f"{FOLLOWS} && touch followed; echo job $PBS_JOBID >> log", 8
        )
        cluster.wait(job_id)
    finally:
        for hook in hooks:
            hook.unlink()
    ids = [job_id.replace("[]", f"[{n}]") for n in range(1, 9)]
    expected = [f"{step} {each}" for each in ids for step in ("pro", "job", "epi")]
    assert (work / "followed").exists()
    assert (work / "log").read_text().splitlines() == expected


def test_every_status_outlives_pbs_mom_and_the_server(cluster, work):
    job_id, _, process, _ = stopped_in_a_series(cluster, work)
    fork_server = fork_server_of(cluster)
    cluster.kill("pbs_mom@node1")
    cluster.kill("pbs_server")
    (work / "go").touch()
    until(lambda: has_ended(process.pid) and has_ended(fork_server.pid))
    cluster.up()
    cluster.wait(job_id)
    assert starts(work) == list(range(1, 31))
    found = members(cluster, job_id)
    assert [found[n]["exit_status"] for n in sorted(found)] == [str(n % 2) for n in range(1, 31)]
