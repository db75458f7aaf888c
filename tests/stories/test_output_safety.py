"""A job's output reaches its owner, and nobody else, whatever is in or missing from its path."""

import os
import pwd
import stat
import subprocess
from itertools import count

import pytest

from tests.support.planting import PLANTS, plant, run_as

NUMBERS = count()


@pytest.fixture
def shared(cluster):
    """A sticky directory that everybody can write to."""
    path = cluster.work / f"shared{next(NUMBERS)}"
    path.mkdir()
    path.chmod(0o1777)
    return path


@pytest.mark.parametrize("make", ["mkdir", "mkdir -p", "true"])
def test_output_reaches_a_directory_that_does_not_exist_when_the_job_starts(cluster, shared, make):
    script = f"set -e; {make} $PBS_O_WORKDIR/logs; echo hi; echo oh >&2"
    jobs = {"-j oe -o logs/out": "hi\noh\n", "-o logs/out -e logs/err": "hi\n"}
    for index, (options, expected) in enumerate(jobs.items()):
        (work := shared / str(index)).mkdir()
        job = cluster.wait(cluster.submit(script, *options.split(), cwd=work))
        assert (job["exit_status"], job["start_count"]) == ("0", "1")
        assert (work / "logs/out").read_text() == expected
    assert (work / "logs/err").read_text() == "oh\n"


def test_an_array_of_short_jobs_reaches_a_missing_directory(cluster, shared):
    options = ("-t", "1-20", "-j", "oe", "-o", "logs/out", "-l", "nodes=node1")
    assert (
        cluster.wait(cluster.submit("echo $PBS_ARRAYID", *options, cwd=shared))["exit_status"]
        == "0"
    )
    assert all((shared / f"logs/out-{n}").read_text() == f"{n}\n" for n in range(1, 21))


def test_a_script_that_clears_out_old_logs_keeps_its_own(cluster, shared):
    (shared / "logs").mkdir()
    script = "echo before; cd $PBS_O_WORKDIR; rm -r logs; mkdir logs; echo after"
    for _ in range(3):  # the later ones are started without a fork
        cluster.wait(cluster.submit(script, "-joe", "-o", "logs/out", "-lnodes=node1", cwd=shared))
        assert (shared / "logs/out").read_text() == "before\nafter\n"


def test_a_directory_that_was_removed_under_a_job_is_not_made_again(cluster, shared):
    (shared / "logs").mkdir()
    cluster.wait(cluster.submit("rm -r $PBS_O_WORKDIR/logs", "-joe", "-o", "logs/out", cwd=shared))
    assert not (shared / "logs").exists()


@pytest.mark.parametrize("kind", PLANTS)
def test_what_another_user_put_under_the_name_is_left_alone(cluster, users, shared, kind):
    owner, other = users[:2]
    path, thesis = plant(kind, shared, owner, other)
    job = cluster.wait(cluster.submit("echo secret", "-joe", "-o", path, user=owner))
    assert job["exit_status"] == "0"
    assert thesis.read_text() == "thesis\n"
    (kept,) = (
        each for each in shared.rglob("*") if each.is_file() and each.read_text() == "secret\n"
    )
    assert (kept.owner(), stat.S_IMODE(kept.stat().st_mode)) == (owner, 0o600)
    assert kept == path or kept.name in job["comment"]


def test_a_colleagues_file_in_a_groups_directory_is_replaced_not_written_to(cluster, users, shared):
    shared.chmod(0o777)
    path, _ = plant("file", shared, *users[:2])
    with path.open() as colleagues:
        cluster.wait(cluster.submit("echo secret", "-joe", "-o", path, user=users[0]))
        assert colleagues.read() == ""
    assert (path.owner(), path.read_text()) == (users[0], "secret\n")


def test_the_owners_own_link_and_fifo_are_used(cluster, users, shared):
    run_as(users[0], f"cd {shared}; ln -s real out; mkfifo err")
    with subprocess.Popen(["cat", shared / "err"], stdout=subprocess.PIPE) as reader:
        job_id = cluster.submit("echo a; echo b >&2", "-oout", "-eerr", user=users[0], cwd=shared)
        assert reader.stdout.read() == b"b\n"
    cluster.wait(job_id)
    assert ((shared / "out").is_symlink(), (shared / "real").read_text()) == (True, "a\n")


@pytest.mark.parametrize("kind", ["file", "link", "fifo", "linked directory"])
@pytest.mark.parametrize("direction", ["stagein", "stageout"])
def test_staging_writes_through_nothing_of_another_users(cluster, users, shared, kind, direction):
    owner, other = users[:2]
    path, thesis = plant(kind, shared, owner, other)
    source = f"{pwd.getpwnam(owner).pw_dir}/staged"
    run_as(owner, f"echo secret >{source}")
    local, remote = (path, source) if direction == "stagein" else (source, path)
    job_id = cluster.submit("true", "-W", f"{direction}={local}@localhost:{remote}", user=owner)
    assert "cannot stage" in cluster.wait(job_id, "H" if direction == "stagein" else "C")["comment"]
    assert thesis.read_text() == "thesis\n"
    assert not any(each.read_text() == "secret\n" for each in shared.rglob("*") if each.is_file())
    os.unlink(source)
