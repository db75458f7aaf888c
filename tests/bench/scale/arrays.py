"""Short members of arrays on simulated nodes, as fast as the head takes them."""

import asyncio
import time

from msgspec.structs import replace

from tests.bench.scale import jobs
from tests.bench.scale.fleet import Fleet, running_fleet
from tests.bench.scale.head import running_head
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind, Obit, Usage
from torsion.model.job.spec import Array
from torsion.protocol.client.requests import ListJobs
from torsion.protocol.mom import (
    AckObit,
    EndedMember,
    PartReport,
    RecallSeries,
    RepeatSeries,
    SeriesProgress,
    StartRun,
)

_NODES = 5000
_SPREAD = "set server node_pack=False"  # or a few hundred nodes would take all the members
_MEMBERS = Ranges(((1, 50_000),))
_SESSION = 4242


class SimulatedSeries:
    """It reports when a real supervisor would. A run with no series is one of no followers."""

    def __init__(self, start, seconds, send):
        launch, self._seconds, self._send = start.launch, seconds, send
        run, self._series = launch.run, launch.run.series
        self._members = [run.id.member]
        if run.series and not run.series.recalled:
            self._members += list(run.series.members)[: int(run.series.seconds / seconds)]
        self._obit = Obit(EndKind.EXITED, usage=Usage(seconds, 0.9 * seconds, 20 << 20, 40 << 20))
        slots, resources = run.parts[0].slots, launch.spec.resources
        self._up = PartReport(run.id, start.spool, True, _SESSION, resources=resources, slots=slots)
        self._began, self._reported, self._timer = time.monotonic(), 0, None

    def recall(self):
        del self._members[self._count_ended() + 1 :]
        self.report()

    def repeat(self, member):
        self._reported = self._members.index(member)
        self.report()

    def report(self):
        members, count, first = self._members, self._count_ended(), self._up.run
        current, left = min(count, len(members) - 1), len(members) - 1 - count
        ended = tuple(
            EndedMember(members[n], members[n + 1], (n + 1) * self._seconds, _SESSION, self._obit)
            for n in range(self._reported, current)
        )
        self._reported, obit = current, self._obit if left < 0 else None
        progress = self._series and SeriesProgress(first.member, max(0, left))
        kept = replace(self._up, run=first.of_member(members[current]), obit=obit, series=progress)
        self._send(kept, replace(kept, series=replace(progress, ended=ended)) if ended else kept)
        if self._timer:
            self._timer.cancel()
        if not obit:
            pause = self._began + len(members) * self._seconds - time.monotonic()
            pause = min(pause, self._series.report_seconds) if left else pause
            self._timer = asyncio.get_running_loop().call_later(pause + 0.001, self.report)

    def _count_ended(self):
        return min(len(self._members), int((time.monotonic() - self._began) / self._seconds))


class SeriesFleet(Fleet):
    member_seconds = 1.0

    def __init__(self, link, nodes):
        super().__init__(link, nodes)
        self._series, self._ended = {}, {}

    def _obey(self, node, order):
        match order:
            case StartRun(launch) if launch.run.id not in self._parts[node]:
                first = launch.run.id

                def send(kept, sent):
                    self._parts[node][first] = kept
                    self._publish(node, sent)
                    if kept.obit:
                        self._ended[kept.run] = first

                self._series[first] = SimulatedSeries(order, self.member_seconds, send)
                self._series[first].report()
            case RecallSeries(run) if run in self._series:
                self._series[run].recall()
            case RepeatSeries(run, member) if run in self._series:
                self._series[run].repeat(member)
            case AckObit(run) if first := self._ended.pop(run, None):
                del self._parts[node][first], self._series[first]


async def _finished(fleet):
    """How many members the server has stored as finished."""
    rows = (await fleet.ask(ListJobs())).rows
    assert len(rows) == len(jobs.USERS)
    return sum(len(row.job.tasks[0].succeeded) for row in rows)


def measure(member_seconds, at_once, warm_seconds, measured_seconds):
    """Each user has one array, of which `at_once` members may run at a time."""

    async def run(head):
        async with running_fleet(head, _NODES, _SPREAD, SeriesFleet) as fleet:
            fleet.member_seconds = member_seconds
            for user, (submit, _) in zip(jobs.USERS, jobs.submissions(jobs.SHORT), strict=False):
                await fleet.ask(replace(submit, array=Array(_MEMBERS, at_once)), user)
            await asyncio.sleep(warm_seconds)
            before, began = await _finished(fleet), time.monotonic()
            used, _ = await head.cpu_during(asyncio.sleep(measured_seconds))
            return await _finished(fleet) - before, time.monotonic() - began, used

    with running_head() as head:
        count, seconds, used = asyncio.run(run(head))
    each = ", ".join(f"{name} {cpu / count * 1000:.3f}" for name, cpu in used.items())
    print(
        f"{_NODES} nodes, {at_once * len(jobs.USERS):,} members of {member_seconds:g} s at once: "
        f"{count / seconds:,.0f} members/s (target: 10,000); CPU ms a member: {each}"
    )


def main():
    # Each time that is measured is a whole number of series long.
    measure(1.0, at_once=60, warm_seconds=15, measured_seconds=42)
    measure(0.1, at_once=10, warm_seconds=8, measured_seconds=16)
