"""Handles a submission that is only to be checked, and says where and when it might start."""

from math import inf

from torsion.model.job.ids import JobRef
from torsion.model.job.job import Job
from torsion.model.resources.placement import FreeResources, NodeAllocation, place
from torsion.protocol.client.replies import Forecast
from torsion.protocol.client.requests import TrySubmit
from torsion.server.core.access import Requestor
from torsion.server.core.config.qmgr import DryRun
from torsion.server.core.state import ServerState
from torsion.server.core.submit import submission


def try_submit(state: ServerState, requestor: Requestor, request: TrySubmit) -> Forecast:
    job = state.jobs[JobRef.parse(submission.submit(state, requestor, request).id).number]
    wanted, nodes = state.settings.resources.bind(job.request), state.nodes.values()
    start_at = max(state.now, job.spec.not_before)
    shares = place(wanted, (state.room(node) for node in nodes if node.in_service))
    if shares is None:
        shares = place(wanted, map(FreeResources.whole, nodes)) or ()
        start_at = (
            max([start_at, *(_empty_at(state, share) for share in shares)]) if shares else inf
        )
    raise DryRun(_forecast(job, shares, start_at))


def _empty_at(state: ServerState, share: NodeAllocation) -> float:
    """When the node's runs have all reached their walltimes."""
    ends = [0.0 if state.nodes[share.node].in_service else inf]
    for run_id in state.load(share.node).parts:
        run = state.runs[str(run_id)]
        ends.append(run.started_at + (state.jobs[run_id.job].for_run(run).request.walltime or inf))
    return max(ends)


def _forecast(job: Job, shares: tuple[NodeAllocation, ...], start_at: float) -> Forecast:
    nodes = tuple(share.node for share in shares)
    slots = sum(share.slots for share in shares) or job.request.slots
    return Forecast(job.number, job.queue, slots, nodes, 0.0 if start_at == inf else start_at)
