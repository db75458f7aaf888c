"""What each daemon holds."""

from contextlib import suppress

from testhosts.machine import LabError
from tests.soak.cluster import REDIS
from tests.soak.evidence import Memory

_EVENT_LOG_BYTES = 64 << 20  # any more would be a leak


def samples(cluster, host, jobs):
    """None of what a fault has just taken away."""
    with suppress(LabError, KeyError, ValueError):
        for daemon, pid in cluster.daemons(host).items():
            if daemon == REDIS:
                yield Memory(host, daemon, pid, jobs, *_of_redis(cluster, host))
            else:
                status = cluster.shell(host, f"exec grep RssAnon /proc/{pid}/status")
                yield Memory(host, daemon, pid, jobs, int(status.split()[1]) << 10)


def _of_redis(cluster, head):
    """Without the buffer for replicas and the event log, which each fill up to a fixed size."""
    facts = cluster.redis_facts(head)
    used = int(facts["used_memory"]) - int(facts["mem_total_replication_buffers"])
    events = int(cluster.redis(head, "MEMORY", "USAGE", "events", "SAMPLES", "0"))
    history = int(cluster.redis(head, "GET", "history-bytes").strip() or 0)
    return used - min(events, _EVENT_LOG_BYTES), history
