import re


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
