"""The resources that runs have used: so far, for qstat, and in all, to charge for them."""

from msgspec.structs import replace

from torsion.model.job.job import Job
from torsion.model.job.run import EndKind, Obit, Part, PartState, Run, Usage
from torsion.model.sharing import ledger
from torsion.server.core.state import ServerState


def with_last_usage(state: ServerState, run: Run, part: Part) -> Part:
    """Returns the part with the usage that its node's last heartbeat gave, if it has not ended."""
    beat = state.soft_state.heartbeats.get(part.node)
    known = beat.usage.get(run.id) if beat and part.state is not PartState.ENDED else None
    return replace(part, usage=known) if known else part


def usage_so_far(state: ServerState, run: Run) -> Usage:
    return sum((with_last_usage(state, run, part).usage for part in run.parts), Usage())


def live_usage(state: ServerState, run: Run) -> Usage:
    """Returns the usage so far, with a walltime that is as of now and not of the last heartbeat."""
    usage = usage_so_far(state, run)
    if run.suspended or run.obit:
        return usage
    return replace(usage, walltime=max(0.0, state.now - run.started_at - run.paused_seconds))


def settle(state: ServerState, job: Job, run: Run, obit: Obit) -> Run:
    """Charges a run that has ended to fair share and to its account, and returns it as charged.

    This is committed with the removal of the run, which frees what it reserved. So it happens once.
    """
    if not (run.began and run.slots) or run.lost_to_preemption or _lost_to_node(state, run, obit):
        return run
    run = with_cost(run, run.usage)
    for row in ledger.closing_rows(state, job, run, state.now):
        state.put(row)
    return run


def with_cost(run: Run, used: Usage) -> Run:
    """The seconds are those of the accounting record, but very many short runs must not be free."""
    return ledger.with_cost(run, max(1, int(used.walltime)))


def _lost_to_node(state: ServerState, run: Run, obit: Obit) -> bool:
    """qdel -p and qrerun -f also end a run as lost, but with no reason, whatever its nodes do."""
    if obit.kind is EndKind.EXITED:
        return False
    return obit.reason is not None or any(state.nodes[part.node].down for part in run.parts)
