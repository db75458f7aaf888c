import grp
import os
import pwd
import re
import subprocess

import pytest

from tests.support.nodes import configure, home, write_script
from torsion.admin.host import smoke_test, ssh_test

# It stands in for ssh. The target is the word before the command.
SSH = """
case "$*" in
*"node1 true") echo "nobody@node1: Permission denied (publickey)." >&2; exit 255 ;;
*) echo "This account is currently not available."; exit 1 ;;
esac
"""


def settings(cluster):
    return re.sub(".*next_job_number.*\n", "", cluster.qmgr("print server"))


def test_nodes_are_tested_whatever_the_site_allows_and_no_trace_stays(start_cluster):
    cluster = start_cluster()
    cluster.qmgr(
        "set server scheduling = False, acl_user_enable = True, max_user_queuable = 1\n"
        "set server resources_default.mem = 900tb, resources_default.nodes = 2\n"
        "unset server default_queue\n"
        "set queue batch enabled = False"
    )
    before = settings(cluster)
    assert cluster.run("torsion", "test").stdout == "node1: ok\nnode2: ok\n"
    assert settings(cluster) == before
    assert cluster.run("qstat").stdout == ""


def test_busy_and_offline_nodes_are_skipped_and_an_unknown_one_fails(start_cluster):
    cluster = start_cluster(np=1)
    cluster.wait(cluster.submit("sleep 600", "-l", "nodes=node1"), "R")
    cluster.run("pbsnodes", "-o", "-N", "new fan", "node2")
    assert cluster.run("torsion", "test").stdout.splitlines() == [
        "node1: skipped: it reports in, but is full of jobs",
        "node2: skipped: it is offline; new fan",
    ]
    unknown = cluster.run("torsion", "test", "node9", check=False)
    assert (unknown.returncode, unknown.stdout[:13]) == (1, "node9: FAILED")


def test_a_broken_ssh_trust_fails_the_test_with_its_cause(start_cluster):
    cluster = start_cluster(nodes=3, np=1)
    ssh = write_script(cluster.work / "ssh", SSH)
    for node in ("node1", "node2", "node3"):
        with (home(cluster, node) / "pbs_environment").open("a") as file:
            file.write(f"TORSION_SSH_COMMAND={ssh}\n")
        configure(cluster, node)
    cluster.qmgr("set server resources_default.feature = absent")
    result = cluster.run("torsion", "test", "--ssh", check=False)
    *_, failure, summary = result.stdout.splitlines()
    assert failure.startswith("ssh from node3 to node1: FAILED: sshd refuses the user")
    assert (result.returncode, summary) == (1, "ssh between nodes: ok in 2 of 3 hops")

    cluster.qmgr("set server resources_max.nodect = 1")
    assert "node1 to node2: skipped" in cluster.run("torsion", "test", "--ssh").stdout


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("ssh: Could not resolve hostname n2: Name or service not known", "name is unknown"),
        ("Host key verification failed.", "certificate is not trusted"),
        ("ssh: connect to host n2 port 22: No route to host", "firewall"),
        ("Connection closed by 192.0.2.2 port 22", "sshd's journal"),
    ],
)
def test_each_failure_of_ssh_has_its_own_advice(tmp_path, said, cause):
    ssh = write_script(tmp_path / "ssh", f"echo '{said}' >&2; exit 255")
    status = subprocess.run(ssh_test.command("n2"), env={"TORSION_SSH_COMMAND": ssh}).returncode
    assert cause in ssh_test.cause(status)


def test_the_test_users_group_needs_no_name(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(grp, "getgrgid", {}.__getitem__)
    account = pwd.struct_passwd(("ana", "x", 70001, 70513, "", "/home/ana", "/bin/sh"))
    assert smoke_test.SmokeTest(None, None, account)._run_as.group == "70513"
