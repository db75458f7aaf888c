"""The routes for queues, accounts, nodes and load."""

from typing import Annotated

from fastapi import APIRouter, Path

from torsion.client.cluster import (
    Account,
    AccountList,
    Load,
    LoadPoint,
    Node,
    NodeList,
    Period,
    Queue,
    QueueList,
)
from torsion.client.forms import Offline
from torsion.model.job.ids import JobRef
from torsion.protocol.client.balances import Balance, BalanceList, ListBalances
from torsion.protocol.client.replies import Description, Done, NodeRow
from torsion.protocol.client.requests import (
    Assignment,
    Configure,
    Describe,
    QmgrCommand,
    QmgrObject,
)
from torsion.web.api.server_client import ServerClient
from torsion.web.api.to_responses import moment, moment_if, why
from torsion.web.auth import Context, UserClient
from torsion.web.stats.cluster_counts import busy_cores, busy_gpus, load_of, node_state, work_in
from torsion.web.stats.load_history import PERIODS, POINTS

# To qmgr, a name that starts with @ means every node.
_NodeName = Annotated[str, Path(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,254}$")]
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


@router.get("/accounts")
def list_accounts(server: UserClient) -> AccountList:
    return AccountList(accounts=list(map(_account, server.ask(ListBalances(), BalanceList).rows)))


def _account(row: Balance) -> Account:
    return Account(
        name=row.account,
        default=row.default,
        budget=None if row.budget is None else row.budget / 3600,
        used=row.used / 3600,
        reserved=row.reserved / 3600,
        available=None if row.available is None else row.available / 3600,
        renews_at=moment_if(row.renews_at),
    )


@router.get("/nodes")
def list_nodes(server: UserClient) -> NodeList:
    return NodeList(nodes=list(map(_node, server.nodes())))


@router.post("/nodes/{node}/offline", status_code=204)
def take_node_offline(server: UserClient, node: _NodeName, form: Offline | None = None) -> None:
    """The node starts no more jobs, and those that it has run on. It needs an operator."""
    note = [Assignment("note", "=", form.note)] if form and form.note else []
    _set(server, node, Assignment("state", "+=", "offline"), *note)


@router.post("/nodes/{node}/online", status_code=204)
def bring_node_online(server: UserClient, node: _NodeName) -> None:
    """Clears the node's offline mark and its note. It needs an operator."""
    _set(server, node, Assignment("state", "-=", "offline"), Assignment("note", ""))


def _set(server: ServerClient, node: str, *assignments: Assignment) -> None:
    server.ask(Configure((QmgrCommand("set", QmgrObject.NODE, (node,), assignments),)), Done)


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
