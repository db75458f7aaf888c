"""Three heads of the previous release are upgraded with jobs running, and taken back."""

import time
from contextlib import contextmanager

from tests.support.failover import HEADS, await_health, fault, gather_lead, submitting
from tests.support.lab import job, on, put, wait_for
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


@contextmanager
def only_its_present_release_starts(head):
    directory = "/etc/systemd/system/pbs_sched.service.d"
    present = on(head, "readlink /opt/torsion/current").stdout.strip()
    check = f"ExecStartPre=/bin/sh -c 'readlink /opt/torsion/current | grep -qx {present}'"
    on(head, f"mkdir {directory}")
    put(head, f"{directory}/refuse.conf", f"[Service]\n{check}\n")
    yield
    on(head, f"rm -r {directory}; systemctl daemon-reload")


def test_the_previous_release_is_upgraded_and_rolled_back_with_jobs_running(site):
    if site.secret.exists():
        site.play("uninstall", nodes="all", purge=True)
    with previous_release() as previous:
        site.play("site", env=previous)
    assert has_numbered_commits() == [False] * 3
    running, held = Gated("-r n -l nodes=node2"), Gated("-h -l nodes=node1")
    wait_for(running.id, "R")

    with submitting() as submitter:
        with only_its_present_release_starts("head3"):
            failed = site.play("upgrade", check=False)
        assert (failed.returncode, "head3 failed" in failed.words) == (2, True)
        assert has_numbered_commits() == [False] * 3
        await_health()
        submitter.served_after(began := time.time())

        site.play("upgrade")
        await_health()
        assert has_numbered_commits() == [True] * 3
        assert serves_libtorque() == {True}
        waits = (e.answered_at - e.asked_at for e in submitter.answers() if e.asked_at > began)
        print(f"the slowest qsub during the upgrade took {max(waits):.1f} s")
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
