"""backup and restore."""

from testhosts import lab
from testhosts.host import Host
from tests.support.cluster import until
from tests.support.lab import changed_hosts, job, on, wait_for
from tests.support.operating import Gated, out_of_service, spanning

ACCOUNTING = "cat /var/spool/torque/server_priv/accounting/*"


def number(each):
    return int(each.id.partition(".")[0])


def test_a_bare_head_takes_over_with_jobs_history_and_secret(site, node3, steady, tmp_path):
    finished = Gated()
    finished.finish()
    deleted = Gated("-h")
    on("head", f"qalter -h o {deleted.id}; qdel {deleted.id}")  # it ends with an operator's hold
    until(lambda: f";E;{finished.id};" in on("head", ACCOUNTING).stdout)
    on("head", "qmgr -c 'set server comment = \"set by hand\"'")
    backup = tmp_path / "nightly.tar"
    site.foretell("backup", backup=backup)
    site.play("backup", "--limit=node1", backup=backup)
    assert backup.stat().st_mode & 0o777 == 0o600
    assert "jobs and settings of its own" in site.refused("restore", backup=backup)
    unknown = Gated("-l nodes=node3", then="echo left alone")
    wait_for(unknown.id, "R")

    lab.replace(Host("head"))
    assert "no head has that server's data" in site.refused("site")
    secret = site.secret.read_text().strip()
    site.secret.unlink()
    foretold = site.foretell("restore", backup=backup)
    run = site.play("restore", backup=backup)

    assert changed_hosts(foretold) == changed_hosts(run)
    assert secret not in foretold.stdout + run.stdout
    assert "WARNING" not in run.stdout
    assert site.secret.read_text().strip() == secret
    assert (job(finished.id)["exit_status"], job(steady[1].id)["job_state"]) == ("0", "H")
    assert on("head", ACCOUNTING).stdout.count(f";E;{finished.id};") == 1
    assert "set by hand" in on("head", "qmgr -c 'p s'; qmgr -c 'unset server comment'").stdout
    until(lambda: not out_of_service())
    fresh = Gated()
    fresh.finish()
    assert number(fresh) > number(unknown) + 1000
    assert spanning("node1", "node2") == {"node1", "node2"}
    unknown.let_go()
    until(lambda: unknown.output() == "left alone\n")

    on("head", "qrls -h o $(qselect -h o -s EHRS)")
    assert "restored here already" in site.play("restore", "--limit=head", backup=backup).words
