"""What each daemon holds."""

from contextlib import suppress

from testhosts.machine import LabError
from tests.soak.cluster import REDIS
from tests.soak.evidence import Memory
from torsion.bus import redis_keys

_EVENT_LOG_BYTES = 64 << 20  # any more would be a leak
_LEASES = {"pbs_server": redis_keys.LEASE, "pbs_sched": redis_keys.SCHEDULER_LEASE}


def samples(cluster, host, jobs):
    """None of what a fault has just taken away."""
    with suppress(LabError, OSError, KeyError, IndexError, ValueError):
        for daemon, pid in cluster.daemons(host).items():
            if daemon == REDIS:
                yield Memory(host, daemon, pid, jobs, *_of_redis(cluster, host))
            else:
                status = cluster.path(host, f"/proc/{pid}/status").read_text()
                used = int(status.partition("RssAnon:")[2].split()[0]) << 10
                yield Memory(host, daemon, pid, jobs, used, leads=_leads(cluster, host, daemon))


def _leads(cluster, host, daemon):
    return daemon in _LEASES and host in cluster.redis(host, "GET", _LEASES[daemon]).split()


def _of_redis(cluster, head):
    """Without the buffer for replicas and the event log, which each fill up to a fixed size."""
    facts = cluster.redis_facts(head)
    used = int(facts["used_memory"]) - int(facts["mem_total_replication_buffers"])
    events = int(cluster.redis(head, "MEMORY", "USAGE", "events", "SAMPLES", "0"))
    history = int(cluster.redis(head, "GET", "history-bytes").strip() or 0)
    return used - min(events, _EVENT_LOG_BYTES), history
