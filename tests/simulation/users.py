"""Users who submit and change jobs at random, with commands that retry as the real ones do."""

from itertools import count

from tests.simulation import budgets, preemption, series, site_resources
from tests.simulation.world import Process
from tests.support.server import ANA, BEN, ROOT, composed, directives, job, ref
from torsion.model.job.ranges import Ranges
from torsion.model.job.sweeps import Sweep
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import AddTasks, Cancel, Requeue, SubmitJob

_RETRY_SECONDS = 2
_TRIES = 15
_QUIET_SECONDS = 150
_SHAPES = ("", "", "", "nodes=2:ppn=2", "nodes=3", "nodes=1:gpus=1", "nodes=2:gpus=1", "procs=5")
_SHAPES += site_resources.SHAPES


class Users(Process):
    def __init__(self, cluster):
        super().__init__(cluster.world)
        self._cluster, self._checker, self._rng = cluster, cluster.checker, cluster.world.rng
        self._ids = count()
        self._unanswered = {}
        self._forced = set()  # jobs that someone tried to run again, or to run with qrun

    def receive(self, reply):
        if request := self._unanswered.pop(reply.id, None):
            self._checker.on_reply(request.body, reply.result)

    def ask(self, body, who=ROOT):
        request = requests.Request(str(next(self._ids)), "c", who, body)
        self._unanswered[request.id] = request
        self._checker.on_request(body)
        self._cluster.budget_checker.on_request(body)
        if isinstance(body, requests.RerunJob | requests.RunJob | Requeue):
            self._forced.add(body.job.number)
        self._try(request, _TRIES)

    def _try(self, request, left):
        if request.id in self._unanswered and left:
            self._cluster.send_to_server("head", request)
            self.after(_RETRY_SECONDS, self._try, request, left - 1)

    def act(self):
        most = 3 if self._is_quiet() else 25
        if self._rng.random() < 0.3 and len(self._checker.unfinished) < most:
            request = preemption.in_some_queue(self._rng, self._new_job())
            self.ask(budgets.with_account(self._rng, request), self._rng.choice([ANA, BEN]))
        in_series = any(run.series and run.series.members for run in self._checker.runs.values())
        if self._rng.random() < (0.4 if in_series else 0.25):
            self.ask(self._some_change(), self._rng.choice([ROOT, ROOT, ROOT, ANA]))

    def race_with(self, run):
        """Deletes a member of a series just as its node starts it."""
        if self.world.fault_occurs("member deleted as it starts", 0.05):
            self.ask(requests.DeleteJob(ref(run.job), Ranges.parse(str(run.member))))

    def let_everything_run(self):
        """Undoes what people did on purpose to keep jobs from ending."""
        self.ask(_node_state("@default", "-="))
        self.ask(budgets.more_budget())
        for each in list(self._checker.unfinished.values()):
            # Such a job outlives a broken dependency, and waits for a rerun of its parent.
            if each.number in self._forced and any(d.broken for d in each.dependencies):
                self.ask(requests.DeleteJob(ref(each.number)))
            if each.configuring:
                emptied = all(task.over for task in each.tasks)
                self.ask((Cancel if emptied else SubmitJob)(ref(each.number)), each.owner)
            if each.holds or any(task.held for task in each.tasks):
                self.ask(requests.ReleaseJob(ref(each.number), kinds=f"u{each.holds}"))

    def _is_quiet(self):
        """A series lasts only while few jobs wait, so each seed begins with a quiet time."""
        return self.world.now < _QUIET_SECONDS

    def _some_job(self):
        return ref(max(1, len(self._checker.jobs) + 1 - int(self._rng.expovariate(1 / 8))))

    def _new_job(self):
        rng = self._rng
        kind = rng.choice(["after", "afterok", "afternotok", "afterany"])
        options = {
            "name": f"job{self.world.steps}",
            "rerunnable": rng.random() < 0.5,
            "depend": f"{kind}:{self._some_job().number}" if rng.random() < 0.2 else "",
        }
        if rng.random() < 0.2:
            tasks = (
                TaskDefinition("a *", "a", Sweep(1, 3)),
                TaskDefinition("b", "b", None, ("a",), cores=2),
            )
            cap = rng.choice([0, 2])
            return composed(*tasks, submit=rng.random() < 0.8, max_cores=cap, **options)
        if rng.random() < (0.7 if self._is_quiet() else 0.03):
            options["rerunnable"] |= rng.random() < 0.8
            shape = rng.choice(["", "walltime=20", "nodes=1:gpus=1"])
            return job(shape, rng.choice(series.ARRAYS), **options)
        shape = ",".join(filter(None, [rng.choice(_SHAPES), rng.choice(["", "walltime=100"])]))
        array = rng.choice(["", "", "", "", "1-4", "1-4%2"])
        return job(shape, array, hold=rng.random() < 0.05, **options)

    def _some_change(self):
        rng, target = self._rng, self._some_job()
        members = rng.choice([None, None, None, Ranges.parse("2-3")])
        lined_up = [run for run in self._checker.runs.values() if run.series and run.series.members]
        if lined_up and rng.random() < 0.7:  # Few commands would meet a series by chance.
            run = rng.choice(lined_up)
            own = run.series.members
            target, members = (
                ref(run.id.job),
                rng.choice([None, own.head(2), own.only(run.id.member)]),
            )
        task, sub = rng.choice([(0, 0), (1, 0), (1, 2)])
        node = rng.choice(list(self._cluster.nodes))
        return rng.choice(
            [
                requests.DeleteJob(target, members),
                requests.DeleteJob(target, members, purge=rng.random() < 0.5),
                requests.HoldJob(target, members),
                requests.ReleaseJob(target, members),
                requests.RerunJob(target, members, rng.random() < 0.5, rng.random() < 0.2),
                requests.SignalJob(target, signal=rng.choice(["suspend", "resume", "TERM"])),
                requests.AlterJob(target, fields={"resources": {"walltime": "200"}}),
                requests.RunJob(target),
                AddTasks(target, (TaskDefinition("c"),)),
                Cancel(target, task, sub, graceful=rng.random() < 0.3),
                Requeue(target, task, sub),
                _node_state(node, rng.choice(["+=", "-=", "-="])),
            ]
        )


def _node_state(node, operator):
    return requests.Configure(directives(f"set node {node} state {operator} offline"))
