"""Runs the real policy on a virtual clock, with a simple stand-in for the server and the nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count, filterfalse, islice
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.ranges import SOLE_MEMBER
from torsion.model.job.run import Part, Run
from torsion.model.job.spec import Identity, JobSpec, TaskSpec
from torsion.model.job.task import Task
from torsion.model.resources.placement import NodeAllocation
from torsion.model.sharing import ledger
from torsion.model.workload import Arrival
from torsion.protocol.scheduler import Placement
from torsion.protocol.store.tables import TABLE_OF, Change, Row, Table
from torsion.sched.policy.cycle import Cycle, run_cycle
from torsion.sched.simulator.admission import SimulatedAdmission
from torsion.sched.state.cluster_view import ClusterView

_WAITING = (Task(TaskSpec(), waiting=SOLE_MEMBER),)
_RUNNING = (Task(TaskSpec(), running=1),)


class SimulationResult(NamedTuple):
    arrival: Arrival
    start: float
    end: float
    shares: tuple[NodeAllocation, ...]


def put(row: Row) -> Change:
    return Change(TABLE_OF[type(row)], row.key, row)


class Simulation:
    """`site` has the settings, queues, nodes and reservations. Jobs are numbered from 1 in the
    order of `arrivals`, which must be by time. `watch` sees each cycle before it takes effect.
    """

    def __init__(
        self,
        site: Iterable[Row],
        arrivals: Sequence[Arrival],
        watch: Callable[[Cycle], None] = lambda cycle: None,
    ) -> None:
        self.view = ClusterView(map(put, site))
        self._cluster = self.view.cluster
        self._arrivals = arrivals
        self._arrived = 0
        self._jobs: dict[int, Job] = {}
        self._watch = watch
        self.admission = SimulatedAdmission(self._cluster)
        self._now = 0.0
        self._ends: list[tuple[float, str]] = []
        reservations = self._cluster.reservations.values()
        self._edges = sorted(at for each in reservations for at in (each.start, each.end) if at)

    def run(self) -> Iterator[SimulationResult]:
        """Yields each job as it starts. Jobs that can never start are left in the view."""
        while (now := self._next_moment()) < inf:
            self._now = now
            while self._ends and self._ends[0][0] <= now:
                self._finish(heappop(self._ends)[1], now)
            while self._arrived < len(self._arrivals) and self._arrivals[self._arrived].at <= now:
                self._arrived += 1
                job = job_of(self._arrivals[self._arrived - 1], self._arrived)
                if admitted := self.admission.admit(job, now):
                    self._jobs[job.number] = admitted
                    self.view.apply([put(admitted)])
            while self._edges and self._edges[0] <= now:
                del self._edges[0]
            while self.view.job_queue.groups:
                cycle = run_cycle(self.view, now)
                self._watch(cycle)
                for details in self.view.job_queue.faults.values():  # The results would mislead.
                    raise RuntimeError(details)
                for placement in cycle.placements:
                    yield self._start(placement, now)
                if not cycle.cut_short:
                    break

    def _next_moment(self) -> float:
        return min(
            self._arrivals[self._arrived].at if self._arrived < len(self._arrivals) else inf,
            self._ends[0][0] if self._ends else inf,
            self._edges[0] if self._edges else inf,
            ledger.next_renewal(self._cluster, self._now) if self.view.job_queue.groups else inf,
        )

    def _start(self, placement: Placement, now: float) -> SimulationResult:
        job, arrival = self._jobs[placement.job], self._arrivals[placement.job - 1]
        request, parts = job.request, tuple(map(self._part, placement.shares))
        run = Run(RunId(job.number, 1, 0, 1), parts, now, request.exclusive)
        run = replace(run, charge=ledger.opening_charge(self._cluster, job, run))
        self._jobs[job.number] = running = replace(job, tasks=_RUNNING)
        self.admission.replace_job(job, running)
        self.view.apply([put(running), put(run)])
        end = now + min(arrival.runtime, request.walltime or inf)
        heappush(self._ends, (end, run.key))
        return SimulationResult(arrival, now, end, placement.shares)

    def _part(self, allocation: NodeAllocation) -> Part:
        load = self._cluster.load(allocation.node)
        slots = islice(filterfalse(load.slots.__contains__, count()), allocation.slots)
        gpus = islice(filterfalse(load.gpus.__contains__, count()), allocation.gpus)
        return Part(
            allocation.node,
            tuple(slots),
            tuple(gpus),
            allocation.memory,
            counted=allocation.counted,
        )

    def _finish(self, key: str, now: float) -> None:
        run = self._cluster.runs[key]
        job = self._jobs.pop(run.id.job)
        changes = [Change(Table.RUNS, key, None), Change(Table.JOBS, job.key, None)]
        self.admission.replace_job(job, None)
        run = ledger.with_cost(run, round(now - run.started_at))
        changes += map(put, ledger.closing_rows(self._cluster, job, run, now))
        self.view.apply(changes)


def job_of(arrival: Arrival, number: int) -> Job:
    at, who = arrival.at, (arrival.user, arrival.group, arrival.account, arrival.project)
    return Job(
        number=number,
        owner=Identity(arrival.user, 0, arrival.group),
        submit_host="",
        queue=arrival.queue,
        spec=JobSpec(resources=arrival.resources, account=arrival.account, project=arrival.project),
        tasks=_WAITING,
        environment="",
        created_at=at,
        modified_at=at,
        queued_at=at,
        eligible_at=at,
        rank=number,
        shape=repr((arrival.queue, who, arrival.resources)),
    )
