"""Root on a node reads, writes, removes and runs nothing because a user named it."""

import os
import socket
import tempfile
from pathlib import Path

import msgspec
import pytest

from tests.support.callers import ask
from tests.support.nodes import home, output, run_job, start_job, wait_for, write_script
from tests.support.server import composed
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.attach import Attach


@pytest.fixture
def roots_file(cluster, users):
    """Root's file, in a directory that users can enter. It must be as it was afterwards."""
    directory = Path(tempfile.mkdtemp(dir=cluster.work))
    directory.chmod(0o755)
    (file := directory / "file").write_text("root's\n")
    file.chmod(0o660)  # also for root's group, which a job must have left
    yield file
    status = file.stat()
    assert (file.read_text(), status.st_uid, status.st_mode & 0o777) == ("root's\n", 0, 0o660)
    assert list(directory.iterdir()) == [file]


@pytest.fixture
def scratch(cluster, users):
    return Path(cluster.run("mktemp", "-d", "-p", cluster.work, user=users[0]).stdout.strip())


def test_output_does_not_follow_a_link_with_roots_rights(cluster, users, roots_file, scratch):
    cluster.run("ln", "-s", roots_file, scratch / "out", user=users[0])
    cluster.run("ln", "-s", roots_file.parent, scratch / "directory", user=users[0])
    jobs = [
        cluster.submit("echo mine", "-o", path, user=users[0])
        for path in (scratch / "out", scratch / "directory/new")
    ]
    for each in jobs:
        assert "Permission denied" in cluster.wait(each, "H")["comment"]


def test_qpeek_and_qmsg_open_the_output_as_its_owner(cluster, users, roots_file, scratch):

    out = scratch / "out"
    job_id = start_job(cluster, f"echo up; {wait_for(scratch / 'go')}", "-e", out, user=users[0])
    os.chown(out, 0, 0)
    out.write_text("root's\n")
    assert "Permission denied" in cluster.run("qpeek", "-e", job_id, check=False).stderr
    cluster.run("qmsg", "added", job_id, user=users[0])
    cluster.run("ln", "-sf", roots_file, scratch / "swap", user=users[0])
    kept = out.rename(scratch / "kept")
    (scratch / "swap").rename(out)
    assert cluster.run("qpeek", "-e", job_id, user=users[0], check=False).stdout == ""
    cluster.run("qdel", job_id, user=users[0])
    cluster.wait(job_id)
    assert kept.read_text() == "root's\n"


def test_staging_has_only_the_owners_rights(cluster, users, roots_file, scratch):
    cluster.run("touch", scratch / "mine", user=users[0])
    entries = (
        f"stagein={scratch}/copy@localhost:{roots_file}",
        f"stagein={roots_file}@localhost:{scratch}/mine",
        f"stageout={roots_file}@localhost:{scratch}/copy",
        f"stageout={scratch}/mine@localhost:{roots_file}",
    )
    jobs = [cluster.submit("true", "-W", entry, user=users[0]) for entry in entries]
    for each, state in zip(jobs, "HHCC", strict=True):
        assert "Permission denied" in cluster.wait(each, state)["comment"]
    assert not (scratch / "copy").exists()


def test_a_tasks_input_is_opened_as_its_owner(cluster, users, roots_file):
    number = ask(cluster, composed(TaskDefinition("cat", stdin=str(roots_file))), users[0]).job
    cluster.wait(number)
    shown = cluster.run("task", "view", f"{number}.1").stdout
    assert "Permission denied" in shown
    assert "root's" not in shown


def test_clearing_up_follows_no_link_that_the_job_left(cluster, users, roots_file):
    script = f"rmdir $TMPDIR && ln -s {roots_file.parent} $TMPDIR && echo $TMPDIR"
    link = run_job(cluster, script, user=users[0])["out"].strip()
    assert link.startswith("/var/tmp/pbs.")
    Path(link).unlink(missing_ok=True)


def test_a_job_inherits_no_descriptor_or_right_and_can_plant_no_file(cluster, users):
    script = (
        "#!/bin/sh\ngrep -E '^(Uid|Gid|Groups|CapPrm)' /proc/self/status; ls /proc/self/fd\n"
        f"find {cluster.dir} -type d -writable 2>/dev/null"
    )
    uid, gid = (cluster.run("id", flag, users[0]).stdout.strip() for flag in ("-u", "-g"))
    assert run_job(cluster, script, user=users[0])["out"].split() == [
        *("Uid:", *[uid] * 4, "Gid:", *[gid] * 4, "Groups:", gid, "CapPrm:", "0" * 16),
        *"0123",  # the last is the directory that ls reads
    ]


def test_a_users_prologue_must_be_the_users_own(cluster, users, scratch):
    roots = write_script(scratch / "roots", f"touch {scratch}/ran")
    job_id = cluster.submit("true", "-l", f"prologue={roots}", user=users[0])
    assert "belongs to uid 0" in cluster.wait(job_id, "H")["comment"]
    assert not (scratch / "ran").exists()


def test_roots_prologue_gets_a_users_words_only_as_arguments(cluster, users, scratch):
    seen, name = cluster.work / "seen", "$(touch${IFS}WORDS);`id`"
    hook = write_script(
        home(cluster) / "mom_priv/prologue.probe",
        f'printf "%s\\n" "$4" >>{seen}.names; env >>{seen}',
    )
    directory = scratch / "WORDS"
    cluster.run("mkdir", directory, user=users[0])
    variables = "BASH_ENV=WORDS,LD_LIBRARY_PATH=WORDS,PATH=/usr/bin:/bin:WORDS,TMPDIR=WORDS"
    options = "-T", "probe", "-l", "nodes=node1", "-N", name, "-d", directory, "-v", variables
    script = cluster.submit("true", *options, user=users[0])
    task = TaskDefinition("true", "WORDS", environment={"A": "WORDS"}, stdout=f"{directory}/out")
    spec = {"name": name, "prologue_name": "probe", "resources": {"nodes": "node1"}}
    for each in (script, ask(cluster, composed(task, **spec), users[0]).job):
        assert cluster.wait(each)["exit_status"] == "0"
    hook.unlink()
    assert sorted(seen.with_suffix(".names").read_text().splitlines()) == [name, f"{name}-1"]
    assert [line for line in seen.read_text().splitlines() if "WORDS" in line] == []


def test_a_packet_that_cannot_be_read_does_not_end_roots_supervisor(cluster, users, scratch):
    job_id = start_job(
        cluster,
        f"echo $TORSION_RUN; {wait_for(scratch / 'go')}",
        "-l",
        "nodes=node1",
        user=users[0],
    )
    path = home(cluster) / f"mom_priv/runs/{output(cluster, job_id).strip()}.sock"
    join = msgspec.msgpack.encode(Attach())
    too_deep = bytes((join[0] + 1,)) + join[1:] + b"\xa1x" + b"\x91" * 100_000 + b"\x01"
    for packet in (too_deep, b"\xc1"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as peer:
            peer.connect(str(path))
            peer.send(packet)
            assert peer.recv(100) == b""
    (scratch / "go").touch()
    done = cluster.wait(job_id)
    assert (done["exit_status"], done["start_count"]) == ("0", "1")
