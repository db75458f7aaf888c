"""Gives the simulated cluster queues that preempt, and checks what preemption promises."""

from msgspec.structs import replace

from tests.simulation.checker import require
from torsion.model.job.preemption import PreemptMode
from torsion.protocol.store.live_tables import Cluster
from torsion.protocol.store.tables import FOLLOWED, Table

# The default queue stays as it is. The class recurs on every day of the simulated clock.
SETTINGS = """
create queue owners queue_type=e,enabled=t,started=t
create queue spare queue_type=e,enabled=t,started=t,preempt_grace_time=5,preempt_min_run_time=3
create queue paused queue_type=e,enabled=t,started=t,preempt_mode=suspend,preempts=spare
create queue cheap queue_type=e,enabled=t,started=t,preempt_mode=cancel,preempt_grace_time=0
set queue owners preempts = "spare,paused,cheap"
create reservation class start_time=08:03,end_time=08:06,time_zone=UTC,users=ana,slots=2,nodes=n4
"""
_QUEUES = ("", "", "", "", "owners", "owners", "spare", "spare", "paused", "cheap")


def in_some_queue(rng, request):
    return replace(request, queue=rng.choice(_QUEUES))


class PreemptionChecker:
    """Follows the commits in tables of its own."""

    def __init__(self):
        self.victims = {}  # the mode of each run that was preempted
        self._tables = Cluster()

    def on_commit(self, commit):
        tables = self._tables
        changes = [each for each in commit.changes if each.table in FOLLOWED]
        # A claim that ends in this commit is out of the way of the runs that start in it.
        ended = {each.key for each in changes if each.table is Table.PREEMPTIONS and not each.row}
        held = [claim for key, claim in tables.preemptions.items() if key not in ended]
        started = set()
        for change in changes:
            before = tables.apply(change.table, change.key, change.row)
            if change.table is Table.RUNS and change.row:
                self._check_run(before, change.row)
                started.update(part.node for part in change.row.parts if not before)
        for claim in held:
            for share in claim.shares:
                if share.node in started:
                    self._check_room(claim, share)

    def _check_run(self, before, run):
        mark, job = run.preempted, self._tables.jobs[run.id.job]
        if not mark or (before and before.preempted):
            return
        self.victims[run.id] = mark.mode
        preempts = self._tables.queues[mark.queue].items("preempts")
        require(job.queue in preempts, "only a queue that may be preempted is", run.id)
        requeued = mark.mode is PreemptMode.REQUEUE
        require(job.spec.rerunnable or not requeued, "a job with -r n is never requeued", run.id)

    def _check_room(self, claim, share):
        """Without the victims of preemptions, there must still be room for the job that waits."""
        node = self._tables.nodes[share.node]
        leaving = {victim for each in self._tables.preemptions.values() for victim in each.victims}
        load = self._tables.load(node.name)
        staying = (part for run, part in load.parts.items() if run not in {*leaving, *load.lenders})
        used = sum(len(part.slots) for part in staying)
        require(used + share.slots <= node.np, "freed slots are held for the preemptor", claim.key)

    @property
    def left_over(self):
        return list(self._tables.preemptions)
