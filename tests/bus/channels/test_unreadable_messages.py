"""A message from a later release is logged where an operator looks, and harms nothing."""

import msgspec

from tests.support.cluster import until
from tests.support.store import logged, redis_call
from torsion.bus import redis_keys
from torsion.protocol.capabilities import OWN_CAPABILITIES


def publish(cluster, channel, message):
    until(lambda: redis_call(cluster, "PUBLISH", channel, msgspec.msgpack.encode(message)))


def order(tag, capabilities):
    return {"epoch": 1, "serial": 1, "instruction": {"type": tag}, "capabilities": capabilities}


def test_pbs_mom_reports_an_unreadable_order_only_to_a_server_that_can_read_the_report(cluster):
    publish(cluster, redis_keys.to_mom("node1"), order("Hibernate", []))
    publish(cluster, redis_keys.to_mom("node1"), order("Checkpoint", ["other", *OWN_CAPABILITIES]))
    until(lambda: "Checkpoint" in logged(cluster, "server_logs"))
    assert "pbs_mom on node1 ignored an order that it cannot read" in logged(cluster, "server_logs")
    assert "Hibernate" not in logged(cluster, "server_logs")
    assert all(tag in logged(cluster, "mom_logs") for tag in ("Hibernate", "Checkpoint"))
    assert cluster.wait(cluster.submit("true", "-l", "nodes=node1"))["exit_status"] == "0"


def test_the_server_and_the_scheduler_log_what_they_cannot_read(cluster):
    publish(cluster, redis_keys.up("node1"), {"type": "PowerReport"})
    publish(cluster, redis_keys.FROM_SCHEDULER, {"type": "Preemption"})
    publish(cluster, redis_keys.TO_SCHEDULER, {"question": {"type": "Budget"}})
    until(lambda: all(tag in logged(cluster, "server_logs") for tag in ("PowerRep", "Preemption")))
    until(lambda: "Budget" in logged(cluster, "sched_logs"))
    assert cluster.wait(cluster.submit("true"))["exit_status"] == "0"
