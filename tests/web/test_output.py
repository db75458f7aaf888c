"""A run's files are read on a node, and nobody gets a byte that a shell would refuse them."""

import io
import os
import pwd

import pytest

from tests.support.cluster import until
from tests.support.web import Web
from tests.web.locators import qsub
from torsion.client import ApiError, NewJob, NewTask, Sweep


def ended(cluster, client, script, *options, **how):
    job = qsub(cluster, script, *options, **how)
    client.wait(job, 60)
    return job


def test_a_large_file_is_read_from_its_end_searched_and_downloaded(cluster, client):
    job = ended(cluster, client, "seq 300000; echo oops >&2", "-o", "out.$PBS_JOBID")
    whole = (cluster.work / f"out.{job}.localhost").read_bytes()
    end = client.output(job)
    assert (end.source, end.size, end.next_offset) == ("file", len(whole), None)
    assert end.text.encode() == whole[end.offset :] == whole[-65536:]
    assert client.output(job, offset=0).next_offset == 65536
    assert client.output(job, stream="stderr").text == "oops\n"
    found = [(each.line, each.text) for each in client.search_output("99999", job)]
    assert found == [(n, str(n)) for n in (99999, 199999, 299999)]
    client.download_output(copy := io.BytesIO(), job)
    assert copy.getvalue() == whole


def test_a_file_is_read_only_with_the_readers_own_rights(cluster, client, users):
    owner, other = (Web(cluster, user).client for user in users)
    job = ended(cluster, owner, "echo private", "-W", "umask=077", user=users[0])
    path = cluster.work / f"STDIN.o{job}"
    assert owner.output(job).text == client.output(job).text == "private\n"
    assert other.output(job).note == f"only {users[0]} and the operators can read it"
    with pytest.raises(ApiError, match="belongs to"):
        other.download_output(io.BytesIO(), job)

    cluster.qmgr(f"set server operators += {users[1]}@localhost")
    assert "Permission denied" in other.output(job).note
    with pytest.raises(ApiError, match="Permission denied"):
        other.download_output(io.BytesIO(), job)
    path.chmod(0o644)
    assert other.output(job).text == "private\n"
    cluster.qmgr("unset server operators")

    # The file is the owner's, but lies in a directory that only root may enter.
    (closed := cluster.work / "closed").mkdir(0o700)
    path.rename(closed / "moved")
    path.symlink_to(closed / "moved")
    for reader in (owner, client):
        refused = reader.output(job)
        assert (refused.text, "Permission denied" in refused.note) == ("", True)


@pytest.mark.slow
def test_what_has_taken_the_files_name_is_not_shown(cluster, users):
    owner = Web(cluster, users[0]).client
    job = ended(cluster, owner, "echo mine", user=users[0])
    path = cluster.work / f"STDIN.o{job}"
    for replace, cause in (
        (lambda: None, "No such file"),
        (lambda: os.mkfifo(path), "not a regular file"),
        (lambda: path.write_text("planted"), "belongs to uid 0"),
    ):
        path.unlink(missing_ok=True)
        replace()
        found = owner.output(job)
        assert (found.source, found.text, cause in found.note) == ("none", "", True)
    os.chown(path, pwd.getpwnam(users[0]).pw_uid, -1)
    os.utime(path, (0, 2**32))
    assert "changed after this run ended" in owner.output(job).note


@pytest.mark.slow
def test_a_manager_reads_a_running_job_with_their_own_rights_too(cluster, users):
    owner, manager = (Web(cluster, user).client for user in users)
    cluster.qmgr(f"set server managers += {users[1]}@localhost")
    job = qsub(cluster, "echo private; sleep 600", "-W", "umask=077", user=users[0])
    until(lambda: owner.output(job).text)
    assert "Permission denied" in manager.output(job).note
    assert [each.line for each in owner.search_output("PRIVATE", job)] == [1]
    owner.cancel(job)
    cluster.qmgr("unset server managers")


@pytest.mark.slow
def test_the_files_are_found_wherever_the_run_put_them(cluster, client):
    (cluster.work / "logs").mkdir()
    for options, sub in (
        (("-j", "oe"), 0),
        (("-o", "logs/"), 0),
        (("-v", "WHERE=here", "-o", "logs/x.$WHERE.$PBS_JOBNAME"), 0),
        (("-t", "3,9"), 2),
        (("-J", "1-2", "-o", "logs/^array_index^.txt"), 2),
    ):
        job = ended(cluster, client, "echo found", *options)
        found = client.output(job, 1, sub)
        assert (found.text, found.joined) == ("found\n", "-j" in options), options
    job = int(
        cluster.run("sbatch", "--parsable", "-o", "logs/%x-%j", "--wrap", "echo found").stdout
    )
    client.wait(job, 60)
    assert client.output(job).text == "found\n"
    task = NewTask("echo out *; echo err >&2", sweep=Sweep(4, 5), stdout="logs/task-*")
    job = client.create_job(NewJob(tasks=[task], workdir=str(cluster.work), submit=True)).job_id
    client.wait(job, 60)
    streams = [client.output(job, 1, 2, stream=name) for name in ("stdout", "stderr")]
    assert [(each.source, each.text) for each in streams] == [
        ("file", "out 5\n"),
        ("kept", "err\n"),
    ]


@pytest.mark.slow
def test_a_job_in_the_history_is_read_although_its_node_is_down(start_cluster):
    cluster = start_cluster()
    cluster.qmgr("set server keep_completed = 0")
    client = Web(cluster).client
    job = ended(cluster, client, "echo old", "-l", "nodes=node2")
    until(lambda: not cluster.run("qstat").stdout)
    cluster.kill(next(name for name in cluster.pids() if "node2" in name), 15)
    until(lambda: client.nodes()[1].state == "down")
    assert client.output(job).text == "old\n"
