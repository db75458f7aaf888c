"""A slip in a playbook's options stops the run before any host is contacted."""

import json
import os
import re

import pytest
from ruamel.yaml import YAML

from tests.support.lab import playbook
from tests.support.paths import CHECKOUT
from torsion.admin.controller.inventory.values import BadInventory, Mistakes, Value
from torsion.admin.controller.site.description import Host, Site
from torsion.admin.controller.site.options import OPTIONS_OF, is_meant_for_us, read_options

NODES = ("node1", "node2", "node3")
HOSTS = (
    Host("head", "192.0.2.1", serves=True),
    *(Host(name, f"192.0.2.1{name[-1]}", (f"{name}.lab",), computes=True) for name in NODES),
)
GROUPS = {"all": ["head", *NODES], "pbs_servers": ["head"], "pbs_nodes": NODES, "gpu": ["node3"]}


def read(verb, typed="", limit=None, hosts=HOSTS):
    """`typed` is as after -e, with a bare `_` for the prefix torsion_."""
    pairs = (re.sub("^_", "torsion_", word).split("=") for word in typed.split())
    given = {name: Value(text, name, "-e") for name, text in pairs if is_meant_for_us(name, True)}
    return read_options(verb, given, limit, Site("head", hosts, {}, {}), GROUPS, Mistakes())


def refusal(*arguments, **options):
    with pytest.raises(BadInventory) as caught:
        read(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "name",
    [
        *("torsion_node", "torsion_ndoes", "torsion-nodes", "Torsion_Nodes", "TORSION_NODES"),
        *("torison_nodes", "tosion_nodes", "torsionnodes", "torsion.nodes", "torsion_hosts"),
        *("torsion_host", "nodes", "node", "Nodes", "hosts", "limit"),
    ],
)
def test_a_near_miss_of_an_option_is_refused_with_the_right_name(name):
    assert "did you mean torsion_nodes?" in refusal("resume", f"{name}=node3")


@pytest.mark.parametrize("name", ["ansible_user", "env", "total_nodes", "rack_nodes", "tor_relay"])
def test_a_sites_own_variable_is_none_of_our_business(name):
    assert read("resume", f"{name}=x").nodes == NODES


@pytest.mark.parametrize(
    ("verb", "typed", "said"),
    [
        ("drain", "_nodes=node3 _force=flase", "write true or false"),
        ("drain", "_nodes=node3 _force=", "give true or false"),
        ("drain", "_nodes=node3 _wait=1h", "a number of seconds"),
        ("drain", "_nodes=node3 _wait=-1", "a number of seconds"),
        ("drain", "_nodes=node3 _purge=true", "drain does not use it (it is for uninstall)"),
        ("drain", "_nodes=node3 dry_run=true", "give --check"),
        ("drain", "_nodes=", "names no host"),
        ("drain", "_nodes=,", "names no host"),
        ("drain", "_nodes=node3,nod4", "no node or group nod4"),
        ("drain", "_nodes=gpu*", "no node or group gpu*"),
        ("drain", "_nodes=node1,head", "no node or group head"),
        ("drain", "_nodes=pbs_servers", "no node or group pbs_servers"),
        ("drain", "_nodes=all,!nod3", "did you mean node3?"),
        ("drain", "_nodes=!node3", "as in all,!node3"),
        ("drain", "_nodes=gpu,!node3", "leaves none"),
        ("drain", "_force=true", "Name the nodes"),
        ("drain", "_nodes=node* _force=true", "torsion_nodes=all"),
        ("drain", "_nodes=pbs_nodes _force=true", "torsion_nodes=all"),
        ("resume", "_reboot=true", "Name the nodes"),
        ("resume", "_force=true", "only with `-e torsion_reboot=true`"),
        ("resume", "_nodes=all _reboot=true _batch=0", "from 1 up"),
        ("uninstall", "", "Name the hosts"),
        ("uninstall", "_nodes=*", "torsion_nodes=all"),
        ("uninstall", "_nodes=head,node[1-3]", "torsion_nodes=all"),
        ("uninstall", "_nodes=head _backup=here", "only with `-e torsion_purge=true`"),
        ("remove_node", "", "Name the hosts"),
        ("remove_node", "_nodes=n[4-3]", "not a number or a rising range"),
        ("restore", "", "Name the backup"),
        ("backup", "_backup=", "give a path"),
        ("upgrade", "_nodes=node3", "choose the hosts of upgrade with --limit"),
        ("site", "_nodes=node3", "choose the hosts of site with --limit"),
        ("reconfigure", "_colour=red", "reconfigure takes no options"),
    ],
)
def test_a_run_that_is_in_doubt_is_refused_with_the_way_out(verb, typed, said):
    assert said in refusal(verb, typed)


@pytest.mark.parametrize("verb", ["drain", "resume", "remove_node", "uninstall"])
@pytest.mark.parametrize("typed", ["", "_nodes=node3"])
def test_a_playbook_that_takes_named_hosts_takes_no_limit(verb, typed):
    assert "`-e torsion_nodes=node2`" in refusal(verb, typed, limit="node2")


@pytest.mark.parametrize(
    ("verb", "typed", "chosen"),
    [
        ("uninstall", "_nodes=node3 _purge=true", ("node3",)),
        ("uninstall", "_nodes=ALL _purge=yes", ("head", *NODES)),
        ("drain", "_nodes=all _force=on", NODES),
        ("drain", "_nodes=pbs_nodes", NODES),
        ("drain", "_nodes=Node1.LAB,gpu", ("node1", "node3")),
        ("drain", "_nodes=all,!node2 _force=True", ("node1", "node3")),
        ("drain", "_nodes=node[1-2],!node2", ("node1",)),
        ("remove_node", "_nodes=gone1,gone2", ("gone1", "gone2")),
        ("remove_node", "_nodes=n[08-09,11],n[09:10]", ("n08", "n09", "n11", "n10")),
        ("resume", "_nodes=node[1,3]", ("node1", "node3")),
    ],
)
def test_just_the_named_hosts_are_chosen(verb, typed, chosen):
    assert read(verb, typed).nodes == chosen


def test_a_clusters_only_node_may_be_named():
    assert read("drain", "_nodes=node1 _force=true", hosts=HOSTS[:2]).nodes == ("node1",)


def test_uninstall_waits_for_jobs_only_if_told_to_wait_or_to_end_them():
    runs = (read("uninstall", f"_nodes=node3 {more}") for more in ("", "_wait=5", "_force=true"))
    assert [options.wait for options in runs] == [0, 5, 600]


@pytest.fixture
def play(tmp_path):
    """Runs a real playbook. Its `ssh` reaches nothing, and only notes that it was called."""
    ssh, inventory = tmp_path / "ssh", tmp_path / "hosts.yml"
    ssh.write_text(f"#!/bin/sh\ntouch {tmp_path}/contacted; exit 255\n")
    ssh.chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if "ANSIBLE_" not in name}

    def play(name, *arguments, **variables):
        hosts = {host.name: {"ansible_host": host.address} for host in HOSTS}
        groups = {
            "pbs_servers": {"hosts": {"head": hosts.pop("head")}},
            "pbs_nodes": {"hosts": hosts, "vars": {"pbs_np": 1, **variables}},
            "all": {"vars": {"ansible_ssh_executable": str(ssh)}},
        }
        YAML().dump(groups, inventory)
        name = name if "/" in name else f"torsion.cluster.{name}"
        run = playbook(
            name, f"-i{inventory}", *arguments, cwd=CHECKOUT, env=environment, check=False
        )
        assert run.returncode
        return "contacted" if (tmp_path / "contacted").exists() else " ".join(run.stdout.split())

    return play


@pytest.mark.parametrize("verb", sorted(path.stem for path in CHECKOUT.glob("playbooks/*.yml")))
def test_every_playbook_checks_its_own_options_before_it_contacts_a_host(play, verb):
    taken = ", ".join(f"torsion_{option}" for option in OPTIONS_OF[verb]) or "no options"
    assert f"{verb} takes {taken}" in play(verb, "-etorsion_colour=red")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["drain", "-etorsion_node=node3", "-etorsion_force=true"], "did you mean torsion_nodes?"),
        (["drain", "-etorsion-nodes=node3"], "did you mean torsion_nodes?"),
        (["resume", "-etorsion_host=node3"], "did you mean torsion_nodes?"),
        (["drain", "-etorsion_nodes=node1, node3"], '"node3" belongs to no option'),
        (["drain", '-e{"torsion_nodes": []}'], "names no host"),
        (["drain", "--limit=node3"], "torsion_nodes=node3"),
        (["./site.yml", "--tags=queues", "-etorsion_nodes=node3"], "with --limit"),
        (["site", "--limit=!nod3"], "did you mean node3?"),
        (["upgrade", "--limit="], "--limit is empty"),
        (["reconfigure", "-epbs_replace_secret=true"], "run site.yml with it"),
        (["drain", '-e{"torsion_nodes": ["node3"], "torsion_force": true}'], "contacted"),
        (["site", "--limit=pbs_nodes,!node[23]*"], "contacted"),
    ],
)
def test_options_are_judged_as_ansible_hands_them_over(play, arguments, said):
    assert said in play(*arguments)


@pytest.mark.parametrize("name", ["torsion_force", "torsion_host", "Torsion_purge"])
def test_an_option_cannot_stand_in_the_inventory(play, name):
    said = play("drain", "-etorsion_nodes=node3", **{name: True})
    assert re.search(rf"hosts.yml:\d+: {name}: the inventory takes only pbs_ variables", said)


def test_a_sites_own_playbook_may_import_ours_with_options(play, tmp_path):
    imports = [
        {"import_playbook": "torsion.cluster.check"},
        {"import_playbook": "torsion.cluster.drain", "vars": {"torsion_nodes": "{{ sick }}"}},
    ]
    (own := tmp_path / "own.yml").write_text(json.dumps(imports))
    assert "no node or group nod3" in play(str(own), "-esick=nod3")
    assert play(str(own), "-esick=node3") == "contacted"
