"""A server on the virtual clock, whose one node runs a series."""

from tests.support.checked_state import CheckedState
from tests.support.server import BATCH, Server
from torsion.model.job.run import EndKind, Obit, Usage
from torsion.protocol.mom import (
    EndedMember,
    PartReport,
    RecallSeries,
    SeriesProgress,
)
from torsion.protocol.scheduler import Proposal
from torsion.sched.policy.cycle import run_cycle

SECONDS = 0.1  # that a member takes, so that a series has 20


def exited(status=0, output=b""):
    usage = Usage(SECONDS, 0.05, 5 << 20)
    return Obit(EndKind.EXITED, status, usage=usage, printed=len(output), output=output)


class Site(Server):
    """One node of one slot."""

    def __init__(self, qmgr=""):
        super().__init__("n1 np=1", BATCH + qmgr, CheckedState)

    def begin(self, resources="", array="1-100", **options):
        """Runs an array's first member, and returns the run of its second."""
        self.submit(resources, array=array, **options)
        return self.run_first()

    def run_first(self):
        (first,) = self.schedule()
        self.tell("n1", PartReport(first, "spool-n1", up=True, obit=exited()))
        self.orders.clear()
        self.schedule()
        return self.run

    @property
    def run(self):
        (run,) = self.state.runs.values()
        return run

    @property
    def task(self):
        return self.state.jobs[1].tasks[0]

    def report(self, ended, current, may_follow=20, obit=None, obits=None, first=2, **more):
        members = [*ended, current]
        ends = (
            EndedMember(
                member,
                members[n + 1],
                SECONDS * (member - 1),
                7,
                (obits or {}).get(member, exited()),
            )
            for n, member in enumerate(ended)
        )
        progress = SeriesProgress(first, may_follow, tuple(ends), **more)
        run = self.run.id.of_member(current)
        self.state.now += SECONDS * len(ended)
        self.tell("n1", PartReport(run, "spool-n1", True, 7, obit=obit, series=progress))
        self.check()

    def cycle(self):
        cycle = run_cycle(self.view, self.state.now)
        self.tell("", Proposal("p", cycle.placements, cycle.recalls))

    def is_recalled(self):
        return bool(self.take_orders(RecallSeries)) and self.run.series.recalled
