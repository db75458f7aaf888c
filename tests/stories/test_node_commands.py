"""momctl and pbs_tmrsh, as people type them."""

import os

import pytest

from tests.support.nodes import home, run_job


@pytest.mark.parametrize("words", ["-d3", "-d 3", "-Cd3", "-d1"])
def test_momctl_takes_its_level_as_torque_does(cluster, words):
    assert "Spool Id" in cluster.run("momctl", *words.split(), "-h", "node1").stdout


@pytest.mark.parametrize("words", ["-d0", "-d", "-dC"])
def test_at_level_0_momctl_leaves_the_settings_out(cluster, words):
    shown = cluster.run("momctl", words, "-h", "node1").stdout
    assert ("Health:" in shown, "Spool Id" in shown) == (True, False)


def test_pbs_tmrsh_refuses_to_run_as_another_user(cluster):
    script = """me=$(id -un)
    pbs_tmrsh -l "$me" localhost echo own; pbs_tmrsh "$me@localhost" echo own
    pbs_tmrsh -l somebody localhost echo other; echo $?
    pbs_tmrsh carol@ad.example.com@localhost echo other; echo $?"""
    job = run_job(cluster, script, "-o", "as-whom", "-e", "as-whom.err")
    assert job["exit_status"] == "0"
    assert (cluster.work / "as-whom").read_text().split() == ["own", "own", "255", "255"]
    assert "cannot run as carol@ad.example.com\n" in (cluster.work / "as-whom.err").read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may ask")
def test_root_on_a_node_asks_its_own_pbs_mom_while_the_server_is_away(cluster):
    # As on a real node, trqauthd and pbs_mom then have one home.
    (private := cluster.dir / "server/mom_priv").symlink_to(home(cluster) / "mom_priv")
    impatient = {"PBS_CLIENTRETRY": "0"}
    cluster.kill("redis")
    try:
        shown = cluster.run("momctl", "-C", "-d3", "-q", "ncpus", env=impatient).stdout
        assert all(text in shown for text in ("Host: node1", "Spool Id", "'ncpus=", "cycled"))
        assert (private / "control").stat().st_mode & 0o077 == 0
        other = cluster.run("momctl", "-d3", env=impatient, user="nobody", check=False)
        assert "cannot connect to server" in other.stderr
        cluster.kill("pbs_mom@node1")
        assert "cannot connect to MOM" in cluster.run("momctl", "-d3", check=False).stderr
    finally:
        private.unlink()
        cluster.up()
