"""Jobs of a directory's users, whose homes are on file servers that squash root."""

from collections import Counter

import pytest

from tests.support.site_hosts import ANA, BEN, NODES, Job, on, run_job


@pytest.mark.parametrize(
    ("user", "source"),
    [
        ("alice", "10.77.0.10:/home"),
        (ANA, "10.77.0.2:/srv/plain"),
        (BEN, "10.77.0.2:/srv/auto/ben"),
    ],
)
def test_output_is_written_in_place_in_a_home_that_root_cannot_enter(user, source):
    # The last line is the job's own output file.
    script = "id -un; findmnt -nT . -t nfs4 -o SOURCE; pwd; readlink /proc/$$/fd/1"
    name, mounted, home, output = run_job(script, "-l nodes=node1", user).split()
    assert (name, mounted) == (user, source)
    assert output.startswith(f"{home}/job-")
    assert "Permission denied" in on("node1", f"touch {home}/by-root", check=False).stderr


def test_output_is_copied_back_to_a_directory_that_is_not_shared():
    directory = "/var/tmp/ben"
    on("head", f"mkdir -p {directory}", BEN)
    output = run_job("readlink /proc/$$/fd/1", user=BEN, directory=directory)
    assert output.startswith("/var/spool/torque/spool/")


def test_a_job_has_its_owners_large_uid_and_all_300_groups():
    assert run_job("id -u", user=BEN) == "3000000002\n"
    group = "project300@lab.example.org"
    job = Job("id -G | wc -w; id -gn; touch /nfs/plain/project300/f", f"-W group_list={group}")
    assert job.finish().split() == ["301", group]
    assert job.id.partition(".")[0] in on("head", f"qselect -u {ANA}").stdout


def test_mpi_ranks_cross_the_firewall_and_run_in_the_jobs_cgroups():
    rank = 'grep -q "^0::/system.slice/pbs_jobs-.*/job-" /proc/self/cgroup && exec "$0"'
    script = f"mpirun sh -c '{rank}' /srv/repo/bin/hello.openmpi"
    output = run_job(script, "-l nodes=2:ppn=2")
    greetings = Counter(line.partition(" of ")[2] for line in output.splitlines())
    assert greetings == {f"4 on {node}": 2 for node in NODES}, output
