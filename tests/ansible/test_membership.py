"""A new node costs each other host one visit, and those visits are made side by side."""

import json
import subprocess
import sys
from collections import Counter

import pytest
from ruamel.yaml import YAML

from tests.support.paths import CHECKOUT

OTHERS = ["head", "n1", "n2"]
HOSTS = {name: {"ansible_host": f"192.0.2.{n}"} for n, name in enumerate([*OTHERS, "new"], 1)}
# It stands in for ssh and runs nothing. It answers only once the visits to all others have begun.
SSH = """#!/bin/sh
cd "$(dirname "$0")"; cat >/dev/null
host=$(echo "$*" | grep -o ' 192[.]0[.]2[.][0-9]* ')
echo $host >>visits
timeout 60 sh -c 'until [ $(wc -l <visits) -ge VISITS ]; do sleep 0.05; done' || touch alone
[ $host != 192.0.2.3 ] || exit 255
echo '{"changed": true}'
"""


def play(tmp_path, task, limit, visits, **variables):
    (ssh := tmp_path / "ssh").write_text(SSH.replace("VISITS", str(visits)))
    ssh.chmod(0o755)
    variables |= {"pbs_np": 1, "pbs_secret": "x" * 32, "ansible_ssh_executable": str(ssh)}
    groups = {"pbs_servers": {"hosts": {"head": None}}, "pbs_nodes": {"hosts": HOSTS}}
    (tmp_path / "hosts.yml").write_text(json.dumps(groups | {"all": {"vars": variables}}))
    only = {
        "hosts": "all",
        "gather_facts": False,
        "roles": ["torsion.cluster.inventory"],
        "tasks": [{"set_fact": {"torsion_install_state": {"installed": OTHERS}}}, task],
    }
    (tmp_path / "play.yml").write_text(json.dumps([only]))
    options = ["-i", tmp_path / "hosts.yml", "--limit", limit, tmp_path / "play.yml"]
    argv = [sys.executable, "-m", "ansible", "playbook", *options]
    return subprocess.run(argv, cwd=CHECKOUT, input="", capture_output=True, text=True)


@pytest.mark.parametrize("limit", ["all", "new"])
def test_the_other_hosts_are_told_at_once_and_in_one_visit_each(tmp_path, limit):
    task = {"import_role": {"name": "torsion.cluster.membership"}}
    done = play(tmp_path, task, limit, visits=len(OTHERS))

    visits = Counter((tmp_path / "visits").read_text().split())
    assert visits == {HOSTS[name]["ansible_host"]: 1 for name in OTHERS}, done.stdout
    assert not (tmp_path / "alone").exists()
    if limit == "new":
        assert (done.returncode, "Not done on n2" in done.stdout) == (0, True), done.stdout


def test_add_node_has_no_other_task_for_the_other_hosts():
    plays = YAML(typ="safe").load(CHECKOUT / "playbooks/add_node.yml")
    on_all = [
        play["tasks"]
        for play in plays
        if "tasks" in play
        and not play.get("run_once")
        and play["tasks"][0].get("ansible.builtin.meta") != "end_host"
    ]
    ((task,),) = on_all
    assert task["ansible.builtin.import_role"] == {"name": "torsion.cluster.membership"}


def test_a_node_that_is_the_file_server_admits_a_new_one_before_that_mounts(tmp_path):
    tasks = YAML(typ="safe").load(CHECKOUT / "playbooks/add_node.yml")[2]["tasks"]
    assert tasks[-1]["ansible.builtin.import_role"] == {"name": "torsion.cluster.host"}
    services = {"pbs_firewall": True, "pbs_mounts": {"/data": "n1:/data"}}
    done = play(tmp_path, tasks[-2], "new", visits=1, **services)
    assert (tmp_path / "visits").read_text().split() == ["192.0.2.2"], done.stdout
