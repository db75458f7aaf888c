"""Sites, seeded workloads, and a bench on which to try the policy one cycle at a time."""

import random
from itertools import count

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.cluster.node import Hardware, Node
from torsion.model.cluster.settings import Queue, ServerSettings
from torsion.model.job.ids import RunId
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import Part, Run
from torsion.model.job.spec import Array, TaskSpec
from torsion.model.job.task import Task
from torsion.model.resources.resource_names import normalize
from torsion.model.units import format_duration
from torsion.model.workload import Arrival
from torsion.protocol.scheduler import SchedulerQuery
from torsion.protocol.store.live_tables import Cluster
from torsion.protocol.store.tables import TABLE_OF, Change
from torsion.sched.explain.publisher import ReasonPublisher
from torsion.sched.explain.queries import answer
from torsion.sched.policy.cycle import run_cycle
from torsion.sched.simulator.metrics import at_load
from torsion.sched.simulator.simulation import job_of, put
from torsion.sched.state.cluster_view import ClusterView

GB = 1 << 30
EPOCH = 1_800_000_000.0
ARRIVAL_ORDER = {"priority_expansion_weight": 0, "fairshare_user_weight": 0}
EASY = ARRIVAL_ORDER | {"backfill_depth": 1}


def settings(values=None):
    """With no kill delay unless asked for, so that a run's end is its start plus its walltime."""
    defaults = {"scheduling": "True", "kill_delay": "0"}
    return ServerSettings(defaults | {k: str(v) for k, v in (values or {}).items()})


def queue(name="batch", values=None):
    defaults = {"queue_type": "Execution", "started": "True"}
    return Queue(defaults | {k: str(v) for k, v in (values or {}).items()}, name)


def node(name, np=4, memory=64 * GB, **fields):
    hardware = Hardware(np, memory, fields.get("gpus", 0))
    return Node(name, np, hardware=hardware, **{"down": False} | fields)


def nodes(how_many, np):
    return [node(f"n{n}", np) for n in range(1, how_many + 1)]


def seeded_workload(seed, jobs, slots, load, users=20):
    """Mostly narrow and short, as on real machines, in bursts, with a few busy users and with
    walltimes of up to five times the run time.
    """
    rng, at, arrivals = random.Random(seed), EPOCH, []
    while len(arrivals) < jobs:
        user = f"user{rng.choices(range(users), [1 / (n + 1) for n in range(users)])[0]}"
        width = 2 ** int(rng.triangular(0, slots.bit_length(), 0))
        width = min(slots, width if rng.random() < 0.75 else rng.randint(width, 2 * width))
        usual = min(rng.lognormvariate(6.5, 1.7), 12 * 3600)
        walltime = int(usual * rng.uniform(1, 5) // 300 + 1) * 300
        resources = {"procs": str(width), "walltime": format_duration(walltime)}
        at += rng.expovariate(1 / 1000)
        for _ in range(rng.choice((1, 1, 1, 1, 2, 3, 8))):
            runtime = max(1, round(usual * rng.uniform(0.5, 1)))
            arrivals.append(Arrival(round(at), runtime, resources, user, user))
            at += rng.expovariate(1 / 20)
    return at_load(arrivals[:jobs], slots, load)


class Bench:
    """Plays the server's part by hand. Jobs are named by their numbers."""

    def __init__(self, *rows, policy=None):
        self.now = EPOCH
        self.cluster = Cluster()
        self.view = ClusterView()
        self._numbers = count(1)
        self.put(settings(policy), queue(), *rows)

    def put(self, *rows):
        self._apply(list(map(put, rows)))

    def remove(self, *rows):
        self._apply([Change(TABLE_OF[type(row)], row.key, None) for row in rows])

    def submit(self, user="ana", queue="batch", group="", account="", p=0, array=None, **resources):
        normal = {name: normalize(name, str(value)) for name, value in resources.items()}
        arrival = Arrival(self.now, 0, normal, user, group or user, account, queue)
        job = job_of(arrival, next(self._numbers))
        job = replace(job, spec=replace(job.spec, priority=p), shape=f"{job.shape}{p}")
        if array:
            members, _, limit = array.partition("%")
            spec = TaskSpec(array=Array(Ranges.parse(members), int(limit or 0)))
            job = replace(job, tasks=(Task(spec, waiting=spec.members),))
        self.put(job)
        return job.number

    def change(self, number, **fields):
        self.put(replace(self.cluster.jobs[number], **fields))

    def cycle(self):
        cycle = run_cycle(self.view, self.now)
        assert not self.view.job_queue.faults
        return cycle

    def schedule(self):
        """Starts what the policy proposes, and returns those jobs in order."""
        placements = self.cycle().placements
        for placement in placements:
            job = self.cluster.jobs[placement.job]
            task = job.task(placement.task)
            waiting = task.waiting - task.waiting.only(placement.member)
            parts = tuple(map(self._part, placement.shares))
            run_id = RunId(job.number, task.id, placement.member, 1)
            task = replace(task, waiting=waiting, running=task.running + 1)
            self.put(
                replace(job, tasks=(task,)), Run(run_id, parts, self.now, job.request.exclusive)
            )
        return [placement.job for placement in placements]

    def start(self, **request):
        number = self.submit(**request)
        assert self.schedule() == [number]
        return number

    def finish(self, number):
        self.remove(*self.cluster.runs_of(number), self.cluster.jobs[number])

    def where(self, number):
        return {p.node: len(p.slots) for run in self.cluster.runs_of(number) for p in run.parts}

    def reason(self, number):
        """As the server would pick it from the scheduler's updates."""
        publisher, cycle = ReasonPublisher(), self.cycle()
        while not publisher.current:
            publisher.update(cycle)
        said = publisher.complete()
        return said.by_job.get(number) or said.by_shape[self.cluster.jobs[number].shape]

    def comment(self, number):
        return sentence(self.reason(number))

    def ask(self, question, user="ana", sees_all=True):
        return answer(self.cycle(), SchedulerQuery("ticket", question, user, sees_all))

    def _apply(self, changes):
        for change in changes:
            self.cluster.apply(change.table, change.key, change.row)
        self.view.apply(changes)

    def _part(self, share):
        load, whole = self.cluster.load(share.node), self.cluster.nodes[share.node]
        slots = [n for n in range(whole.np) if n not in load.slots][: share.slots]
        gpus = [n for n in range(whole.gpus) if n not in load.gpus][: share.gpus]
        assert (len(slots), len(gpus)) == (share.slots, share.gpus)
        return Part(share.node, tuple(slots), tuple(gpus), share.memory)
