"""The steps of a run. They are soft state while a part runs, and are stored when it ends."""

from msgspec.structs import replace

from torsion.model.errors import Code, Refused
from torsion.model.job.run import Part, PartState, Run
from torsion.model.job.step import NUMBERS_PER_PART, Step, has_own_record
from torsion.protocol.mom import PartReport
from torsion.server.core.state import ServerState


def note_report(state: ServerState, node: str, report: PartReport) -> None:
    if report.steps and (beat := state.soft_state.heartbeats.get(node)):
        beat.steps[report.run] = report.steps


def last_steps(state: ServerState, run: Run, part: Part) -> tuple[Step, ...]:
    """Returns the part's share of each step, as its node last reported it."""
    beat = state.soft_state.heartbeats.get(part.node)
    if part.state is PartState.ENDED or not beat:
        return part.steps
    return beat.steps.get(run.id, part.steps)


def with_live_steps(state: ServerState, run: Run) -> Run:
    """Returns a live run with its steps so far, to be shown and not stored."""
    found = [last_steps(state, run, part) for part in run.parts]
    if not any(found):
        return run
    parts = (replace(part, steps=steps) for part, steps in zip(run.parts, found, strict=True))
    return replace(run, parts=tuple(parts))


def node_to_signal(state: ServerState, run: Run, step: int | None) -> str:
    """Returns the node that numbered the step. Raises Refused if no such step is running."""
    if step is None:
        return run.parts[0].node
    known = with_live_steps(state, run).steps
    index = step // NUMBERS_PER_PART
    if has_own_record(step, len(run.parts)):
        is_running = any(each.number == step and not each.ended_at for each in known)
    else:  # Only the node knows whether it runs, and ignores the signal if it does not.
        is_running = bool(known)
    if not (is_running and 0 <= index < len(run.parts)):
        raise Refused(Code.BAD_STATE, f"the job has no running step {step}")
    return run.parts[index].node
