"""Load and faults side by side: one lane of faults for each node, and one for all the heads."""

import random
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, zip_longest

from msgspec.structs import replace

from testhosts.host import Host
from tests.soak import faults, memory
from tests.soak.evidence import Fault, now
from tests.soak.load import Load

_RECOVERY_SECONDS = 150
_STALLED_SECONDS = 120
_FAULTS_AHEAD = 1.05  # of their timetable, since a fault of a head holds up the nodes' lanes
_JOBS_BEHIND = 0.03  # The heads' lane waits while this share of all the jobs is overdue,
_CATCHING_UP_SECONDS = 25  # but no longer than this.
_TICK_SECONDS = 0.25
_WATCH_SECONDS = 20
_SETTLING_SECONDS = 330  # The server keeps five minutes of receipts, so their number follows late.


class Campaign:
    def __init__(self, cluster, folder, options):
        self._cluster, self._folder, self._options = cluster, folder, options
        self._isolated = set()
        self._last_fault = 0.0
        self._faults = self._of_heads = 0
        self._lock = threading.Lock()
        self._spare_heads, self._spare_nodes = threading.Event(), threading.Event()
        self._done = threading.Event()
        self._interrupted = False
        self._began = now()
        self._calm_began = None
        self.load = Load(cluster, folder, options, self._usable, self._progress)

    def interrupt(self):
        """Ends the campaign once the faults that are under way have been lifted."""
        self._interrupted = True

    def run(self):
        cluster, submitters = self._cluster, list(self.load.submitters())
        self.load.fill_long_queue(submitters)
        self._began = now()
        on_heads = faults.ON_A_HEAD if len(cluster.heads) == 1 else faults.ON_THREE_HEADS
        # The daemons of the last node live through the whole campaign, to show a slow leak.
        gentle = [kind for kind in faults.ON_A_NODE if not kind.restarts]
        lanes = [(cluster.heads, on_heads), (cluster.nodes[-1:], gentle)]
        lanes += [([node], faults.ON_A_NODE) for node in cluster.nodes[:-1]]
        with ThreadPoolExecutor(len(lanes) + len(submitters) + 1) as pool:
            faulting = [pool.submit(self._lane, *lane) for lane in lanes]
            others = [pool.submit(self.load.work, doors, self._done) for doors in submitters]
            others.append(pool.submit(self._keep_watching))
            try:
                while self._progress() < 1 and not self._interrupted:
                    self._tick()
                self._spare_heads.set()
                while not faulting[0].done():
                    self._tick()
                self._calm(faulting)
            finally:
                for event in (self._spare_heads, self._spare_nodes, self._done):
                    event.set()
        self.load.long_queue.delete_the_rest()
        for each in faulting + others:
            each.result()

    def _tick(self):
        time.sleep(_TICK_SECONDS)
        self.load.count_starts()

    def _calm(self, lanes):
        """Goes on as fast as it can with no fault of a head, so that a slow leak shows.

        The nodes go on failing only if there have been too few faults, or jobs among them.
        """
        load, options = self.load, self._options
        load.trivial, self._calm_began = True, now()
        self._watch()
        load.count_starts()
        goal = load.started + options.calm_jobs
        while not self._interrupted and now() - load.moved_at < _STALLED_SECONDS:
            load.release_from_long_queue()
            enough = self._faults >= options.faults and load.submitted >= options.jobs
            if enough or all(lane.done() for lane in lanes):
                self._spare_nodes.set()
                load.calm = True
                if load.started >= goal and not load.long_queue.jobs:
                    break
            self._tick()
        self._watch()

    def _usable(self, hosts):
        """Users avoid a host that is off or cut off, if they can."""
        with self._lock:
            return [host for host in hosts if host not in self._isolated] or hosts

    def _keep_watching(self):
        while not self._done.wait(_WATCH_SECONDS):
            self._watch()

    def _watch(self):
        started, calm = self.load.started, self._calm_began
        counts = f"{self._faults} faults, {self._of_heads} of heads{', calm' * bool(calm)}"
        print(f"{now() - self._began:5.0f} s: {started} runs, {counts}", flush=True)
        # Submissions resume when the long queue has run, and speed up when the nodes stop failing.
        changes = calm, self.load.released_at, self._last_fault
        settling = bool(calm) and now() < max(changes) + _SETTLING_SECONDS
        for host in self._cluster.hosts:
            if host not in self._isolated:
                for sample in memory.samples(self._cluster, host, started):
                    self._folder.add(replace(sample, settling=settling))

    def _progress(self):
        """It is 1 when the jobs and faults that were asked for are due, and the calm may begin."""
        return (now() - self._began) / (self._options.minutes * 60)

    def _lane(self, hosts, kinds):
        dice, options = random.Random(f"{self._options.seed} {hosts[0]}"), self._options
        on_heads = hosts == self._cluster.heads
        kinds = [kind for kind in kinds if options.faults and options.only.search(kind.name)]
        stop = self._spare_heads if on_heads else self._spare_nodes
        for kind in _deal(kinds, dice):
            (self._await_heads_turn if on_heads else self._await_nodes_turn)(dice)
            if stop.is_set():
                return
            if kind.seconds > (1 - self._progress()) * options.minutes * 60:
                continue  # The calm would have to wait for it.
            host = self._choose_head(kind, dice) if on_heads else hosts[0]
            self._inflict(kind, host, dice, stop)

    def _await_heads_turn(self, dice):
        """The heads fail as often as the load's timetable allows, since they interrupt it."""
        self._spare_heads.wait(dice.uniform(0, 2 * self._options.head_pause))
        deadline, jobs = now() + _CATCHING_UP_SECONDS, self._options.jobs
        while self.load.submitted < jobs * (self._progress() - _JOBS_BEHIND):
            if self._spare_heads.wait(_TICK_SECONDS) or now() > deadline:
                return

    def _await_nodes_turn(self, dice):
        while not self._spare_nodes.wait(dice.uniform(0.1, 1)):
            if self._faults <= self._options.faults * self._progress() * _FAULTS_AHEAD:
                return

    def _choose_head(self, kind, dice):
        """Mostly the one that matters."""
        cluster = self._cluster
        primary, leader = cluster.primary(), cluster.leader()
        busy = [head for head in cluster.heads if Host(head).address == primary]
        busy = [leader] if "pbs_" in kind.name else busy
        return dice.choice([*cluster.heads, *busy, leader, *busy])

    def _inflict(self, kind, host, dice, stop):
        fault = Fault(kind.name, host, now(), 0.0, 0.0, kind.harm)
        struck = self._cluster.heads if kind.all_heads else [host]
        with self._lock:
            self._isolated.update(struck if kind.isolates else ())
        try:
            findings = kind.inflict(self._cluster, host, dice) or {}
            fault = replace(fault, ended=now(), **findings)
            fault.trouble = self._await_recovery(struck)
        except faults.NoVictim:
            return
        except Exception:
            fault.ended, fault.trouble = now(), traceback.format_exc()
        fault.recovered = now()
        self._folder.add(fault)
        with self._lock:
            self._faults += 1
            self._last_fault = now()
            self._of_heads += host in self._cluster.heads
        if fault.trouble:  # That breaks a promise, but the others can still be tried.
            print(f"{host} after {kind.name}: {fault.trouble}", flush=True)
            self._cluster.revive(struck)
            while self._await_recovery(struck) and not stop.is_set():
                pass
        with self._lock:
            self._isolated.difference_update(struck)

    def _await_recovery(self, hosts):
        """Why a host did not come back, if one did not."""
        deadline = now() + _RECOVERY_SECONDS
        while (ailment := self._cluster.ailment(hosts)) and now() < deadline:
            time.sleep(1)
        return ailment


def _deal(kinds, dice):
    """Every other one is of a new kind at first, so that a short campaign too meets them all."""
    while kinds:
        first, rest = list(kinds), [kind for kind in kinds for _ in range(kind.weight - 1)]
        pairs = zip_longest(dice.sample(rest, len(rest)), dice.sample(first, len(first)))
        yield from filter(None, chain.from_iterable(pairs))
