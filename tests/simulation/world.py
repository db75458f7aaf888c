"""A virtual clock, a network that misbehaves, and the seeded random numbers behind it all."""

import random
from collections import Counter
from heapq import heappop, heappush
from itertools import count

LATEST_SECONDS = 40  # the longest delay of a message, which is more than a node may be silent


class World:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.now = 0.0
        self.steps = 0
        self.calm = False
        self.faults = Counter()
        self._severity = {}
        self._events = []
        self._order = count()

    def after(self, delay, action, *arguments):
        heappush(self._events, (self.now + delay, next(self._order), action, arguments))

    def step(self):
        self.now, _, action, arguments = heappop(self._events)
        self.steps += 1
        action(*arguments)

    def fault_occurs(self, fault, chance):
        """Each seed has its own mix, with some faults absent and others five times as common."""
        if fault not in self._severity:
            self._severity[fault] = self.rng.choice([0, 0.3, 1, 1, 5])
        occurs = not self.calm and self.rng.random() < chance * self._severity[fault]
        self.faults[fault] += occurs
        return occurs

    def send(self, process, *message):
        """As with Redis's channels, a message dies with the process that was to get it."""
        if not process.alive or self.fault_occurs("message lost", 0.04):
            return
        for _ in range(1 + self.fault_occurs("message repeated", 0.04)):
            late = self.fault_occurs("message late", 0.04)
            longest = self.rng.choice([0.05, 2, LATEST_SECONDS])
            process.after(
                self.rng.uniform(0, longest) if late else 0.001, process.receive, *message
            )


class Process:
    """A simulated process. The actions that it has scheduled are dropped when it dies."""

    def __init__(self, world):
        self.world = world
        self.alive = True

    def after(self, delay, action, *arguments):
        self.world.after(delay, self._act, action, arguments)

    def every(self, seconds, action):
        self.after(seconds, self.every, seconds, action)
        action()

    def _act(self, action, arguments):
        if self.alive:
            action(*arguments)


class Service:
    """Starts a process, and restarts it some time after each crash."""

    def __init__(self, world, start):
        self._world = world
        self._start = start
        self.process = start()

    def crash(self):
        if self.process.alive:
            self.process.alive = False
            self._world.after(self._world.rng.choice([0.01, 0.5, 3, 20, 100]), self._restart)

    def _restart(self):
        self.process = self._start()
