"""Runs the real policy on a virtual clock, with a simple stand-in for the server and the nodes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count, filterfalse, islice
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from torsion.model.cluster.node import Node
from torsion.model.job.ids import RunId
from torsion.model.job.job import Job
from torsion.model.job.preemption import Preempted, PreemptMode, preemption_key
from torsion.model.job.ranges import SOLE_MEMBER
from torsion.model.job.run import Part, Run
from torsion.model.job.spec import Identity, JobSpec, TaskSpec
from torsion.model.job.task import Task
from torsion.model.resources.placement import NodeAllocation
from torsion.model.sharing import ledger
from torsion.model.workload import Arrival
from torsion.protocol.capabilities import OWN_CAPABILITIES
from torsion.protocol.scheduler import Placement
from torsion.protocol.store.lending import can_resume, in_order_of_use
from torsion.protocol.store.tables import TABLE_OF, Change, Row, Table
from torsion.sched.policy.cycle import Cycle, run_cycle
from torsion.sched.simulator.admission import SimulatedAdmission
from torsion.sched.state.cluster_view import ClusterView

_ROUND_SECONDS = 15 * 86400
_WAITING = (Task(TaskSpec(), waiting=SOLE_MEMBER),)
_RUNNING = (Task(TaskSpec(), running=1),)


class SimulationResult(NamedTuple):
    arrival: Arrival
    start: float  # of its last run, plus any time for which that was suspended
    end: float
    shares: tuple[NodeAllocation, ...]


def put(row: Row) -> Change:
    return Change(TABLE_OF[type(row)], row.key, row)


def _upgraded(row: Row) -> Row:
    """A simulated node can run any job."""
    return replace(row, capabilities=OWN_CAPABILITIES) if isinstance(row, Node) else row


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
        self.view = ClusterView(put(_upgraded(row)) for row in site)
        self._cluster = self.view.cluster
        self._arrivals = arrivals
        self._arrived = 0
        self._jobs: dict[int, Job] = {}
        self._watch = watch
        self.admission = SimulatedAdmission(self._cluster)
        self._now = self._last_event = 0.0
        self._ends: list[tuple[float, str]] = []
        self._end_of: dict[str, float] = {}  # by run; other entries of the heap are out of date
        self._wakings: list[float] = []  # a heap of the times at which a cycle is due
        self._uncertain: dict[str, SimulationResult] = {}  # by run, of jobs that may be preempted
        self._requeues: dict[int, int] = {}  # by job
        self.preempted = Counter[PreemptMode]()
        self.lost_slot_seconds = 0.0  # used by runs that were requeued or cancelled

    def run(self) -> Iterator[SimulationResult]:
        """Yields each job once its last run is certain. Those that never start stay in the view."""
        while (now := self._next_moment()) < inf:
            self._now = now
            while self._ends and self._ends[0][0] <= now:
                end, key = heappop(self._ends)
                if self._end_of.get(key) == end:
                    yield from self._on_end(self._cluster.runs[key])
            while self._arrived < len(self._arrivals) and self._arrivals[self._arrived].at <= now:
                self._arrived += 1
                job = job_of(self._arrivals[self._arrived - 1], self._arrived)
                if admitted := self.admission.admit(job, now):
                    self._jobs[job.number] = admitted
                    self.view.apply([put(admitted)])
            while self._wakings and self._wakings[0] <= now:
                heappop(self._wakings)
            while self.view.job_queue.groups:
                cycle = run_cycle(self.view, now)
                self._watch(cycle)
                for details in self.view.job_queue.faults.values():  # The results would mislead.
                    raise RuntimeError(details)
                for placement in cycle.placements:
                    yield from (
                        self._preempt(placement) if placement.victims else self._start(placement)
                    )
                if not (cycle.cut_short or any(each.victims for each in cycle.placements)):
                    break
            if self._cluster.preempted:
                self._resume_victims()

    def _next_moment(self) -> float:
        arrival = self._arrivals[self._arrived].at if self._arrived < len(self._arrivals) else inf
        event = min(
            arrival,
            self._ends[0][0] if self._ends else inf,
            self._wakings[0] if self._wakings else inf,
        )
        if event < inf:
            self._last_event = event
        if not self.view.job_queue.groups:
            return event
        return min(event, ledger.next_renewal(self._cluster, self._now), self._next_edge())

    def _next_edge(self) -> float:
        """When a reservation next begins or ends."""
        now, edges = self._now, [inf]
        for row in self.view.calendar.rows.values():
            # What has not started in a whole round of occurrences never will.
            over = row.recurrence and now > max(self._last_event, row.start) + _ROUND_SECONDS
            if over:
                edges += [row.end] if row.end and row.end > now else []
            elif period := next(row.periods(now), None):
                edges.append(period[0] if period[0] > now else period[1])
        return min(edges)

    def _start(self, placement: Placement) -> Iterator[SimulationResult]:
        job, arrival = self._jobs[placement.job], self._arrivals[placement.job - 1]
        key = preemption_key(placement.job, placement.task, placement.member)
        claim, now = self._cluster.preemptions.get(key), self._now
        lenders = claim.victims if claim else ()
        parts = tuple(self._part(share, lenders) for share in placement.shares)
        attempt = 1 + self._requeues.get(job.number, 0)
        run = Run(RunId(job.number, 1, 0, attempt), parts, now, job.request.exclusive)
        run = replace(run, charge=ledger.opening_charge(self._cluster, job, run))
        freed = [Change(Table.PREEMPTIONS, key, None)] if claim else []
        self.view.apply([*freed, self._with_tasks(job, _RUNNING), put(run)])
        result = SimulationResult(
            arrival, now, now + min(arrival.runtime, job.request.walltime or inf), placement.shares
        )
        self._end_at(run, result.end)
        if rules := self.view.victims.rules.get(job.queue):
            self._uncertain[run.key] = result
            self._wake_after(rules.min_run_seconds)
        else:
            yield result

    def _part(self, share: NodeAllocation, lenders: Sequence[RunId]) -> Part:
        node, load = self._cluster.nodes[share.node], self._cluster.load(share.node)
        free = filterfalse(load.slots.__contains__, range(node.np))
        slots = islice(in_order_of_use(free, node, load, lenders), share.slots)
        gpus = islice(filterfalse(load.gpus.__contains__, count()), share.gpus)
        return Part(share.node, tuple(slots), tuple(gpus), share.memory, counted=share.counted)

    def _with_tasks(self, job: Job, tasks: tuple[Task, ...]) -> Change:
        self._jobs[job.number] = changed = replace(job, tasks=tasks)
        self.admission.replace_job(job, changed)
        return put(changed)

    def _end_at(self, run: Run, end: float) -> None:
        self._end_of[run.key] = end
        heappush(self._ends, (end, run.key))

    def _wake_after(self, seconds: int) -> None:
        if seconds:
            heappush(self._wakings, self._now + seconds)

    def _preempt(self, placement: Placement) -> Iterator[SimulationResult]:
        """Every victim is taken to be rerunnable, and to use all of its grace time."""
        due_at, runs = self._now, self._cluster.runs
        victims = [runs[str(each)] for each in placement.victims if str(each) in runs]
        for run in victims:
            if (mark := run.preempted) is None:
                rules = self.view.victims.rules[self._jobs[run.id.job].queue]
                queue = self._jobs[placement.job].queue
                mark = Preempted(str(placement.job), queue, rules.mode, self._now + rules.grace)
                self.view.apply([put(replace(run, preempted=mark))])
                self._end_at(run, min(mark.due_at, self._end_of[run.key]))
            due_at = max(due_at, mark.due_at)
        exclusive = self._jobs[placement.job].request.exclusive
        self.view.apply([put(placement.claim(due_at, exclusive))])
        for run in victims:
            if self._end_of.get(run.key) == self._now:
                yield from self._on_end(runs[run.key])

    def _on_end(self, run: Run) -> Iterator[SimulationResult]:
        """The run has finished, or it is a victim whose grace time is over."""
        del self._end_of[run.key]
        now, job, result = self._now, self._jobs[run.id.job], self._uncertain.get(run.key)
        mark = run.preempted if result and now < result.end else None
        if mark:
            self.preempted[mark.mode] += 1
        if mark and mark.mode is PreemptMode.SUSPEND:
            mark = replace(mark, suspended_at=max(now, 1e-9))
            self.view.apply([put(replace(run, suspended=True, preempted=mark))])
            return
        changes = [Change(Table.RUNS, run.key, None)]
        if mark and mark.mode is PreemptMode.REQUEUE:
            self._requeues[job.number] = run.id.attempt
            changes.append(self._with_tasks(job, _WAITING))
        else:
            changes.append(Change(Table.JOBS, job.key, None))
            self.admission.replace_job(self._jobs.pop(job.number), None)
        if mark:
            self.lost_slot_seconds += run.slots * (now - run.started_at)
        else:
            run = ledger.with_cost(run, round(now - run.started_at - run.paused_seconds))
            changes += map(put, ledger.closing_rows(self._cluster, job, run, now))
        self.view.apply(changes)
        if result and self._uncertain.pop(run.key) and not mark:
            yield result._replace(start=result.start + run.paused_seconds)

    def _resume_victims(self) -> None:
        for run in sorted(self._cluster.preempted.values(), key=lambda run: (-run.lent_at, run.id)):
            if run.lent_at and can_resume(self._cluster, run):
                paused, result = self._now - run.lent_at, self._uncertain[run.key]
                self._uncertain[run.key] = result._replace(end=result.end + paused)
                self._end_at(run, result.end + paused)
                paused += run.paused_seconds
                self.view.apply(
                    [put(replace(run, suspended=False, preempted=None, paused_seconds=paused))]
                )
                # Its end is known again, which may let other jobs start.
                heappush(self._wakings, self._now)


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
