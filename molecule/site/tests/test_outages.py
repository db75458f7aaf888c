"""The file server or the directory goes away and comes back, and nobody has to do anything."""

import time
from contextlib import contextmanager

import pytest

from testhosts import lab
from testhosts.host import Host
from tests.support.operating import daemons
from tests.support.site_hosts import (
    ANA,
    BEN,
    CLEO,
    DEV,
    NODES,
    Job,
    on,
    wait_until_in_service,
    wait_until_out,
)

OUTAGE_S = 60


@pytest.fixture(autouse=True)
def _no_daemon_restarts():
    before = daemons("head", *NODES)
    yield
    assert daemons("head", *NODES) == before


@contextmanager
def frozen(name):
    """For at least a minute, which is longer than any start may take."""
    lab.freeze(Host(name))
    ends = time.monotonic() + OUTAGE_S
    try:
        yield
        time.sleep(max(0, ends - time.monotonic()))
    finally:
        lab.thaw(Host(name))


def running_job(user, node):
    """It writes to its output file all through the outage."""
    script = "until [ -e /run/outage-over ]; do echo tick; sleep 3; done; echo done"
    on(node, "rm -f /run/outage-over")
    started = Job(script, f"-r n -l nodes={node}", user)
    started.wait_until_printed()
    return started


def assert_daemons_answer():
    assert on("head", "timeout 60 qstat -B", "alice").stdout
    for node in NODES:
        assert "does not answer" in on("head", f"timeout 60 momctl -d 0 -h {node}").stdout


def assert_unharmed(running, starting):
    wait_until_in_service()
    for node in NODES:
        on(node, "touch /run/outage-over")
    for each in running:
        assert each.finish().endswith("tick\ndone\n")
        assert each.ended()["start_count"] == "1"
    for each in starting:
        assert each.finish() == "ran\n"


def held_jobs(*users):
    """One on each node for each user. A job that is blamed there can go nowhere else."""
    return [Job("echo ran", f"-h -r n -l nodes={node}", user) for user in users for node in NODES]


def release(jobs):
    on("head", f"qrls {' '.join(each.id for each in jobs)}")


def test_the_file_server_hangs_and_returns():
    running = [running_job(ANA, "node1"), running_job(BEN, "node2")]
    starting = held_jobs(ANA, DEV)  # autofs has yet to mount dev's home on the nodes.
    with frozen("files"):
        release(starting)  # The nodes have not noticed yet.
        wait_until_out("the shared directory /nfs/.* does not answer")
        assert_daemons_answer()
    assert_unharmed(running, starting)


def test_the_heads_nfs_server_restarts_and_opens_no_file_during_its_grace_period():
    starting = held_jobs("alice")
    # The grace period lasts while any client has yet to come back, such as one that is off.
    on("head", "firewall-cmd --add-service=nfs; exportfs 10.77.0.2:/home")
    on("files", "mount --mkdir -t nfs4 10.77.0.10:/home /mnt/head")
    try:
        on("head", "firewall-cmd --remove-service=nfs; systemctl stop nfs-server")
        on("files", "ip route add blackhole 10.77.0.10")
        on("head", "systemctl start nfs-server")
        release(starting)
        assert_unharmed([], starting)
    finally:
        on("files", "umount --force --lazy /mnt/head; ip route del blackhole 10.77.0.10")


def test_the_directory_is_down_for_a_minute():
    running = [running_job(ANA, "node1")]
    starting = held_jobs(CLEO, BEN)
    for node in NODES:  # Their caches forget every user who has no job there.
        on(node, "sssctl cache-remove --override --stop --start")
    wait_until_in_service()
    with frozen("ldap"):
        release(starting)
        wait_until_out("the directory service of lab.example.org does not answer")
        assert_daemons_answer()
        starting.append(Job("echo ran"))  # The head's cache knows ana.
    assert_unharmed(running, starting)
