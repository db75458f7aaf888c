"""Metrics for Prometheus. Labels are queues and fixed words, never users, jobs or nodes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, Response
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from torsion.client.cluster import NodeState
from torsion.protocol.client.replies import Description, NodeRow
from torsion.protocol.client.requests import Describe
from torsion.web.auth import UserClient
from torsion.web.stats.cluster_counts import busy_cores, busy_gpus, node_state, work_in

router = APIRouter()


@router.get("/metrics", include_in_schema=False)
def get_metrics(server: UserClient) -> Response:
    text = generate_latest(_ClusterCollector(server.ask(Describe(), Description), server.nodes()))
    return Response(text, media_type="text/plain; version=0.0.4")


@dataclass(frozen=True)
class _ClusterCollector(Collector):
    server: Description
    nodes: list[NodeRow]

    def collect(self) -> Iterator[Metric]:
        yield from self._of_server()
        yield from self._of_queues()
        yield from self._of_nodes()

    def _of_server(self) -> Iterator[Metric]:
        server, settings = self.server, self.server.settings
        yield _gauge("info", "The server's version.", "version", {server.version: 1})
        for name, meaning, value in (
            ("scheduler_up", "Whether pbs_sched is running.", server.scheduler_running),
            ("scheduling", "The server's attribute scheduling.", settings.flag("scheduling")),
        ):
            yield GaugeMetricFamily(f"torsion_{name}", meaning, value)
        numbers = settings.number("next_job_number") or 0
        yield CounterMetricFamily("torsion_job_numbers", "Rises by one with each job.", numbers)

    def _of_queues(self) -> Iterator[Metric]:
        queues = self.server.queues
        meaning = "Jobs, where an array or a sweep counts by its subtasks."
        jobs = GaugeMetricFamily("torsion_jobs", meaning, labels=["queue", "state"])
        for queue in queues:
            for state, count in work_in(self.server.counts_by_queue[queue.name]).items():
                jobs.add_metric([queue.name, state], count)
        yield jobs
        for flag, meaning in (("enabled", "accepts"), ("started", "starts")):
            flags: dict[str, int] = {queue.name: queue.flag(flag) for queue in queues}
            yield _gauge(f"queue_{flag}", f"Whether the queue {meaning} jobs.", "queue", flags)

    def _of_nodes(self) -> Iterator[Metric]:
        states = dict.fromkeys(get_args(NodeState), 0) | Counter(map(node_state, self.nodes))
        yield _gauge("nodes", "Compute nodes.", "state", states)
        cores, gpus = (dict.fromkeys(("busy", "idle", "out_of_service"), 0) for _ in range(2))
        for row in self.nodes:
            for tally, total, busy in (
                (cores, row.node.np, busy_cores(row)),
                (gpus, row.node.gpus, busy_gpus(row)),
            ):
                tally["busy"] += busy
                tally["idle" if row.node.in_service else "out_of_service"] += max(0, total - busy)
        yield _gauge("cores", "The nodes' slots.", "state", cores)
        yield _gauge("gpus", "The nodes' GPUs.", "state", gpus)


def _gauge(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    gauge = GaugeMetricFamily(f"torsion_{name}", meaning, labels=[label])
    for word, value in values.items():
        gauge.add_metric([word], value)
    return gauge
