"""Describes nodes for pbsnodes, and the queues and the server for qstat and qmgr."""

from itertools import islice

from msgspec.structs import replace

from torsion import __version__
from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Node
from torsion.protocol.client.replies import ClusterCounts, Description, NodeJob, NodePage, NodeRow
from torsion.protocol.client.requests import Describe, ListNodes
from torsion.server.core.access import Requestor, find_node
from torsion.server.core.indexes import WHOLE_SERVER
from torsion.server.core.nodes.heartbeats import hardware_difference
from torsion.server.core.queries import comments
from torsion.server.core.state import NEXT_JOB, ServerState

_PAGE_NODES = 100


def list_nodes(state: ServerState, requestor: Requestor, query: ListNodes) -> NodePage:
    names = query.names or state.nodes
    first = min(max(0, query.cursor), len(names))
    last = first + _PAGE_NODES
    rows = [_node_row(state, find_node(state, name)) for name in islice(names, first, last)]
    return NodePage(state.site.name, state.now, rows, last if last < len(names) else None)


def _node_row(state: ServerState, node: Node) -> NodeRow:
    states = ["down"] * bool(node.down or node.fault) + ["offline"] * node.offline
    if not state.room(node).slots:
        states.append("job-exclusive")
    jobs = tuple(
        NodeJob(
            state.id_of(state.jobs[run_id.job], run_id.member),
            part.slots,
            part.gpus,
            part.memory,
            state.runs[str(run_id)].suspended,
        )
        for run_id, part in sorted(state.load(node.name).parts.items(), key=lambda i: i[1].slots)
        if part.slots
    )
    assigned = {
        name: state.settings.resources.shown(name, most - state.unused(node).left(name))
        for name, most in node.stock.items()
        if name in node.resources
    }
    row = NodeRow(node, tuple(states or ["free"]), comments.why_out(node), jobs, assigned=assigned)
    beat = state.soft_state.heartbeats.get(node.name)
    if beat is None or node.down:
        return row
    status = {"rectime": str(int(beat.at))} | beat.status
    if beat.capabilities:
        status["capabilities"] = " ".join(beat.capabilities)
    if warning := hardware_difference(node):
        status.setdefault("message", sentence(warning))
    return replace(row, status=status, clock_offset=beat.clock_offset, warning=warning)


def describe(state: ServerState, requestor: Requestor, query: Describe) -> Description:
    index, settings = state.index, state.settings
    values = settings.values | {NEXT_JOB: str(state.next_job_number)}
    return Description(
        server=state.site.name,
        host=state.site.host,
        version=__version__,
        now=state.now,
        settings=replace(settings, values=values, declared=()),
        queues=sorted(state.queues.values(), key=lambda queue: queue.position),
        counts_by_queue={
            name: ClusterCounts(dict(+index.states[name]), dict(+index.assigned[name]))
            for name in (WHOLE_SERVER, *state.queues)
        },
        reservations=sorted(
            (each.occurrence(state.now) for each in state.reservations.values()),
            key=lambda each: each.start,
        ),
        scheduler_running=state.soft_state.scheduler_running(state.seconds_since_load),
        role=requestor.role.name.lower(),
        caller=requestor.identity.user,
    )
