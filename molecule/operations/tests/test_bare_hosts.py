"""Dry runs, and runs that come too early, on a host that has never had Torsion."""

import json

import pytest

from tests.support.lab import CONNECTION, changed_hosts
from tests.support.operating import NODE3, files_on
from torsion.admin.controller.site.options import OPTIONS_OF

NEEDING_A_CLUSTER = "add_node remove_node drain resume reconfigure upgrade rollback backup"


@pytest.fixture
def alone(site, bare_node3, tmp_path):
    """Options for a dry run on a cluster of node3 alone, after which nothing may have changed."""
    groups = {"pbs_servers": {"hosts": {"node3": NODE3}}, "pbs_nodes": {"hosts": {"node3": None}}}
    variables = CONNECTION | {"pbs_np": 2, "pbs_chrony": True, "pbs_users": {"zoe": {"uid": 2100}}}
    inventory = tmp_path / "hosts.yml"
    inventory.write_text(json.dumps(groups | {"all": {"vars": variables}}))
    before = files_on("node3")
    yield f"--inventory={inventory}", "--check", "--diff"
    assert (files_on("node3"), list(tmp_path.iterdir())) == (before, [inventory])


def test_a_dry_run_shows_the_install_and_the_other_playbooks_ask_for_it(site, alone):
    foretold = site.play("site", *alone).stdout
    for line in ("redis-server", "useradd", "+node3 np=2", "+create queue batch"):
        assert line in foretold
    for verb in (*NEEDING_A_CLUSTER.split(), "rotate_secrets"):
        named = {"nodes": "node3"} if "nodes" in OPTIONS_OF[verb] else {}
        assert "run site.yml" in site.refused(verb, *alone, **named), verb
    assert not changed_hosts(site.play("uninstall", *alone, nodes="all", purge=True))
