"""The playbooks for a live cluster, while another head than the first leads."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from testhosts import lab
from testhosts.host import Host
from tests.support.cluster import until
from tests.support.failover import (
    ACCOUNTING,
    HEADS,
    await_health,
    await_same_accounting,
    fault,
    gather_lead,
    make_primary,
    others,
    submitting,
)
from tests.support.lab import job, on
from tests.support.operating import NEXT, Gated, next_version_in, out_of_service, password_of


@pytest.fixture(autouse=True)
def first_head_follows():
    if await_health() == "head":
        make_primary("head2")


def outlives_its_leader():
    leader = gather_lead()
    with submitting() as submitter, fault("freeze", leader) as began:
        submitter.served_after(began)


def admitting(node):
    listed = f"grep -q '^user host:{node} ' /etc/torsion/redis/users.acl"
    return [head for head in HEADS if not on(head, listed, check=False).returncode]


def test_nodes_drain_and_queues_change_for_every_head(site):
    site.play("drain", nodes="node2")
    assert set(out_of_service()) == {"node2"}
    site.play("resume")
    with site.editing() as inventory:
        queue = inventory["all"]["vars"]["pbs_queues"]["batch"]
        queue["Priority"] = priority = queue["Priority"] + 1
    site.play("reconfigure")
    outlives_its_leader()
    for head in HEADS:
        assert f"batch Priority = {priority}" in on(head, "qmgr -c 'p s'").stdout
        on(head, "torsion diff; torsion report | grep alice")
    site.torsion("doctor")


def test_a_removed_host_stays_out_when_a_head_that_missed_it_comes_to_lead(site):
    absent = others(await_health())[0]
    lab.power_cut(Host("node2"))  # so that it keeps its credential
    with fault("power cut", absent):
        run = site.play("remove_node", nodes="node2", force=True, check=False)
        assert f"{absent} still admits" in run.words
        assert "may still take its old credential" in site.refused("add_node")
    lab.power_on(Host("node2"))
    assert admitting("node2") == [absent]
    make_primary(absent)
    until(lambda: "node2 was removed" in on("node2", "qstat", "alice", check=False).stderr)

    site.play("add_node")
    assert admitting("node2") == list(HEADS)
    on("node2", "qstat", "alice")


def test_the_secret_changes_and_failover_still_works(site):
    before = password_of("head3")
    with submitting():
        site.play("rotate_secrets")
    assert password_of("head3") != before
    outlives_its_leader()


def test_an_upgrade_goes_on_when_a_head_loses_its_power_and_all_go_back_together(site, tmp_path):
    later = {"PYTHONPATH": str(next_version_in(tmp_path))}

    def upgraded():
        return [NEXT in on(head, "readlink /opt/torsion/current").stdout for head in HEADS]

    def has_new_sentinel(head):
        shown = "systemctl show --property=MainPID --value torsion-sentinel"
        return NEXT in on(head, f"cat /proc/$({shown})/maps", check=False).stdout

    assert "the heads change together" in site.refused("upgrade", "--limit=head2", env=later)
    primary = await_health()  # The playbook acts through this head.
    with submitting() as submitter:
        with ThreadPoolExecutor() as pool:
            upgrade = pool.submit(site.play, "upgrade", env=later, check=False)
            until(lambda: upgrade.done() or time.sleep(1) or has_new_sentinel(primary), 600)
            with fault("power cut", primary):
                assert f"Still on the old version: {primary}" in upgrade.result().words
                assert NEXT in on("node2", "readlink /opt/torsion/current").stdout
                submitter.served_after(time.time())
        site.play("upgrade", env=later)
        assert upgraded() == [True] * 3
        assert not out_of_service()
        site.play("rollback", env=later)
        assert upgraded() == [False] * 3


def test_a_backup_replaces_the_store_on_every_head(site, tmp_path):
    finished, waiting = Gated("-l nodes=node1"), Gated("-h -l nodes=node1")
    finished.finish()
    backup = tmp_path / "nightly.tar"
    site.play("backup", backup=backup)
    later = Gated("-h")
    lab.replace(Host("head"))
    assert "jobs and settings of its own" in site.refused("restore", backup=backup)
    site.play("restore", backup=backup, force=True)

    assert on("head", f"qstat {later.id}", check=False).returncode
    assert job(waiting.id)["Hold_Types"] == "uo"
    on("head", f"qrls -h o {waiting.id}")
    outlives_its_leader()
    assert job(waiting.id)["Hold_Types"] == "u"  # the next server does not restore it again
    on("head", f"qrls {waiting.id}")
    waiting.finish()
    await_same_accounting()
    assert on("head", ACCOUNTING).stdout.count(f";E;{finished.id};") == 1
