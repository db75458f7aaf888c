"""The resources that runs have used: so far, for qstat, and in all, for fair share."""

from msgspec.structs import replace

from torsion.model.cluster.fair_share_usage import FairShareUsage
from torsion.model.job.job import Job
from torsion.model.job.run import Part, PartState, Run, Usage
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
    clock_runs = not (run.suspended or run.obit)
    return replace(usage, walltime=max(0.0, state.now - run.started_at)) if clock_runs else usage


def charge_fair_share(state: ServerState, job: Job, run: Run) -> None:
    """Adds the slot-seconds of a run that has ended to its user, group and account."""
    half_life = state.settings.seconds("fairshare_half_life")
    slots = run.slots
    if run.exclusive:
        slots = sum(state.nodes[part.node].np for part in run.parts)
    used = slots * max(0.0, run.ended_at - run.started_at)
    for kind, name in (
        ("user", job.owner.user),
        ("group", job.group),
        ("account", job.spec.account),
    ):
        if name:
            fresh = FairShareUsage(kind, name)
            before = state.consumption.get(fresh.key, fresh).decayed(state.now, half_life)
            state.put(FairShareUsage(kind, name, before + used, state.now))
