"""site.yml, as heads come, go and are replaced."""

import time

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
    others,
    submitting,
)
from tests.support.lab import changed_hosts, job, on, wait_for
from tests.support.operating import Gated

SENTINEL_STATE = (
    "grep -E '^sentinel (myid|monitor|config-epoch)' /var/lib/torsion-redis/sentinel.conf"
)


def test_a_run_with_a_head_down_says_so_and_the_next_leaves_the_roles_alone(site):
    leader = gather_lead()
    with fault("power cut", leader):
        run = site.play("site", check=False)
        assert (run.returncode, changed_hosts(run)) == (4, set())
        assert f"{leader} was not reached" in run.words
        assert "this takes all three heads" in site.refused("upgrade")
        site.torsion("diff")
    primary, state = await_health(), [on(head, SENTINEL_STATE).stdout for head in HEADS]
    assert not changed_hosts(site.play("site", "--check"))
    assert not changed_hosts(site.play("site"))
    assert await_health() == primary != leader
    assert [on(head, SENTINEL_STATE).stdout for head in HEADS] == state


def test_the_first_head_is_replaced_and_returns_as_a_replica_with_all_accounting(site):
    with submitting() as submitter:
        lab.replace(Host("head"))
        submitter.served_after(time.time())
        assert "head gets the accounting files" in site.play("site").words
    assert await_health() != "head"
    await_same_accounting()


def test_two_heads_are_replaced_and_the_third_has_every_job(site):
    leader = gather_lead()
    held = Gated("-h -l nodes=node1")
    survivor, lost = others(leader)
    for head in (lost, leader):
        lab.power_cut(Host(head))
    for head in (lost, leader):
        lab.replace(Host(head))
    site.play("site")
    assert await_health() == survivor
    on("head", f"qrls {held.id}")
    held.finish()
    await_same_accounting()


def test_one_head_becomes_three_with_jobs_running_and_queued(site):
    site.play("uninstall", nodes="all", purge=True)
    three = site.inventory.read_text()
    try:
        with site.editing() as inventory:
            for group in ("pbs_servers", "pbs_nodes"):
                for head in HEADS[1:]:
                    del inventory[group]["hosts"][head]
        site.play("site")
    finally:
        site.inventory.write_text(three)
    finished = Gated()
    finished.finish()
    running, queued = (Gated("-q steady -l nodes=node1+node2", "bob") for _ in range(2))
    wait_for(running.id, "R")
    assert "run site.yml to install head2" in site.refused("add_node")

    foretold = site.foretell("site")
    with submitting():
        assert changed_hosts(site.play("site")) == changed_hosts(foretold)

    assert [job(each.id)["job_state"] for each in (running, queued)] == ["R", "Q"]
    with fault("power cut", "head"):
        until(lambda: f";E;{finished.id};" in on("head3", ACCOUNTING).stdout)
        assert running.id in on("head3", "qselect -s R").stdout.split()
    running.finish()
    queued.finish()
    await_same_accounting()
