"""`torsion node` and `torsion queue`."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.cluster import TORSION
from tests.support.site_directory import HOSTS
from torsion.admin.controller.editing.hosts import without

LAB = """\
---
# The lab.
pbs_servers:
  hosts:
    head: {ansible_host: 192.0.2.1}

pbs_nodes:
  hosts:
    head: {pbs_np: 2}
    node[01:06]:   # rack 1
      pbs_properties: [ib]
    fat:  {ansible_host: '192.0.2.9'}   # on loan
  children:
    gpu:
      vars: {pbs_gpus: 2}
  vars:
    pbs_np: 8

backed_up:
  hosts:
    head:
    fat:

all:
  vars:
    pbs_queues:
      short: &short
        resources_max: {walltime: 1:00:00}  # an hour
      course:
        <<: *short
        max_user_run: 2
"""
INI = "[pbs_servers]\nhead\n[pbs_nodes]\nn1 pbs_np=4\nn2 pbs_np=4\n"


@pytest.fixture
def lab(folder):
    folder.write(LAB)
    return folder


def test_a_node_is_added_like_its_neighbours_and_nothing_else_changes(lab):
    said = lab.do("node", "add", "new", "--address", "192.0.2.20", "--properties", "ssd,no")
    line = '    new: {ansible_host: 192.0.2.20, pbs_properties: [ssd, "no"]}\n'
    assert lab.read() == LAB.replace("# on loan\n", f"# on loan\n{line}")
    assert f"+{line}" in said
    assert (lab.site().host("new").np, lab.site().host("new").properties) == (8, ("ssd", "no"))


def test_a_node_takes_the_variables_of_the_group_that_it_is_put_in(lab):
    lab.do("node", "add", "g1", "--address", "192.0.2.21", "--group", "gpu")
    assert lab.site().host("g1").gpus == 2


@pytest.mark.parametrize("saved", [LAB, "\ufeff" + LAB.replace("\n", "\r\n"), LAB.rstrip()])
def test_adding_and_removing_gives_back_the_same_bytes(folder, saved):
    folder.write(saved)
    Path(HOSTS).chmod(0o640)
    folder.do("node", "add", "new", "--address", "192.0.2.20")
    folder.do("queue", "add", "long", "resources_max.walltime=72:00:00", "acl_users=a,b")
    assert folder.read().count("\r") in (0, folder.read().count("\n"))
    folder.do("node", "remove", "NEW")
    folder.do("queue", "remove", "long")
    assert (folder.read(), Path(HOSTS).stat().st_mode & 0o777) == (saved, 0o640)


def test_removing_a_node_splits_its_range_and_the_others_keep_their_variables(lab):
    lab.do("node", "remove", "node03", "fat")
    nodes = {node.name: node.properties for node in lab.site().nodes}
    assert nodes == {"head": (), **{f"node0{number}": ("ib",) for number in (1, 2, 4, 5, 6)}}
    assert "    node[01:02]:   # rack 1\n" in lab.read()
    assert "fat" not in lab.read()


@pytest.mark.parametrize(
    ("pattern", "host", "rest"),
    [
        ("n[1:3]", "n1", ["n[2:3]"]),
        ("n[08:12:2]:2222", "n12", ["n[08:10:2]:2222"]),
        ("r[a:c]", "rb", ["ra", "rc"]),
        ("c-[0:1]-[0:2].local", "c-1-0.local", ["c-0-[0:2].local", "c-1-[1:2].local"]),
    ],
)
def test_any_range_can_lose_one_host(pattern, host, rest):
    assert without(pattern, host) == rest


def test_a_client_that_stops_computing_is_not_sent_to_be_shut_out(lab):
    lab.write(LAB + "pbs_clients: {hosts: {node02: }}\n")
    assert "torsion_nodes=node01\nNext, for node02" in lab.do("node", "remove", "node0[1-2]")


def test_a_known_host_that_starts_computing_is_sent_to_the_playbook_that_can_do_it(lab):
    lab.do("node", "remove", "head")
    assert "Next: ansible-playbook site.yml" in lab.do("node", "add", "head", "--np", "2")


def test_a_head_that_stops_computing_stays_the_head(lab):
    assert "remove_node" not in lab.do("node", "remove", "head")
    assert lab.read() == LAB.replace("    head: {pbs_np: 2}\n", "")


def test_removing_a_queue_leaves_the_users_of_its_anchor_as_they_were(lab):
    course = lab.site().queues["course"]
    lab.do("queue", "remove", "short", "--default", "course")
    assert lab.site().queues == {"course": course}


def test_a_dry_run_shows_the_edit_and_writes_nothing(lab):
    before = lab.files()
    assert "+      long:" in lab.do("queue", "add", "long", "--dry-run")
    assert lab.files() == before


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("node add fat", "is a node already"),
        ("node add n9 --address 192.0.2.9", "would mean both fat and n9"),
        ("node add n9 --address 192.0.2.30 --alias node02", "would mean both"),
        ("node add n9 --np none", "np=none"),
        ("node add n[9:1]", "bad range"),
        ("node add n[1:999999999]", "more than the"),
        ("node add 192.0.2.30", "is no address"),
        ("node add n9 --group backed_up", "not within pbs_nodes"),
        ("node remove node1", "did you mean node01?"),
        ("queue add short", "already"),
        ("queue add q Priorty=1", "did you mean Priority?"),
        ("queue add q Priority", "ATTRIBUTE=VALUE"),
        ("queue add q route_destinations=nowhere", "has no queue nowhere"),
        ("queue add q resources_default.neednodes=a100", "no host has the property a100"),
        ("queue remove short", "name another with --default"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(lab, words, said):
    assert said in lab.refused(*words.split())


def test_an_edit_that_would_change_more_than_was_meant_is_refused(folder):
    slots = "pbs_np: \"{{ groups['pbs_nodes'] | length }}\""
    folder.write(LAB.replace("pbs_np: 8", slots))
    assert "node node01 np" in folder.refused("node", "remove", "fat")


def test_the_queue_that_was_implied_stays_when_another_is_added(folder):
    folder.write(LAB.partition("all:")[0])
    folder.do("queue", "add", "long")
    assert list(folder.site().queues) == ["batch", "long"]


def test_a_queue_goes_to_the_file_whose_definition_counts_even_through_a_link(lab):
    lab.write("pbs_queues:\n- name: batch  # ours\n", "elsewhere.yml")
    Path("inventory/group_vars/all").mkdir(parents=True)
    Path("inventory/group_vars/all/queues.yml").symlink_to("../../../elsewhere.yml")
    lab.do("queue", "add", "long", "Priority=5")
    assert lab.read("elsewhere.yml").endswith("# ours\n- {name: long, Priority: 5}\n")
    assert lab.read() == LAB


def test_an_ini_file_is_refused_and_its_group_vars_are_edited(folder):
    folder.write(INI, "inventory/hosts")
    ini = ("-i", "inventory/hosts")
    for words in ("node remove n1", "node add n3 --np 1", "queue add long"):
        assert "inventory/hosts: it is not YAML" in folder.refused(*words.split(), *ini)
    folder.write("---\n", "ini/group_vars/all.yml")
    folder.write(INI, "ini/hosts")
    folder.do("queue", "add", "long", "-i", "ini/hosts")
    assert folder.read("ini/group_vars/all.yml") == "---\npbs_queues:\n  batch:\n  long:\n"


def test_an_encrypted_file_is_refused_and_hinders_no_other_edit(lab):
    lab.write("pbs_queues: {batch: }\n", secret := "inventory/group_vars/all.yml")
    lab.write("open sesame", "password")
    environment = os.environ | {"ANSIBLE_VAULT_PASSWORD_FILE": "password"}

    def run(*argv):
        return subprocess.run(argv, env=environment, input="", capture_output=True, text=True)

    assert run(TORSION[0], "-m", "ansible", "vault", "encrypt", secret).returncode == 0
    assert "all.yml: it is encrypted" in run(*TORSION, "queue", "add", "long").stderr
    assert run(*TORSION, "node", "remove", "fat").returncode == 0


def test_if_one_file_cannot_be_replaced_the_others_are_put_back(lab, monkeypatch):
    lab.write("pbs_default_queue: short\n", "inventory/group_vars/all.yml")
    replace, calls = Path.replace, []

    def failing_once(path, target):
        calls.append(target)
        if len(calls) == 2:
            raise OSError(5, "Input/output error")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", failing_once)
    assert "Input/output error" in lab.refused("queue", "add", "long", "--default")
    assert len(set(calls)) == 2
