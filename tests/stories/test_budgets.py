"""Accounts and budgets on a live cluster, as a user and an operator meet them."""

import json

from tests.support.cluster import TORSION, until


def test_a_job_waits_for_a_refund_and_the_balance_agrees_with_the_accounting_files(start_cluster):
    cluster = start_cluster(nodes=1)
    cluster.qmgr("create account chem users = *")
    cluster.qmgr("set server account_budget.chem = 1500")
    cluster.qmgr("create qos high cost_factor = 1000, priority = 1")

    def balance():
        return json.loads(cluster.run(*TORSION, "balance", "--json").stdout)["accounts"][0]

    refused = cluster.run("qsub", "-A", "phys", input="true", check=False)
    assert "there is no account 'phys'; name one of chem" in refused.stderr
    refused = cluster.run("qsub", "-l", "qos=high,walltime=2:00:00", input="true", check=False)
    assert "may cost 2000 slot-hours" in refused.stderr

    first = cluster.submit("sleep 600", "-l", "qos=high,walltime=1:00:00")
    cluster.wait(first, "R")
    second = cluster.submit("true", "-l", "qos=high,walltime=1:00:00")
    until(lambda: "have reserved 1000" in cluster.job(second).get("comment", ""))
    assert "+1000 for its service level" in cluster.run(*TORSION, "why", second).stdout
    table = cluster.run(*TORSION, "balance").stdout.splitlines()
    assert table[1].split()[:5] == ["chem*", "1500.00", "0.00", "1000.00", "500.00"]

    until(lambda: cluster.job(first).get("resources_used.walltime", "") > "00:00:01")
    cluster.run("qdel", first)
    cluster.wait(second)
    used = balance()["used_slot_seconds"]
    assert used >= 1000
    assert balance()["available_slot_seconds"] == 1500 * 3600 - used

    def reported():
        total = json.loads(cluster.run(*TORSION, "report", "--json").stdout)["total"]
        return total["jobs"], total.get("charged_hours")

    until(lambda: reported() == (2, round(used / 3600, 2)))
