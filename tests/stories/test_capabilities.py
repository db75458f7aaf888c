"""The operator can see what each daemon has announced."""

from tests.support.cluster import until
from tests.support.store import logged
from torsion.protocol.capabilities import OWN_CAPABILITIES

ANNOUNCED = " ".join(OWN_CAPABILITIES)


def test_pbsnodes_shows_a_nodes_capabilities(cluster):
    assert f"capabilities={ANNOUNCED}" in cluster.run("pbsnodes", "node1").stdout


def test_the_servers_log_shows_the_schedulers_capabilities(cluster):
    until(lambda: f"pbs_sched;has the capabilities: {ANNOUNCED}" in logged(cluster, "server_logs"))
