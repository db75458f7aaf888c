"""The metrics that have series for each node, queue or user."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate

from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric

from torsion.model.job.job import JobState
from torsion.protocol.client.replies import ClusterCounts, NodeRow
from torsion.protocol.client.workload import WAIT_BOUNDS_SECONDS, Waits, WorkloadPage
from torsion.web.stats.cluster_counts import cores_by_state, gpus_by_state, work_in


def gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"torsion_{name}", meaning, labels=[label])
    for word, value in values.items():
        family.add_metric([word], value)
    return family


def gauge_by_state(
    name: str, meaning: str, label: str, values: Mapping[str, Mapping[str, int]]
) -> Metric:
    family = GaugeMetricFamily(f"torsion_{name}", meaning, labels=[label, "state"])
    for word, counts in values.items():
        for state, count in counts.items():
            family.add_metric([word, state], count)
    return family


def of_each_node(nodes: list[NodeRow]) -> Iterator[Metric]:
    rows = {row.node.name: row for row in nodes}
    serving = {name: row.node.in_service for name, row in rows.items()}
    yield gauge("node_in_service", "Whether the node takes jobs.", "node", serving)
    cores = {name: cores_by_state(row) for name, row in rows.items()}
    yield gauge_by_state("node_cores", "The node's slots.", "node", cores)
    gpus = {name: gpus_by_state(row) for name, row in rows.items()}
    yield gauge_by_state("node_gpus", "The node's GPUs.", "node", gpus)
    memory = {name: row.node.memory for name, row in rows.items()}
    yield gauge("node_memory_bytes", "The memory that jobs may have.", "node", memory)
    assigned = {name: sum(job.memory for job in row.jobs) for name, row in rows.items()}
    yield gauge("node_memory_assigned_bytes", "The memory that jobs asked for.", "node", assigned)
    loads = {}
    for name, row in rows.items():
        with suppress(KeyError, ValueError):  # A node that is down has no status.
            loads[name] = float(row.status["loadave"])
    yield gauge("node_load", "The node's load average.", "node", loads)


def of_workload(queues: list[str], pages: list[WorkloadPage]) -> Iterator[Metric]:
    work = [each for page in pages for each in page.work]
    for name, field in (("cores", "slots"), ("gpus", "gpus")):
        by_queue, by_user = Counter(dict.fromkeys(queues, 0)), Counter[str]()
        for each in work:
            by_queue[each.queue] += getattr(each, field)
            by_user[each.user] += getattr(each, field)
        by_user.pop("", None)
        yield gauge(f"queue_{name}", "What the queue's jobs hold.", "queue", by_queue)
        yield gauge(f"user_{name}", "What the user's jobs hold.", "user", by_user)
    states: dict[str, Counter[JobState]] = defaultdict(Counter)
    longest = dict.fromkeys(queues, 0.0)
    for each in work:
        states[each.user].update(each.states)
        longest[each.queue] = max(longest.get(each.queue, 0.0), each.longest_wait)
    jobs = {user: work_in(ClusterCounts(counts)) for user, counts in states.items() if user}
    yield gauge_by_state("user_jobs", "The user's unfinished jobs.", "user", jobs)
    meaning = "The longest wait of a job that is free to start."
    yield gauge("queue_longest_wait_seconds", meaning, "queue", longest)
    yield _wait_histogram(queues, pages[-1].waits)


def _wait_histogram(queues: list[str], waits: Mapping[str, Waits]) -> Metric:
    meaning = "How long jobs waited for their first start."
    family = HistogramMetricFamily("torsion_wait_seconds", meaning, labels=["queue"])
    bounds = [*map(str, WAIT_BOUNDS_SECONDS), "+Inf"]
    for queue in queues:
        own = waits.get(queue) or Waits()
        buckets = list(zip(bounds, accumulate(own.counts), strict=True))
        family.add_metric([queue], buckets, own.seconds)
    return family
