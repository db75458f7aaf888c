"""`torsion import`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.site_directory import HOSTS

# As Rocks leaves a site: a head with a public and a private name, and private nodes.
DUMP = """\
#
# Create queues and set their attributes.
#
create queue feed
set queue feed queue_type = Route
set queue feed route_destinations = no
set queue feed route_destinations += wide.ib
set queue feed route_retry_time = 30
set queue feed enabled = True
set queue feed started = True
create queue no
set queue no queue_type = Execution
set queue no Priority = -5
set queue no resources_max.walltime = 01:30:00
set queue no resources_default.nodes = 1:ppn=2
set queue no enabled = True
set queue no started = True
create queue wide.ib
set queue wide.ib queue_type = Execution
set queue wide.ib acl_users = 007
set queue wide.ib acl_users += -guest
set queue wide.ib resources_max.mem = 64gb
set queue wide.ib resources_default.neednodes = ib
set queue wide.ib enabled = False
set queue wide.ib started = False
#
# Set server attributes.
#
set server scheduling = True
set server acl_hosts = reef.sea.example
set server acl_roots = root@*
set server managers = maui@reef.sea.example
set server managers += root@reef.local
set server default_queue = feed
set server log_events = 511
set server query_other_jobs = True
set server comment = "{{ lookup('pipe', 'touch ran') }}"
set server next_job_number = 70123
"""
NODES = "compute-0-[0-1].local np=8 ib\ncompute-1-0.local np=4 gpus=2 on 010\nreef.local\n"
ETC_HOSTS = """\
127.0.0.1\tlocalhost.localdomain\tlocalhost
ff02::1 ip6-allnodes
198.51.100.7\treef.sea.example
192.0.2.1\treef.local\treef
192.0.2.254\tcompute-0-0.local\tcompute-0-0
198.51.100.8\tcompute-0-0.sea.example  # has a cable to the campus too
"""
IMPORT = ("import", "--qmgr", "dump", "--nodes", "nodes", "--server", "reef.sea.example")


@pytest.fixture
def old(folder):
    folder.write(DUMP, "dump")
    folder.write(NODES, "nodes")
    return folder


def commands(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


def test_a_live_server_gives_back_the_dump_the_nodes_and_the_next_job_number(old, cluster):
    old.do(*IMPORT)
    old.apply_to(cluster)
    printed = commands(cluster.run("qmgr", "-c", "p s").stdout)
    assert [line for line in printed if "host_aliases" not in line] == commands(DUMP)
    pattern = r"^(\S+)$|^ +((?:np|gpus|properties) = .*)$"
    shown = ["".join(each) for each in re.findall(pattern, cluster.run("pbsnodes").stdout, re.M)]
    assert shown == [
        *("compute-0-0.local", "np = 8", "properties = ib"),
        *("compute-0-1.local", "np = 8", "properties = ib"),
        *("compute-1-0.local", "np = 4", "properties = on,010", "gpus = 2"),
        *("reef.local", "np = 1"),
    ]
    assert cluster.run("pbsnodes", "compute-1-0").stdout.startswith("compute-1-0.local\n")
    assert cluster.submit("true").startswith("70123.")
    assert old.apply_to(cluster) == ""
    assert cluster.submit("true").startswith("70124.")
    assert not list(Path().rglob("ran"))


def test_ansible_shows_the_site_and_none_of_the_examples(old):
    old.do(*IMPORT)
    argv = [sys.executable, "-m", "ansible", "inventory", "-i", "inventory", "--list"]
    shown = json.loads(subprocess.run(argv, input=b"", capture_output=True, check=True).stdout)
    assert shown["pbs_servers"]["hosts"] == ["reef.local"]
    assert len(shown["_meta"]["hostvars"]) == len(shown["pbs_nodes"]["hosts"]) == 4


def test_the_settings_without_effect_are_listed(old):
    assert re.findall(r"^  (dump:.*)", old.do(*IMPORT), re.MULTILINE) == [
        "dump:35: server log_events = 511",
        "dump:8: queue feed route_retry_time = 30",
    ]


@pytest.mark.parametrize("nodes", [NODES, NODES.replace("reef.local\n", "")])
def test_the_nodes_reach_the_head_by_its_private_name_or_address(old, nodes):
    old.write(nodes, "nodes")
    old.do(*IMPORT)
    site = old.site()
    assert (site.server.address, site.server_name) == ("reef.local", "reef.sea.example")
    old.write(ETC_HOSTS, "hosts")
    old.do(*IMPORT, "--hosts", "hosts")
    head, node = old.site().server, old.site().host("compute-0-0.local")
    assert {head.address, *head.names} == {"192.0.2.1", "reef", "reef.local", "reef.sea.example"}
    assert (node.address, node.aliases[-1]) == ("192.0.2.254", "compute-0-0.sea.example")
    assert "ansible_host: 198.51.100.7" in old.read()


def test_an_attribute_that_is_a_variable_here_keeps_its_effect(old):
    old.write(DUMP + "s s log_keep_days = 60\ns s sendmail_path = /opt/mail\n", "dump")
    assert "log_keep_days = 60" not in old.do(*IMPORT)
    assert (old.site().log_keep_days, old.site().sendmail) == (60, "/opt/mail")
    assert old.site().settings["log_keep_days"] == "60"  # so that `p s` is the same


def test_what_qmgr_leaves_off_stays_off(old):
    old.write("c q lone queue_type = e\n", "dump")
    assert "scheduling was off" in old.do(*IMPORT)
    assert old.site().queues["lone"]["enabled"] == old.site().settings["scheduling"] == "False"


def test_managers_and_submit_hosts_elsewhere_are_accounted_for(old):
    more = "s s managers += a@gone.example, b@localhost, c@door\ns s submit_hosts = door\n"
    old.write(DUMP + more.replace(", ", ","), "dump")
    assert "a@gone.example is left out" in old.do(*IMPORT)
    assert old.site().settings["managers"].endswith(",b@reef.local,c@door")
    assert not old.site().host("door").computes


@pytest.mark.parametrize(
    ("name", "more", "said"),
    [
        ("nodes", "compute-2 0 np=4", "nodes:4: 'compute-2 0' is ambiguous"),
        ("nodes", "compute-0-0 np=4", "nodes:4: compute-0-0 would mean both"),
        ("dump", "set queue no Priority = 9", "dump:39: queue no Priority is 9 here and -5 at"),
        ("dump", "set queue fed started = True", "dump:39: there is no queue fed"),
        ("dump", "s q feed route_destinations += no@far", "no@far is on another server"),
        ("dump", "set server keep_completed = 5 min", "dump:39: 'min' is not followed by"),
        ("dump", "set queue no resources_default.walltime = 2:00:00", "dump:39: pbs_queues.no"),
    ],
)
def test_a_doubtful_line_is_named_and_nothing_changes(old, name, more, said):
    old.write(old.read(name) + more, name)
    assert said in old.refused(*IMPORT)


def test_an_empty_file_or_a_variable_that_would_override_is_refused(old):
    old.write("pbs_queues: {feed: }", "inventory/group_vars/all.yml")
    assert "group_vars, host_vars or templates" in old.refused(*IMPORT)
    old.write("# none\n", "nodes")
    assert "lists no node" in old.refused(*IMPORT)


def test_a_dry_run_writes_nothing_and_somebodys_inventory_is_kept(old):
    old.write("# mine\n")
    before = old.files()
    assert "compute-0-0.local: {pbs_np: 8" in old.do(*IMPORT, "-n")
    assert old.files() == before
    old.do(*IMPORT)
    assert old.read(f"{HOSTS}.1.bak") == "# mine\n"
