"""What the playbooks ask of the server, on a local cluster."""

import json
import sys

import pytest

NODES = "node1 np=4\nnode2 np=4\n"


@pytest.fixture
def chore(cluster):
    def do(kind, **fields):
        request = json.dumps({"do": kind, **fields})
        said = cluster.run(sys.executable, "-m", "torsion.admin.chores", input=request).stdout
        return json.loads(said)

    yield do
    cluster.run("sh", "-c", "qdel all; pbsnodes -c -N '' node1 node2", check=False)


def out(cluster):
    lines = cluster.run("pbsnodes", "-ln").stdout.splitlines()
    return {line.split()[0]: line for line in lines}


def test_only_what_a_playbook_took_out_is_given_back_with_the_note_that_it_had(cluster, chore):
    cluster.run("pbsnodes", "-N", "rack 3 | left", "node1")
    cluster.run("pbsnodes", "-o", "-N", "bad fan", "node2")
    both = ["node1", "node2"]
    dry = chore("take_out", nodes=both, by="drain", dry_run=True)
    assert list(out(cluster)) == ["node2"]

    taken = chore("take_out", nodes=both, by="drain", reason="new | kernel")
    assert (taken["changes"], taken["ours"]) == (dry["changes"], ["node1"])
    assert "new / kernel [playbook drain]" in out(cluster)["node1"]
    assert cluster.run("torsion", "test", "--offline", "node1").stdout == "node1: ok\n"
    assert chore("give_back", nodes=both, by=["upgrade"])["changes"] == []

    given = chore("give_back", nodes=both, by=["drain"])
    assert list(out(cluster)) == ["node2"]
    assert "node2 stays offline (bad fan)" in given["notes"][0]
    assert "note = rack 3 | left\n" in cluster.run("pbsnodes", "node1").stdout


def test_an_operators_note_takes_a_drained_node_over(cluster, chore):
    chore("take_out", nodes=["node1"], by="drain")
    cluster.run("pbsnodes", "-A", "smells of smoke", "node1")
    chore("give_back", nodes=["node1"], by=["drain"])
    assert list(out(cluster)) == ["node1"]


def test_jobs_are_refused_for_or_evicted_but_never_run_twice_against_their_wish(cluster, chore):
    again, once = (cluster.submit("sleep 600", "-l", "nodes=node1", "-r", flag) for flag in "yn")
    for job in (again, once):
        cluster.wait(job, "R")
    refused = chore("take_out", nodes=["node1", "node2"], by="uninstall", if_busy="wait")
    assert refused["refusal"] == f"jobs are running on node1 ({again}, {once}); wait"
    assert not out(cluster)

    assert chore("dismiss", hosts=["node1"])["busy"] == {"node1": [again, once]}
    assert not chore("take_out", nodes=["node1"], by="drain", evict=True, wait=120)["busy"]
    assert [cluster.job(job)["job_state"] for job in (again, once)] == ["Q", "C"]
    assert "the playbook drain" in cluster.job(once)["comment"]
    assert "the playbook drain" in cluster.run("tracejob", again).stdout


def test_a_forced_reboot_spares_the_jobs_of_a_node_that_it_will_not_reboot(cluster, chore):
    job = cluster.submit("sleep 600", "-l", "nodes=node1", "-r", "n")
    cluster.wait(job, "R")
    cluster.run("pbsnodes", "-o", "-N", "bad fan", "node1")
    taken = chore("take_out", nodes=["node1", "node2"], by="resume", evict=True, only_ours=True)
    assert (taken["ours"], taken["busy"], cluster.job(job)["job_state"]) == (["node2"], {}, "R")


def test_a_node_is_admitted_without_the_queues_and_dismissed_when_idle(cluster, chore):
    texts = {
        "nodes_file": "node1 np=1\nnode3 np=2\nnode4\n",
        "commands": "create queue other\nset server host_aliases = node3:c3\n",
    }
    chore("admit", nodes=["node1", "node3"], **texts)
    assert "np = 2" in cluster.run("pbsnodes", "c3").stdout
    assert "np = 4" in cluster.run("pbsnodes", "node1").stdout
    assert "queue other" not in cluster.qmgr("print server")
    assert list(out(cluster)) == ["node3"]
    assert "node node3: deleted" in chore("dismiss", hosts=["node3", "login1"])["changes"]
    assert not out(cluster)


def test_a_declaration_with_one_fault_changes_nothing(cluster, chore):
    before = cluster.qmgr("print server")
    commands = "create queue other\nset queue other enabled = True\n"
    assert "queue_type" in chore("apply", nodes_file=NODES, commands=commands)["refusal"]
    assert cluster.qmgr("print server") == before


def test_a_removed_user_cannot_submit_and_their_waiting_jobs_are_held(cluster, chore, users):
    user = users[0]
    running = cluster.submit("sleep 600", "-l", "nodes=2:ppn=4", user=user)
    cluster.wait(running, "R")
    waiting = cluster.submit("true", user=user)

    chore("settle", barred_users=[user], installed=[])
    assert "removed" in cluster.run("qsub", input="true", user=user, check=False).stderr
    assert [cluster.job(job)["job_state"] for job in (running, waiting)] == ["R", "H"]
    assert chore("settle", barred_users=[user], installed=[])["changes"] == []

    chore("settle", barred_users=[], installed=[])
    assert cluster.submit("true", user=user)
