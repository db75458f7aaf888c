"""Each firewall admits the cluster's own traffic, and from elsewhere only SSH."""

from testhosts.host import Host
from tests.support.lab import on
from tests.support.site_hosts import ANA, NODES, run_job, wait_on

OUTSIDER = "ldap"
SPARE_PORT = 40123


def reaches(source, target, port):
    connect = f"timeout 20 bash -c ': </dev/tcp/{Host(target).address}/{port}'"
    return on(source, connect, check=False).returncode == 0


def test_only_the_clusters_hosts_reach_redis_and_the_homes():
    for port in (15001, 2049):
        assert reaches("node1", "head", port)
        assert not reaches(OUTSIDER, "head", port)
    assert reaches(OUTSIDER, "head", 22)


def test_any_other_port_is_open_only_from_node_to_node():
    listen = f"systemd-run --unit=spare --socket-property=ListenStream={SPARE_PORT} sleep 600"
    for host in ("head", "node2"):
        on(host, listen)
    try:
        wait_on("node2", f"ss -Hlt sport = :{SPARE_PORT} | grep -q .")
        assert reaches("node1", "node2", SPARE_PORT)
        assert not reaches(OUTSIDER, "node2", SPARE_PORT)
        assert not reaches("node1", "head", SPARE_PORT)
    finally:
        for host in ("head", "node2"):
            on(host, "systemctl stop spare.socket spare.service", check=False)


def test_srun_and_an_interactive_job_get_through():
    assert sorted(run_job("srun hostname", "-l nodes=2").split()) == list(NODES)
    session = "echo 'echo on-$(hostname); exit' | script -qec 'qsub -I -l nodes=node2' /dev/null"
    assert "on-node2" in on("head", session, ANA).stdout
