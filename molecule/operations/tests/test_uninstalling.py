"""uninstall."""

import pytest

from testhosts import lab
from testhosts.host import Host
from tests.support.cluster import until
from tests.support.lab import changed_hosts, job, on, wait_for
from tests.support.operating import Gated, daemons, files_on, out_of_service, remains_on

HOSTS = ("head", "node1", "node2", "node3")
ACCOUNTING = "cat /var/spool/torque/server_priv/accounting/*"
SET_ASIDE = "/etc/hosts /etc/ssh /etc/pam.d/sshd /etc/torsion /usr/local/bin /opt /var/spool/torque"
# Its setting, and its process, since a restart can end every desktop session.
LOGIND = """
busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager \
    RemoveIPC && systemctl show --property=MainPID systemd-logind"""
TORQUE = """
mkdir -p /var/spool/torque/mom_priv && echo '$pbsserver old' > /var/spool/torque/mom_priv/config
echo 'Torque' > /usr/local/bin/qsub
"""


def test_a_node_is_left_as_it_was_found(site, node3, steady):
    lab.replace(Host("node3"))
    on("node3", TORQUE)
    before = files_on("node3", SET_ASIDE)
    logind = on("node3", LOGIND).stdout
    site.play("site", "--limit=node3")
    assert on("node3", LOGIND).stdout == logind.replace("true", "false")
    others = daemons(*HOSTS[:3]), files_on("node1"), files_on("node2")

    site.foretell("uninstall", nodes="node3", hosts=("head", "node3"))
    site.play("uninstall", nodes="node3", purge=True)

    assert (daemons(*HOSTS[:3]), files_on("node1"), files_on("node2")) == others
    assert on("node3", LOGIND).stdout == logind
    after = files_on("node3", SET_ASIDE)
    assert not before - after
    assert not [line for line in after - before if "/var/spool/torque/" not in line]
    on("node3", "! id torsion-authd && id alice && test ! -e /var/lib/torsion")
    assert not on("node3", "systemctl list-unit-files | grep -E 'pbs|trq'", check=False).stdout
    site.play("add_node")
    assert not out_of_service()


def test_it_refuses_under_jobs_unless_told_and_the_data_outlasts_it(site, node3):
    running = Gated("-q steady", "bob")
    wait_for(running.id, "R")
    queued = Gated("-q steady", "bob")
    assert running.id in site.refused("uninstall", nodes="all")
    assert not out_of_service()

    site.play("uninstall", nodes="all", force=True)
    assert not "".join(map(remains_on, HOSTS))
    assert "enabled" not in on("head", "systemctl is-enabled redis-server", check=False).stdout
    assert not changed_hosts(site.play("uninstall", nodes="all"))

    site.play("site")
    until(lambda: not out_of_service())
    running.let_go()
    assert (wait_for(running.id)["exit_status"], job(running.id)["start_count"]) == ("0", "2")
    queued.finish()


@pytest.mark.parametrize("uninstalled_before", [False, True])
def test_a_purge_leaves_a_backup_that_restores_or_does_not_happen(
    site, node3, tmp_path, uninstalled_before
):
    finished, held = Gated(), Gated("-h")
    finished.finish()
    until(lambda: f";E;{finished.id};" in on("head", ACCOUNTING).stdout)
    if uninstalled_before:
        site.play("uninstall", nodes="all")
    (tmp_path / "file").touch()
    assert "torsion_nodes=all" in site.refused("uninstall", purge=True)
    said = site.refused("uninstall", nodes="all", purge=True, backup=tmp_path / "file/folder")
    assert "nothing was purged" in said

    site.play("uninstall", nodes="all", purge=True, backup=tmp_path)

    on("head", "test ! -e /var/lib/torsion-redis/appendonlydir")
    (backup,) = tmp_path.glob("*.tar")
    assert not changed_hosts(site.play("uninstall", nodes="all", purge=True))
    site.play("restore", backup=backup)
    until(lambda: not out_of_service())
    assert f";E;{finished.id};" in on("head", ACCOUNTING).stdout
    on("head", f"qrls -h uo {held.id}")
    held.finish()
