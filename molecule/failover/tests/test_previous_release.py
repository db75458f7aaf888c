"""Three heads of the previous release are upgraded with jobs running, and taken back."""

import time

from tests.support.failover import HEADS, await_health, fault, gather_lead, submitting
from tests.support.lab import job, on, wait_for
from tests.support.operating import Gated
from tests.support.releases import previous_release


def has_numbered_commits():
    return [not on(head, "torsion heads status", check=False).returncode for head in HEADS]


def serves_libtorque():
    """Returns whether the socket's path is there and its unit runs, on a head and on a node."""
    checks = "test -S /tmp/trqauthd-unix", "systemctl is-active trqauthd.socket"
    hosts = "head", "node1"
    return {not on(host, each, check=False).returncode for host in hosts for each in checks}


def outlives_its_leader(submitter):
    with fault("freeze", gather_lead()) as began:
        submitter.served_after(began)


def test_the_previous_release_is_upgraded_and_rolled_back_with_jobs_running(site):
    site.play("uninstall", nodes="all", purge=True)
    with previous_release() as previous:
        site.play("site", env=previous)
    assert has_numbered_commits() == [False] * 3
    running, held = Gated("-r n -l nodes=node2"), Gated("-h -l nodes=node1")
    wait_for(running.id, "R")

    with submitting() as submitter:
        site.play("upgrade")
        await_health()
        assert has_numbered_commits() == [True] * 3
        assert serves_libtorque() == {True}
        pause = max(each.answered_at - each.asked_at for each in submitter.answers())
        print(f"the slowest qsub during the upgrade took {pause:.1f} s")
        outlives_its_leader(submitter)
        await_health()
        site.play("rollback")
        await_health()
        assert serves_libtorque() == {False}
        outlives_its_leader(submitter)
        await_health()
        site.play("upgrade")
        submitter.served_after(time.time())

    assert [job(each.id)["job_state"] for each in (running, held)] == ["R", "H"]
    on("head", f"qrls {held.id}")
    running.finish()
    held.finish()
