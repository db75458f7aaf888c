"""What one ordinary user can see, and can do to the others."""

from testhosts.host import Host
from tests.support.lab import on
from tests.support.operating import SSH

LOGS = "/var/spool/torque/*_logs /var/spool/torque/server_priv"
EXEMPT = "sshd -T | grep persourcepenaltyexemptlist"


def test_refused_logins_shut_out_no_host_not_even_a_new_one(site, bare_node3):
    # Of these hosts only node2, with Debian 13, has an sshd that gives penalties.
    assert Host("node3").address not in on("node2", EXEMPT).stdout
    site.list_node3()
    site.play("add_node", "--limit=node3")
    for host in ("head", "node3"):
        refusals = on(host, f"for n in $(seq 8); do {SSH} root@node2 true; done", "alice", False)
        assert refusals.stderr.count("Permission denied") == 8
        assert on(host, f"{SSH} node2 hostname", "bob").stdout == "node2\n"


def test_no_user_reads_the_logs_also_those_that_were_open_before(site):
    for host in ("head", "node1"):
        on(host, "chmod -R go+rX /var/spool/torque/*_logs")
    site.play("site")
    for host in ("head", "node1"):
        files = on(host, f"find {LOGS} -type f", check=False).stdout.split()
        assert files
        assert not on(host, f"cat {' '.join(files)}", "alice", check=False).stdout
    assert not on("head", "journalctl --quiet --unit=torsion-redis", "alice", check=False).stdout
