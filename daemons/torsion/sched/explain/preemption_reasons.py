"""Says why a job that may preempt others still waits."""

from math import inf

from torsion.model.errors import listed
from torsion.model.job.ids import RunId
from torsion.model.job.preemption import Preemption
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.sched.policy.cycle import Cycle
from torsion.sched.policy.demands import Demand
from torsion.sched.state.cluster_view import ClusterView
from torsion.sched.state.nodes import SchedNode


def claim_reasons(view: ClusterView) -> dict[int, Reason]:
    """The reason of each job for which room is held. An array shows its earliest claim."""
    claims: dict[int, Preemption] = {}
    for claim in sorted(view.cluster.preemptions.values(), key=lambda each: each.due_at):
        if claim.job in view.jobs:
            claims.setdefault(claim.job, claim)
    return {
        job: because(
            ReasonKind.PREEMPTING,
            victims=listed((_name(view, victim) for victim in claim.victims), 5),
            start_at=int(claim.due_at),
        )
        for job, claim in claims.items()
    }


def _name(view: ClusterView, run: RunId) -> str:
    job = view.jobs.get(run.job)
    return f"job {run.job}[{run.member}]" if job and job.is_array else f"job {run.job}"


def why_not_preempting(cycle: Cycle, demand: Demand, queue: str, busy: Reason) -> Reason:
    """Makes more of the reason that the nodes are busy, if there are jobs that it may preempt."""
    victims, wanted = cycle.view.victims, busy.figures["wanted"]
    if not victims.exist_for(queue):
        return busy
    if not cycle.preemptor.could_fit(demand, queue):
        queues = listed(sorted(victims.preempts[queue]))
        return because(ReasonKind.VICTIMS_TOO_FEW, wanted=wanted, queues=queues)
    if (ready_at := cycle.preemptor.next_ready(demand, queue)) < inf:
        return because(ReasonKind.VICTIMS_TOO_YOUNG, wanted=wanted, at=int(ready_at))
    return busy


def why_idle(view: ClusterView, node: SchedNode) -> Reason | None:
    """Why slots that no run uses are not free."""
    for claim, _ in view.cluster.held_on(node.row.name):
        if job := view.jobs.get(claim.job):
            return because(ReasonKind.NODE_HELD, job=job.id)
    for run, slots in view.cluster.load(node.row.name).lent_slots(node.row).items():
        if slots and run.job in view.jobs:
            return because(ReasonKind.NODE_LENT, job=view.jobs[run.job].id)
    return None
