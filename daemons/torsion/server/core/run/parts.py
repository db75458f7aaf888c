"""Finding and replacing the parts of a run."""

from msgspec.structs import replace

from torsion.model.errors import listed
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.run import Part, Run
from torsion.model.job.states import LIVE_PART_STATES
from torsion.protocol.mom import ModifyRun
from torsion.server.core.state import ServerState


def job_of(state: ServerState, run: Run) -> Job:
    """Returns the run's job, with the resources of the run's own task."""
    return state.jobs[run.id.job].for_run(run)


def live_parts(run: Run) -> list[Part]:
    return [part for part in run.parts if part.state in LIVE_PART_STATES]


def find_live_part(state: ServerState, run_id: RunId, node: str) -> tuple[Run, Part] | None:
    part = state.load(node).parts.get(run_id)
    if part is None or part.state not in LIVE_PART_STATES:
        return None
    return state.runs[str(run_id)], part


def with_parts(run: Run, *changed: Part) -> Run:
    if len(run.parts) == len(changed) == 1:
        return replace(run, parts=changed)
    by_node = {part.node: part for part in changed}
    return replace(run, parts=tuple(by_node.get(part.node, part) for part in run.parts))


def order_modify(state: ServerState, run: Run, part: Part) -> None:
    """Tells a node the run's current limits, and whether the run is suspended."""
    resources = job_of(state, run).spec.resources
    state.order(part.node, ModifyRun(run.id, run.suspended, resources))


def nodes_of(run: Run) -> str:
    return listed(part.node for part in run.parts)
