"""Simulates a cluster for one seed: ten minutes of faults, after which every job must end."""

from tests.simulation import budgets, preemption, series, site_resources
from tests.simulation.checker import Checker, require
from tests.simulation.head import Scheduler, Server, Store
from tests.simulation.node import Node
from tests.simulation.users import Users
from tests.simulation.world import LATEST_SECONDS, Service, World
from tests.support.server import BATCH, directives
from torsion.protocol.client.requests import Declare
from torsion.protocol.envelopes import Incoming
from torsion.protocol.store.tables import PACK_TABLES

_NODES = {"n1": (4, 2), "n2": (4, 1), "n3": (2, 0), "n4": (8, 0)}  # slots and GPUs
_SETTINGS = "set server node_grace_period = 60, keep_completed = 30"
_FAULTY_SECONDS = 600
_CALM_SECONDS = 3600


class Cluster:
    def __init__(self, seed):
        self.world = world = World(seed)
        self._clock_offset = 1_800_000_000.0
        self.store, self.checker = Store(), Checker(self)
        self.budget_checker = budgets.BudgetChecker()
        self.preemption_checker = preemption.PreemptionChecker()
        self.stock_checker = site_resources.StockChecker()
        self.series_checker = series.SeriesChecker()
        self.users = Users(self)
        self.nodes = {name: Node(self, name, *size) for name, size in _NODES.items()}
        self.server = Service(world, lambda: Server(self))
        self.scheduler = Service(world, lambda: Scheduler(self))

    def wall_clock(self):
        return self._clock_offset + self.world.now

    def send_to_server(self, host, message):
        """Returns whether a server was listening."""
        self.world.send(self.server.process, Incoming(host, message))
        return self.server.process.alive

    def commit(self, commit):
        self.store.commit(commit)
        self.checker.on_commit(commit)
        self.budget_checker.on_commit(commit)
        self.preemption_checker.on_commit(commit)
        self.stock_checker.on_commit(commit)
        self.series_checker.on_commit(commit)
        self.scheduler.process.follow(commit)

    def run(self):
        world = self.world
        nodes = "\n".join(f"{name} np={np} gpus={gpus}" for name, (np, gpus) in _NODES.items())
        world.calm = True
        features = budgets.SETTINGS + preemption.SETTINGS + site_resources.SETTINGS
        self.users.ask(Declare(directives(BATCH + _SETTINGS + features, nodes)))
        self._pass(10)
        world.calm = False
        self.users.every(1, self._second)
        self._pass(_FAULTY_SECONDS)
        world.calm = True
        self._pass(30 + LATEST_SECONDS)  # for the commands that were still on their way
        while left := self._left_over():
            promise = "every job ends once the faults stop, and leaves nothing behind"
            require(world.now < _FAULTY_SECONDS + _CALM_SECONDS, promise, left)
            self.users.let_everything_run()
            self._pass(20)
        return self

    def _pass(self, seconds):
        end = self.world.now + seconds
        while self.world.now < end:
            self.world.step()

    def _second(self):
        if not self.world.calm:
            self.users.act()
            for node in self.nodes.values():
                node.inject_faults()
            if self.world.fault_occurs("clock step", 0.003):
                self._clock_offset += self.world.rng.choice([-3600, -5, 5, 3600])

    def _left_over(self):
        on_nodes = (
            f"{run} on {node.name}"
            for node in self.nodes.values()
            for run in (*node.disk, *node.supervisors, *node.mom.process.core.parts)
        )
        return [
            *self.checker.unfinished,
            *self.checker.runs,
            *on_nodes,
            *(key for table in PACK_TABLES for key in self.store.rows[table]),
            *self.preemption_checker.left_over,
        ]
