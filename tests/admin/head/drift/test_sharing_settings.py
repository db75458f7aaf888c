"""Accounts, levels, budgets and limits go from the inventory to the server and back."""

HOSTS = """\
pbs_servers:
  hosts:
    head: {ansible_host: 192.0.2.1}
pbs_nodes:
  hosts:
    node[1:2]: {pbs_np: 4}
"""
SETTINGS = """\
pbs_accounts:
  chem: {users: [ana, bo], groups: [chemistry]}
pbs_qos:
  high: {priority: 5, cost_factor: 2.5, accounts: [chem], max_run: "[u:PBS_GENERIC=2]"}
pbs_server_attributes:
  gpu_cost: 8
  memory_cost: 0.25
  default_account: {ana: chem}
  account_budget: {chem: 50000}
  account_period: {chem: yearly}
  account_period_start: {chem: 2026-10-01}
  max_run_res:
    ngpus: [u:PBS_GENERIC=4, a:chem=16]
"""
FILE = "inventory/group_vars/all.yml"


def test_what_qmgr_changes_is_shown_by_diff_and_captured(folder, cluster, monkeypatch):
    folder.write(HOSTS)
    folder.write(SETTINGS, FILE)
    monkeypatch.setenv("TORSION_SOCKET", cluster.env["TORSION_SOCKET"])
    folder.apply_to(cluster)
    assert folder.torsion("diff") == (0, "", "")
    printed = cluster.run("qmgr", "-c", "print server").stdout
    assert "set server max_run_res.ngpus += [a:chem=16]\n" in printed
    assert "set server account_period_start.chem = 2026-10-01\n" in printed

    cluster.qmgr(
        "create account 2027-phys users = cy\n"
        "set server account_budget.2027-phys = 0.5, account_period.2027-phys = 720:00:00\n"
        "set server max_run_res.ngpus += [u:ana=8]\n"
        "set queue batch max_queued = [u:PBS_GENERIC=100]\n"
        "set qos high cost_factor = 1.5"
    )
    assert "qos high cost_factor: inventory 2.5, server 1.5" in folder.torsion("diff").out
    folder.do("capture")
    assert folder.torsion("diff") == (0, "", "")
