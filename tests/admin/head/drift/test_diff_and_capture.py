"""`torsion diff` and `torsion capture`, against a live server."""

import getpass
import json
import re
from pathlib import Path

import pytest

from tests.support.cluster import TORSION
from tests.support.sshd import running_sshd

LAB = """\
pbs_servers:
  hosts:
    head: {ansible_host: 192.0.2.1}
pbs_nodes:
  hosts:
    node[1:3]:
    fat: {pbs_np: 16}
  vars:
    pbs_np: 4  # most have four
all:
  vars:
    pbs_managers: [ann]
"""
QUEUES = """\
pbs_queues:
  batch: &batch
    priority: 40  # the usual
    resources_max.walltime: '8:00:00'
  course: *batch
"""
QUEUES_FILE = "inventory/group_vars/all.yml"
FAT_FILE = "inventory/host_vars/fat.yml"


@pytest.fixture
def lab(folder, cluster, monkeypatch):
    """A site whose inventory is in force on the server, which has no other settings."""
    folder.write(LAB)
    folder.write(QUEUES, QUEUES_FILE)
    folder.write("pbs_np: 64  # since the upgrade\n", FAT_FILE)
    monkeypatch.setenv("TORSION_SOCKET", cluster.env["TORSION_SOCKET"])
    folder.apply_to(cluster)
    yield folder
    folder.apply_to(cluster)  # so that the next test's inventory takes back what was captured


def test_diff_is_silent_when_the_two_agree_whatever_the_state_of_the_nodes(lab, cluster):
    cluster.run("pbsnodes", "-o", "-N", "fan", "node1")
    assert lab.torsion("diff") == (0, "", "")


def test_diff_says_which_side_moved_and_who_moved_it(lab, cluster):
    cluster.qmgr("set queue batch Priority = 1\nset server max_running = 9")
    lab.do("queue", "add", "long")
    status, out, _ = lab.torsion("diff")
    by = rf"  \[{getpass.getuser()}@\S+, \d{{4}}-\d\d-\d\d [\d:]{{8}}\]"
    assert status == 1
    assert re.fullmatch(
        rf"Changed on the server.*\n  queue batch Priority: inventory 40, server 1{by}\n\n"
        rf"Only on the server.*\n  server max_running: inventory \(unset\), server 9{by}\n\n"
        r"Changed in the inventory.*\n  queue long: only in the inventory\n",
        out,
    )
    (only,) = json.loads(lab.torsion("diff", "--json", "queue", "batch").out)
    assert (only["attribute"], only["server"], only["cause"]) == ("Priority", "1", "changed")
    lab.do("capture")  # for the next test, which starts from a server with nothing of its own


def test_trouble_is_not_taken_for_a_difference(lab, monkeypatch):
    assert lab.torsion("diff", "queue", "bach").status == 2
    monkeypatch.setenv("TORSION_SOCKET", "/nonexistent")
    monkeypatch.setenv("PBS_CLIENTRETRY", "0")
    assert lab.torsion("diff").status == 2


def test_a_saved_file_can_be_compared_on_a_host_without_the_inventory(lab, cluster):
    (cluster.work / "saved").write_text(cluster.run("qmgr", "-c", "p s").stdout)
    cluster.qmgr("set queue course started = False")
    said = cluster.run(*TORSION, "diff", "--qmgr", "saved", check=False)
    assert re.fullmatch(r"queue course started: file True, server False  \[.*\]\n", said.stdout)
    # The copy that `torsion local` applied has two nodes.
    assert "node fat: only on the server" in cluster.run(*TORSION, "diff", check=False).stdout


def test_the_controller_asks_the_head_over_ssh(lab, cluster, monkeypatch, tmp_path_factory):
    cluster.qmgr("set queue batch Priority = 2")
    monkeypatch.delenv("TORSION_SOCKET")
    head = tmp_path_factory.mktemp("head")
    with running_sshd(head, {k: cluster.env[k] for k in ("TORSION_SOCKET", "PATH")}) as sshd:
        Path("known").write_text(sshd.known())
        reaching = {
            "pbs_address": "192.0.2.1",
            "ansible_host": "127.0.0.1",
            "ansible_port": sshd.port,
            "ansible_become": False,
            "ansible_timeout": 60,
            "ansible_ssh_private_key_file": str(sshd.key),
            "ansible_ssh_common_args": f"-F none -o UserKnownHostsFile={Path.cwd()}/known",
        }
        lab.write(LAB.replace("{ansible_host: 192.0.2.1}", json.dumps(reaching)))
        said = lab.torsion("diff")
    assert (said.status, "Priority: inventory 40, server 2" in said.out) == (1, True), said


def test_capture_writes_each_value_where_it_is_defined_and_for_nobody_else(lab, cluster):
    cluster.qmgr(
        "set queue batch Priority = 50\nset queue batch resources_max.walltime = 9:00:00\n"
        "set node node2 np = 2\nset node fat np = 32\nset server managers += bo@head"
    )
    lab.do("capture")
    assert lab.read(QUEUES_FILE) == (
        QUEUES.replace("40", "50")
        .replace("'8", "'09")
        .replace("*batch", '{<<: *batch, priority: 40, resources_max.walltime: "8:00:00"}')
    )
    assert lab.read(FAT_FILE) == "pbs_np: 32  # since the upgrade\n"
    assert lab.read() == LAB.replace("[ann]", "[ann, bo@head]").replace(
        "16}\n", "16}\n    node2: {pbs_np: 2}\n"
    )
    assert (lab.torsion("diff").status, lab.apply_to(cluster)) == (0, "")


def test_a_change_to_all_of_a_groups_nodes_goes_to_the_group(lab, cluster):
    cluster.qmgr("set node node1,node2,node3 np = 6")
    lab.do("capture")
    assert lab.read() == LAB.replace("pbs_np: 4", "pbs_np: 6")


def test_after_a_capture_of_every_kind_of_change_a_run_has_nothing_to_do(lab, cluster):
    cluster.qmgr(
        "create queue in queue_type = Route, route_destinations = batch, enabled = True\n"
        "set server default_queue = in\ndelete queue course\nunset queue batch Priority\n"
        "set queue batch resources_default.mem = 2G\nset queue batch enabled = False\n"
        "set server comment = \"{{ lookup('pipe', 'touch ran') }}: no # {% x %}\"\n"
        "unset server managers\ndelete node node2\nset node node3 properties = on,010"
    )
    before = cluster.run("qmgr", "-c", "p s", "-c", "p n @default").stdout
    files = lab.files()
    lab.do("capture", "--dry-run")
    assert lab.files() == files
    lab.do("capture")
    assert lab.torsion("diff").status == 0
    assert lab.apply_to(cluster) == "queue in: started = False\n"
    after = cluster.run("qmgr", "-c", "p s", "-c", "p n @default").stdout
    assert after.replace("set queue in started = False\n", "") == before
    assert not list(Path().rglob("ran"))


def test_capture_does_not_undo_an_edit_that_waits_for_a_run(lab, cluster):
    waiting = QUEUES.replace("40", "70").replace("course: *batch", "long:")
    lab.write(waiting, QUEUES_FILE)
    cluster.qmgr("create node stranger")
    said = lab.do("capture")
    cluster.qmgr("delete node stranger")
    assert lab.read(QUEUES_FILE) == waiting
    assert "torsion node add stranger" in said


def test_capture_keeps_a_template_from_being_overwritten(lab, cluster):
    lab.write('pbs_np: "{{ 8 * 8 }}"\n', FAT_FILE)
    cluster.qmgr("set node fat np = 2")
    assert "pbs_np is a template" in lab.refused("capture")


def test_a_named_object_goes_from_qmgr_to_the_inventory_and_back(lab, cluster):
    cluster.qmgr("create resource scratch type=size,flag=nh")
    assert "set resource scratch flag = nh\n" in cluster.run("qmgr", "-c", "p s").stdout
    assert "resource scratch: only on the server" in lab.torsion("diff").out
    lab.do("capture")
    cluster.qmgr("set resource scratch type = long")
    assert "resource scratch type: inventory size, server long" in lab.torsion("diff").out
    lab.apply_to(cluster)
    assert "\ttype = size\n" in cluster.run("qmgr", "-c", "list resource").stdout
    cluster.qmgr("delete resource scratch")
    lab.do("capture")
    assert lab.torsion("diff") == (0, "", "")


def test_a_nodes_resources_are_compared_and_captured_for_that_node_alone(lab, cluster):
    cluster.qmgr(
        "create resource ssd type=boolean,flag=h\n"
        'set node node2 resources_available.ssd=t,resources_available.gpu_type="a100,ampere"\n'
        "set node fat queue = course"
    )
    assert (
        "node2 resources_available.ssd: inventory (unset), server True" in lab.torsion("diff").out
    )
    lab.do("capture")
    assert lab.torsion("diff") == (0, "", "")
    assert [host.name for host in lab.site().nodes if host.attributes] == ["node2", "fat"]
    assert lab.apply_to(cluster) == ""
    cluster.qmgr("unset node node2 resources_available.ssd")
    lab.do("capture")
    assert lab.site().host("node2").attributes == {"resources_available.gpu_type": "a100,ampere"}
