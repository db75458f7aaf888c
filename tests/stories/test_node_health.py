"""Faulty nodes leave service and return by themselves, and no user's job can make one leave."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.cluster import until
from tests.support.nodes import (
    configure,
    home,
    is_out,
    output,
    recheck,
    run_job,
    start_job,
    wait_for,
    write_script,
)


@pytest.fixture
def mount():
    """Mounts a small file system in memory, until the test ends."""
    with ExitStack() as stack:

        def mounted(path, size="48m"):
            options = ["-t", "tmpfs", "-o", f"size={size},mode=755", "torsion-test"]
            if subprocess.run(["mount", *options, path], capture_output=True).returncode:
                pytest.skip("mounting needs root")
            stack.callback(subprocess.run, ["umount", "--lazy", "--quiet", path])

        yield mounted


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()


def goes_out(cluster, node):
    recheck(cluster, node)
    return until(lambda: is_out(cluster, node))


def returns(cluster, node):
    recheck(cluster, node)
    until(lambda: not is_out(cluster, node))


def fill(path):
    subprocess.run(["dd", "if=/dev/zero", f"of={path}", "bs=1M"], capture_output=True)


def test_with_one_spool_full_and_one_mount_gone_every_job_still_finishes(start_cluster, mount):
    cluster = start_cluster(nodes=3)
    records, shared = home(cluster, "node1") / "mom_priv/runs", cluster.work / "shared"
    shared.mkdir()
    mount(records)
    mount(shared)
    configure(cluster, "node2", f"$shared_dir {shared}")
    configure(cluster, "node1")
    assert run_job(cluster, "echo well", "-l", "nodes=node1+node2")["out"] == "well\n"

    fill(records / "filler")
    subprocess.run(["umount", shared], check=True)
    array = cluster.submit("echo $PBS_ARRAYID", "-t", "1-200", "-r", "n", "-S", "/bin/sh")
    assert cluster.wait(array)["exit_status"] == "0"
    prefix = f"STDIN.o{array.partition('[')[0]}"
    assert all((cluster.work / f"{prefix}-{n}").read_text() == f"{n}\n" for n in range(1, 201))
    assert f"{records} is full" in until(lambda: is_out(cluster, "node1"))
    assert f"{shared} is not mounted" in until(lambda: is_out(cluster, "node2"))

    (records / "filler").unlink()
    mount(shared)
    until(lambda: not cluster.run("pbsnodes", "-l").stdout)
    assert run_job(cluster, "echo again", "-l", "nodes=node1+node2")["out"] == "again\n"


def test_a_job_that_ends_on_a_full_disk_keeps_its_status_through_a_restart(cluster, mount):
    records = home(cluster) / "mom_priv/runs"
    mount(records)
    configure(cluster, "node1")
    script = f"echo $$; {wait_for(cluster.work / 'go')}; exit 6"
    job_id = start_job(cluster, script, "-l", "nodes=node1", "-r", "n")
    fill(records / "filler")
    cluster.kill("pbs_mom@node1")
    (cluster.work / "go").touch()
    until(lambda: not os.path.exists(f"/proc/{int(output(cluster, job_id))}"))
    cluster.local("up", check=False)
    assert cluster.wait(job_id)["exit_status"] == "6"


def test_a_job_that_fills_the_spool_is_ended_and_the_node_stays(cluster, mount):
    scratch = cluster.work / "scratch"
    scratch.mkdir()
    mount(scratch, "96m")
    configure(cluster, "node1", f"$tmpdir {scratch}")
    (scratch / "gathered over the years").write_bytes(bytes(60 << 20))
    configure(cluster, "node1")
    bystander = start_job(cluster, f"echo; {wait_for(cluster.work / 'go')}", "-l", "nodes=node1")
    job = run_job(cluster, "cat /dev/zero >$TMPDIR/all; sleep 600", "-l", "nodes=node1")
    assert f"it filled {scratch} with" in job["comment"]
    (cluster.work / "go").touch()
    assert cluster.wait(bystander)["exit_status"] == "0"
    log = "".join(path.read_text() for path in (home(cluster) / "mom_logs").iterdir())
    assert "out of service" not in log


def test_a_disk_that_was_all_but_full_is_not_blamed_on_a_job(cluster, mount):
    scratch = cluster.work / "scratch"
    scratch.mkdir()
    mount(scratch, "64m")
    (scratch / "gathered over the years").write_bytes(bytes(60 << 20))
    configure(cluster, "node1", f"$tmpdir {scratch}", "$min_free_space 2mb")
    script = f"head -c 3M /dev/zero >$TMPDIR/modest; echo; {wait_for(cluster.work / 'go')}"
    job_id = start_job(cluster, script, "-l", "nodes=node1")
    assert f"{scratch} is full" in goes_out(cluster, "node1")
    (cluster.work / "go").touch()
    assert cluster.wait(job_id)["exit_status"] == "0"


def test_the_sites_check_script_takes_a_node_out_until_it_passes(cluster):
    flag = cluster.work / "fan"
    script = write_script(cluster.work / "check", f"[ -e {flag} ] && echo ERROR fan 2 stopped")
    configure(cluster, "node1", f"$node_check_script {script}")
    flag.touch()
    assert "ERROR fan 2 stopped" in goes_out(cluster, "node1")
    cluster.run("pbsnodes", "-o", "node1")
    flag.unlink()
    until(lambda: "all checks pass" in cluster.run("momctl", "-C", "-d", "-h", "node1").stdout)
    assert "offline" in is_out(cluster, "node1")
    cluster.run("pbsnodes", "-c", "node1")
    returns(cluster, "node1")


def test_a_missing_account_or_a_broken_configuration_is_the_nodes_fault(cluster):
    configure(cluster, "node1", "$check_account no-such-person")
    assert "does not know the account no-such-person" in goes_out(cluster, "node1")
    (home(cluster, "node2") / "mom_priv/config").write_text("$prologalarm soon\n")
    assert "config:1: $prologalarm soon" in goes_out(cluster, "node2")
    configure(cluster, "node1", without=("$check_account",))
    returns(cluster, "node1")


def test_prologues_and_epilogues_run_in_all_their_forms(cluster, users):
    log = cluster.work / "log"
    log.touch()
    log.chmod(0o666)
    for kind in ("prologue", "epilogue"):
        for form in ("", ".user", ".special"):
            say = f'echo {kind}{form} $(id -un) "[$MINE]" $# $1 $2 $4 ${{10}}'
            write_script(home(cluster) / f"mom_priv/{kind}{form}", say)
        for form in (".parallel", ".user.parallel"):
            say = f"echo {kind}{form} $(id -un) >>{log}"
            write_script(home(cluster, "node2") / f"mom_priv/{kind}{form}", say)
    own = write_script(cluster.work / "own", "echo own $(id -un)")
    subprocess.run(["chown", users[0], own], check=True)
    resources = f"nodes=node1+node2,prologue={own},epilogue=own"
    options = ("-l", resources, "-T", "special", "-v", "MINE=x")
    job = run_job(cluster, "echo job; exit 3", *options, user=(user := users[0]))
    who = f"{job['id']} {user} STDIN"
    assert job["out"].splitlines() == [
        f"prologue root [] 8 {who}",
        f"prologue.special root [] 8 {who}",
        f"prologue.user {user} [x] 8 {who}",
        f"own {user}",
        "job",
        f"own {user}",
        f"epilogue.user {user} [x] 11 {who} 3",
        f"epilogue.special root [] 11 {who} 3",
        f"epilogue root [] 11 {who} 3",
    ]
    assert log.read_text().splitlines() == [
        "prologue.parallel root",
        f"prologue.user.parallel {user}",
        f"epilogue.user.parallel {user}",
        "epilogue.parallel root",
    ]


def test_a_job_that_names_a_prologue_which_no_node_has_is_held_until_one_does(cluster):
    job_id = cluster.submit("echo ran", "-T", "rare")
    assert "neither prologue.rare nor epilogue.rare" in cluster.wait(job_id, "H")["comment"]
    write_script(home(cluster, "node2") / "mom_priv/epilogue.rare", "echo after")
    cluster.run("qrls", job_id)
    cluster.wait(job_id)
    assert output(cluster, job_id) == "ran\nafter\n"


def test_a_prologue_that_one_job_trips_holds_or_aborts_that_job_alone(cluster):
    verdicts = "case $4 in trip) echo no licence; exit 2;; abort) echo not you; exit 1;; esac"
    for node in ("node1", "node2"):
        write_script(home(cluster, node) / "mom_priv/prologue", verdicts)
    held = cluster.wait(cluster.submit("true", "-N", "trip"), "H")
    assert "exit status 2: no licence" in held["comment"]
    aborted = cluster.submit("echo ran", "-N", "abort")
    assert cluster.wait(aborted)["exit_status"] == "-2"
    assert output(cluster, aborted, name="abort") == "not you\n"
    assert cluster.run("pbsnodes", "-l").stdout == ""


def test_a_prologue_that_fails_for_everyone_takes_its_node_out(cluster):
    prologue = write_script(home(cluster) / "mom_priv/prologue", "exit 3")
    job_id = cluster.submit("echo ran", "-r", "n", "-l", "nodes=node1")
    assert "prologue fails for any job: exit status 3" in until(lambda: is_out(cluster, "node1"))
    cluster.wait(job_id, "Q")
    write_script(prologue, "exit 0")
    returns(cluster, "node1")
    cluster.wait(job_id)
    assert output(cluster, job_id) == "ran\n"
