"""A job has the site's limits and its `module` command, and a stream of jobs stays fast."""

import pwd
from os import getuid

import pytest

from tests.support.cluster import until
from tests.support.nodes import cluster_without_profiles, configure, run_job

SH = ("-S", "/bin/bash")


@pytest.fixture(scope="module")
def cluster(redis_server):
    with cluster_without_profiles(nodes=1, np=1) as started:
        yield started


def test_the_script_its_steps_and_a_stream_of_jobs_have_the_sites_limits(cluster):
    me = pwd.getpwuid(getuid()).pw_name
    (cluster.work / "limits.d").mkdir()
    (cluster.work / "limits.conf").write_text(f"{me} - nofile 900\n{me} soft nofile many\n")
    (cluster.work / "limits.d/hpc.conf").write_text(f"{me} soft nofile 700\n")
    configure(cluster, "node1", f"$limits_file {cluster.work}/limits.conf")
    assert "limits.conf:2: this sets no limit" in cluster.run("momctl", "-d", "-h", "node1").stdout
    script = "echo $(ulimit -Sn) $(ulimit -Hn) $(cat /proc/$PPID/comm)"
    job = run_job(cluster, f"{script}\npbsdsh bash -c 'ulimit -n'", *SH)
    assert job["out"] == "700 900 pbs_supervisor\n700\n"
    until(lambda: run_job(cluster, script, *SH)["out"] == "700 900 pbs_worker\n")


def test_a_script_gets_the_module_command_of_its_own_shell(cluster):
    (cluster.work / "init").mkdir()
    (cluster.work / "init/sh").write_text('module() { echo "loaded $2"; }\n')
    job = run_job(cluster, "#!/bin/sh\nmodule load gcc", *SH, "-v", f"MODULESHOME={cluster.work}")
    assert job["out"] == "loaded gcc\n"
