"""Counts the whole cluster's cores and jobs, for the chart and the metrics."""

from torsion.client.cluster import NodeState
from torsion.model.job.job import JobState
from torsion.protocol.client.replies import ClusterCounts, Description, NodeRow
from torsion.protocol.client.requests import Describe
from torsion.web.api.server_client import ServerClient

_PATIENCE_SECONDS = 0.5  # The daemon cannot stop while a sample is under way.
USE_STATES = ("busy", "idle", "out_of_service")


def busy_cores(row: NodeRow) -> int:
    if "job-exclusive" in row.states:
        return row.node.np
    return len({slot for job in row.jobs for slot in job.slots})


def busy_gpus(row: NodeRow) -> int:
    return len({gpu for job in row.jobs for gpu in job.gpus})


def cores_by_state(row: NodeRow) -> dict[str, int]:
    busy = busy_cores(row)
    return _by_state(row, row.node.np, busy, row.node.np - busy)


def gpus_by_state(row: NodeRow) -> dict[str, int]:
    """A GPU that has failed or is missing is out of service, even on a healthy node."""
    taken = {gpu for job in row.jobs for gpu in job.gpus}
    idle = len(set(row.node.gpu_numbers[: row.node.usable_gpus]) - taken)
    return _by_state(row, row.node.gpus, len(taken), idle)


def _by_state(row: NodeRow, total: int, busy: int, idle: int) -> dict[str, int]:
    idle = max(0, idle) if row.node.in_service else 0
    return dict(zip(USE_STATES, (busy, idle, max(0, total - busy - idle)), strict=True))


def node_state(row: NodeRow) -> NodeState:
    """A node that an operator took out counts as offline even if it is down, so no alert fires."""
    if not row.node.in_service:
        return "offline" if row.node.offline else "down"
    return "full" if "job-exclusive" in row.states else "busy" if row.jobs else "idle"


def work_in(counts: ClusterCounts) -> dict[str, int]:
    def count(*states: JobState) -> int:
        return sum(counts.states.get(state, 0) for state in states)

    return {
        "running": count(JobState.RUNNING, JobState.EXITING),
        "suspended": count(JobState.SUSPENDED),
        "queued": count(JobState.QUEUED),
        "held": count(JobState.HELD),
        "waiting": count(JobState.WAITING),
    }


def load_of(description: Description, nodes: list[NodeRow]) -> dict[str, float]:
    return {
        "cores": sum(row.node.np for row in nodes),
        "cores_in_service": sum(row.node.np for row in nodes if row.node.in_service),
        "cores_busy": sum(map(busy_cores, nodes)),
        **work_in(description.counts_by_queue[""]),
    }


def sample_load(socket: str) -> tuple[float, dict[str, float]]:
    """Returns the server's time and the load. Raises Failure or Refused.

    It asks as the daemon's own account, which sees no more than any user does.
    """
    server = ServerClient(socket, "", _PATIENCE_SECONDS)
    description = server.ask(Describe(), Description)
    return description.now, load_of(description, server.nodes())
