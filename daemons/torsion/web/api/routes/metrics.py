"""Metrics for Prometheus. No label names a job, so the series do not grow with the work."""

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
from torsion.protocol.client.workload import ListWorkload, WorkloadPage
from torsion.web.auth import UserClient
from torsion.web.stats.cluster_counts import (
    USE_STATES,
    cores_by_state,
    gpus_by_state,
    node_state,
    work_in,
)
from torsion.web.stats.metric_families import gauge, gauge_by_state, of_each_node, of_workload

router = APIRouter()


@router.get("/metrics", include_in_schema=False)
def get_metrics(server: UserClient) -> Response:
    description, nodes = server.ask(Describe(), Description), server.nodes()
    text = generate_latest(_ClusterCollector(description, nodes, _workload(server)))
    return Response(text, media_type="text/plain; version=0.0.4")


def _workload(server: UserClient) -> list[WorkloadPage]:
    pages = [server.ask(ListWorkload(), WorkloadPage)]
    while (cursor := pages[-1].cursor) is not None:
        pages.append(server.ask(ListWorkload(cursor), WorkloadPage))
    return pages


@dataclass(frozen=True)
class _ClusterCollector(Collector):
    server: Description
    nodes: list[NodeRow]
    workload: list[WorkloadPage]

    def collect(self) -> Iterator[Metric]:
        yield from self._of_server()
        yield from self._of_queues()
        yield from self._of_nodes()
        yield from of_each_node(self.nodes)
        yield from of_workload([queue.name for queue in self.server.queues], self.workload)

    def _of_server(self) -> Iterator[Metric]:
        server, settings = self.server, self.server.settings
        yield gauge("info", "The server's version.", "version", {server.version: 1})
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
        jobs = {queue.name: work_in(self.server.counts_by_queue[queue.name]) for queue in queues}
        yield gauge_by_state("jobs", meaning, "queue", jobs)
        for flag, meaning in (("enabled", "accepts"), ("started", "starts")):
            flags: dict[str, int] = {queue.name: queue.flag(flag) for queue in queues}
            yield gauge(f"queue_{flag}", f"Whether the queue {meaning} jobs.", "queue", flags)

    def _of_nodes(self) -> Iterator[Metric]:
        states = dict.fromkeys(get_args(NodeState), 0) | Counter(map(node_state, self.nodes))
        yield gauge("nodes", "Compute nodes.", "state", states)
        cores, gpus = (Counter(dict.fromkeys(USE_STATES, 0)) for _ in range(2))
        for row in self.nodes:
            cores.update(cores_by_state(row))
            gpus.update(gpus_by_state(row))
        yield gauge("cores", "The nodes' slots.", "state", cores)
        yield gauge("gpus", "The nodes' GPUs.", "state", gpus)
