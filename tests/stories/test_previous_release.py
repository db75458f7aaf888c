"""An upgrade takes the head first and may be taken back, so adjacent releases must get along."""

import re
import signal
from contextlib import ExitStack

import psutil
import pytest

from tests.support.cluster import LocalCluster, open_folder
from tests.support.releases import bring_up_previous, previous_release
from tests.support.web import Web
from torsion.client import NewJob, NewTask

HEAD = ("pbs_server", "pbs_sched", "torsion_web")


@pytest.fixture
def previous():
    with previous_release() as variables:
        yield variables


@pytest.mark.slow
def test_old_hosts_work_with_a_new_head_and_the_old_head_with_its_store(redis_server, previous):
    def switch_head(env):
        for name in HEAD:
            cluster.kill(name, signal.SIGTERM)
        if env:
            bring_up_previous(cluster, env)
        else:
            cluster.up()

    def old_daemons():
        variables = {name: psutil.Process(pid).environ() for name, pid in cluster.pids().items()}
        return {name for name in variables if previous.items() <= variables[name].items()}

    def qsub(script, *options):
        return cluster.submit(script, "-S", "/bin/sh", "-d", cluster.work, "-joe", *options)

    with open_folder() as root, ExitStack() as stack:
        cluster = LocalCluster(root)
        stack.callback(cluster.down)
        bring_up_previous(cluster, previous, "--nodes", 2, "--np", 4)
        lasting = qsub("until [ -e go ]; do sleep 0.1; done; exit 7")
        cluster.wait(lasting, "R")

        switch_head({})
        assert old_daemons() == {"trqauthd", "pbs_mom@node1", "pbs_mom@node2"}
        first = qsub("exit 3", "-h")
        second = qsub("pbsdsh -u echo here", "-lnodes=2", f"-Wdepend=afternotok:{first}", "-oout")
        array = qsub("exit $PBS_ARRAYID", "-t0-3")
        assert " H batch" in cluster.run("qstat").stdout
        cluster.run("qalter", "-N", "renamed", first)
        cluster.run("qrls", first)
        assert cluster.wait(second)["exit_status"] == "0"
        assert (cluster.work / "out").read_text() == "here\nhere\n"
        assert cluster.wait(array)["array_indices_failed"] == "1-3"
        assert "renamed" in cluster.run("qstat", "-a").stdout
        for command in ("pbsnodes -a", "qstat -Qf", "showq", f"tracejob {first}"):
            assert cluster.run(*command.split()).stdout
        assert "default_queue = batch" in cluster.qmgr("list server")
        assert cluster.run("clusrun", "echo", "up").stdout.count("up\n") == 2
        doomed = qsub("sleep 600")
        cluster.wait(doomed, "R")
        cluster.run("qdel", doomed)
        cluster.wait(doomed)

        cluster.kill("trqauthd", signal.SIGTERM)  # the head's own switches with it
        cluster.local("up")
        client = Web(cluster).client
        jobs = [NewJob(tasks=[NewTask("true")], workdir=str(cluster.work), submit=True)] * 3
        for each in client.create_jobs(jobs):
            assert client.wait(each.job_id, 60).state == "Finished"

        switch_head(previous)
        assert set(HEAD) <= old_daemons()
        (cluster.work / "go").touch()
        assert cluster.wait(lasting)["exit_status"] == "7"
        assert cluster.wait(qsub("exit 5"))["exit_status"] == "5"
        assert "renamed" in cluster.run("qstat").stdout
        for log in cluster.dir.glob("**/*_logs/*"):
            assert not re.search("Traceback|cannot read", log.read_text()), log
