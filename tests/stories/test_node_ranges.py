"""Every command that takes nodes takes a range of them."""

import re

import pytest


@pytest.fixture(scope="module", autouse=True)
def _absent_nodes(cluster):
    cluster.qmgr("create node n[08-11,15] np = 2")


def test_pbsnodes_and_qmgr_show_and_change_a_range(cluster):
    cluster.qmgr("set node n[09-10],node1 properties = ib")
    cluster.run("pbsnodes", "-o", "n[08,10-11]")
    assert cluster.run("pbsnodes", "-l", "offline", "n[08-10]").stdout.split()[::2] == [
        "n08",
        "n10",
    ]
    assert cluster.run("pbsnodes", "-l", "all", ":ib").stdout.split()[::2] == [
        "n09",
        "n10",
        "node1",
    ]


def test_setres_reads_a_range_that_a_regular_expression_would_misread(cluster):
    said = cluster.run("setres", "-n", "r", "-d", "60", "n[08-10,15],n1[1-4]").stdout
    assert re.findall(r"^(n\d+):", said, re.MULTILINE) == ["n08", "n09", "n10", "n15", "n11"]


def test_momctl_and_clusrun_reach_a_range(cluster):
    assert cluster.run("momctl", "-C", "-h", "node[1,2]").stdout.count("cycled") == 2
    said = cluster.run("clusrun", "/nodes:node[1,2]", "/exclude:node[2-2]", "echo $HOSTNAME").stdout
    assert ("node1" in said, "node2" in said) == (True, False)


def test_a_job_can_be_put_on_a_range(cluster):
    job = cluster.wait(cluster.submit("true", "-l", "nodes=node[1,2]:ppn=2,walltime=60"))
    assert job["Resource_List.nodes"] == "node1:ppn=2+node2:ppn=2"
    cluster.qmgr("set server scheduling = false")
    job_id = cluster.submit("true", "-l", "nodes=2")
    cluster.run("qrun", "-H", "node[2,1]", job_id)
    assert cluster.wait(job_id)["exec_host"] == "node2/0+node1/0"


def test_a_job_can_be_kept_within_a_range(cluster):
    cluster.qmgr("set server scheduling = true")
    asked = ("hostlist=n[08,09]+node[2-2]", "select=1:host=node[2-2]", "excludenodes=node[1-1]")
    jobs = [cluster.submit("true", "-l", each) for each in asked]
    assert {cluster.wait(job)["exec_host"][:5] for job in jobs} == {"node2"}
    said = cluster.run("job", "submit", "/requestednodes:n[08-09],node2", "echo $CCP_NODES").stdout
    number = re.search(r"\d+", said)[0]
    cluster.run("job", "wait", number)
    assert cluster.run("job", "output", number).stdout == "1 node2 1\n"


def test_slurms_commands_drain_list_and_resume_a_range(cluster):
    cluster.run("scontrol", "update", "nodename=node[1-2]", "state=drain", "reason=dust")
    assert (
        cluster.run("sinfo", "-hR", "-n", "node[1,2]", "-o", "%E %N").stdout == "dust node[1-2]\n"
    )
    cluster.run("scontrol", "update", "nodename=node[1,2]", "state=resume")
    assert cluster.run("scontrol", "show", "node", "node[1-2]").stdout.count("State=IDLE ") == 2


def test_a_standing_reservation_takes_a_range(cluster):
    cluster.qmgr('create reservation c days = tue, start_time = 14:00, nodes = "n[08,10-11]"')
    listed = cluster.run("scontrol", "show", "reservation", "c").stdout
    assert "Nodes=n[08,10-11] " in listed


@pytest.mark.parametrize(
    "argv", [("pbsnodes", "n[9-8]"), ("qmgr", "-c", "list node n[9-8]"), ("qsub", "-lnodes=n[9-8]")]
)
def test_a_range_that_falls_is_refused_by_name(cluster, argv):
    result = cluster.run(*argv, input="true", check=False)
    assert result.returncode
    assert "'9-8' is not a number or a rising range" in result.stderr
