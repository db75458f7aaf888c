"""The routes for queues, nodes and load."""

from fastapi import APIRouter

from torsion.client.cluster import Load, LoadPoint, Node, NodeList, Period, Queue, QueueList
from torsion.model.job.ids import JobRef
from torsion.protocol.client.replies import Description, NodeRow
from torsion.protocol.client.requests import Describe
from torsion.web.api.to_responses import moment, why
from torsion.web.auth import Context, UserClient
from torsion.web.stats.cluster_counts import busy_cores, busy_gpus, load_of, node_state, work_in
from torsion.web.stats.load_history import PERIODS, POINTS

router = APIRouter(tags=["cluster"])


@router.get("/queues")
def list_queues(server: UserClient) -> QueueList:
    found = server.ask(Describe(), Description)
    queues = [
        Queue(
            name=queue.name,
            default=queue.name == found.settings.text("default_queue"),
            routes=queue.routes,
            enabled=queue.flag("enabled"),
            started=queue.flag("started"),
            resources_default=queue.each("resources_default"),
            resources_max=queue.each("resources_max"),
            **work_in(found.counts_by_queue[queue.name]),
        )
        for queue in found.queues
    ]
    return QueueList(queues=queues)


@router.get("/nodes")
def list_nodes(server: UserClient) -> NodeList:
    return NodeList(nodes=list(map(_node, server.nodes())))


def _node(row: NodeRow) -> Node:
    node, load = row.node, row.status.get("loadave")
    return Node(
        name=node.name,
        state=node_state(row),
        reason=why(row.reason),
        note=node.note,
        properties=list(node.properties),
        cores=node.np,
        cores_busy=busy_cores(row),
        gpus=node.gpus,
        gpus_busy=busy_gpus(row),
        memory_bytes=node.memory,
        memory_assigned_bytes=sum(job.memory for job in row.jobs),
        load_average=float(load) if load else None,
        job_ids=sorted({JobRef.parse(job.job_id).number for job in row.jobs}),
    )


@router.get("/load")
def get_load(server: UserClient, context: Context, period: Period = "hour") -> Load:
    found = server.ask(Describe(), Description)
    points = context.history.points(period, found.now)
    return Load(
        step_seconds=PERIODS[period] // POINTS,
        points=[LoadPoint(at=moment(point.at), **point.values) for point in points],
        current=LoadPoint(at=moment(found.now), **load_of(found, server.nodes())),
    )
