"""The figures of the whole cluster, for the chart and the metrics."""

from torsion.client.cluster import NodeState
from torsion.commands.framework.call import Failure
from torsion.model.errors import Refused
from torsion.model.job.job import JobState
from torsion.protocol.client.replies import ClusterCounts, Description, NodeRow
from torsion.protocol.client.requests import Describe
from torsion.web.api.server_client import ServerClient
from torsion.web.stats.load_history import LoadHistory

_PATIENCE_SECONDS = 0.5  # the daemon's stop waits for a sample that is under way


def busy_cores(row: NodeRow) -> int:
    if "job-exclusive" in row.states:
        return row.node.np
    return len({slot for tenant in row.tenants for slot in tenant.slots})


def busy_gpus(row: NodeRow) -> int:
    return len({gpu for tenant in row.tenants for gpu in tenant.gpus})


def node_state(row: NodeRow) -> NodeState:
    """A node that an operator took out is offline even if it is down too: no cause for alarm."""
    if not row.node.in_service:
        return "offline" if row.node.offline else "down"
    return "full" if "job-exclusive" in row.states else "busy" if row.tenants else "idle"


def work_in(census: ClusterCounts) -> dict[str, int]:
    def count(*states: JobState) -> int:
        return sum(census.states.get(state, 0) for state in states)

    return {
        "running": count(JobState.RUNNING, JobState.SUSPENDED, JobState.EXITING),
        "queued": count(JobState.QUEUED),
        "held": count(JobState.HELD, JobState.WAITING),
    }


def load_of(description: Description, nodes: list[NodeRow]) -> dict[str, float]:
    return {
        "cores": sum(row.node.np for row in nodes),
        "cores_in_service": sum(row.node.np for row in nodes if row.node.in_service),
        "cores_busy": sum(map(busy_cores, nodes)),
        **work_in(description.census[""]),
    }


def sample_into(history: LoadHistory, socket: str) -> str:
    """Returns what went wrong, if anything."""
    try:
        asker = ServerClient(socket, "", _PATIENCE_SECONDS)
        description = asker.ask(Describe(), Description)
        history.add(description.now, load_of(description, asker.nodes()))
    except (Failure, Refused) as error:
        return str(error)
    return ""
