"""Load and faults side by side: one lane of faults for each node, and one for all the heads."""

import random
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, wait

from msgspec.structs import replace

from testhosts.host import Host
from tests.soak import faults, memory
from tests.soak.evidence import Fault, now
from tests.soak.load import Load

_RECOVERY_SECONDS = 150
_OVERTIME = 1.25  # The faults may take this much longer than they were planned to.
_STALLED_SECONDS = 120
_FAULTS_AHEAD = 1.1  # of their timetable, since a fault of a head holds up the nodes' lanes
_WATCH_SECONDS = 10


class Campaign:
    def __init__(self, cluster, folder, options):
        self._cluster, self._folder, self._options = cluster, folder, options
        self._isolated = set()
        self._faults = 0
        self._lock = threading.Lock()
        self._stop, self._done = threading.Event(), threading.Event()  # the faults, and the load
        self._began = now()
        self.load = Load(cluster, folder, options, self._usable, self._progress)

    def run(self):
        cluster, submitters = self._cluster, list(self.load.submitters())
        deadline = self._began + self._options.minutes * 60 * _OVERTIME
        on_heads = faults.ON_A_HEAD if len(cluster.heads) == 1 else faults.ON_THREE_HEADS
        # The daemons of the last node live through the whole campaign, to show a slow leak.
        gentle = [kind for kind in faults.ON_A_NODE if not kind.restarts]
        lanes = [(cluster.heads, on_heads), (cluster.nodes[-1:], gentle)]
        lanes += [([node], faults.ON_A_NODE) for node in cluster.nodes[:-1]]
        with ThreadPoolExecutor(len(lanes) + len(submitters)) as pool:
            work = [pool.submit(self._lane, *lane) for lane in lanes]
            loads = [pool.submit(self.load.work, doors, self._done) for doors in submitters]
            try:
                while wait(work, _WATCH_SECONDS).not_done or self._is_behind():
                    self._watch()
                    if now() > deadline:
                        self._stop.set()
                    time.sleep(_WATCH_SECONDS * all(each.done() for each in work))
                self._calm()
            finally:
                self._stop.set()
                self._done.set()
        work += loads
        for each in work:
            each.result()
        self._watch()

    def _is_behind(self):
        return self.load.submitted < self._options.jobs and not self._stop.is_set()

    def _calm(self):
        """Goes on with no fault and as fast as it can, so that a slow leak in any daemon shows."""
        started, moved_at = self.load.started(), now()
        self.load.paced = False
        self._watch()
        goal = self.load.started() + self._options.calm_jobs
        while started < goal and now() - moved_at < _STALLED_SECONDS:
            time.sleep(_WATCH_SECONDS)
            if (latest := self.load.started()) > started:
                started, moved_at = latest, now()
            self._watch()

    def _usable(self, hosts):
        """Users avoid a host that is off or cut off, if they can."""
        with self._lock:
            return [host for host in hosts if host not in self._isolated] or hosts

    def _watch(self):
        started = self.load.started()
        print(f"{now() - self._began:5.0f} s: {started} runs, {self._faults} faults", flush=True)
        for host in set(self._cluster.hosts) - self._isolated:
            for sample in memory.samples(self._cluster, host, started):
                self._folder.add(sample)

    def _progress(self):
        """It is 1 when the jobs and faults that were asked for are due, and the calm may begin."""
        return (now() - self._began) / (self._options.minutes * 60)

    def _lane(self, hosts, kinds):
        dice, goal = random.Random(f"{self._options.seed} {hosts[0]}"), self._options.faults
        on_heads = hosts == self._cluster.heads
        kinds = [kind for kind in kinds if goal and self._options.only.search(kind.name)]
        for kind in _deal(kinds, dice):
            # The heads' lane is paced by itself, or the nodes' quicker faults would crowd it out.
            pause = self._options.head_pause if on_heads else 0.5
            self._stop.wait(dice.uniform(0, 2 * pause))
            while not on_heads and self._faults > goal * self._progress() * _FAULTS_AHEAD:
                if self._stop.wait(dice.uniform(0.2, 1)):
                    return
            if self._stop.is_set() or (self._faults >= goal and self._progress() >= 1):
                return
            host = self._choose_head(kind, dice) if on_heads else hosts[0]
            if self._inflict(kind, host, dice):
                return  # the cluster is broken already

    def _choose_head(self, kind, dice):
        """Mostly the one that matters."""
        cluster = self._cluster
        primary = cluster.primary()
        busy = [head for head in cluster.heads if Host(head).address == primary]
        busy = [cluster.leader()] if "pbs_" in kind.name else busy
        return dice.choice([*cluster.heads, *busy, cluster.leader(), *busy])

    def _inflict(self, kind, host, dice):
        """Why the host did not come back, if it did not."""
        fault = Fault(kind.name, host, now(), 0.0, 0.0, kind.harm)
        struck = self._cluster.heads if kind.all_heads else [host]
        with self._lock:
            self._isolated.update(struck if kind.isolates else ())
        try:
            findings = kind.inflict(self._cluster, host, dice) or {}
            fault = replace(fault, ended=now(), **findings)
            fault.trouble = "".join(map(self._await_recovery, struck))
        except faults.NoVictim:
            return ""
        except Exception:
            fault.ended, fault.trouble = now(), traceback.format_exc()
        fault.recovered = now()
        self._folder.add(fault)
        with self._lock:
            self._faults += 1
            self._isolated.difference_update(() if fault.trouble else struck)
        if fault.trouble:
            print(f"{host} after {kind.name}: {fault.trouble}", flush=True)
        return fault.trouble

    def _await_recovery(self, host):
        deadline = now() + _RECOVERY_SECONDS
        while (ailment := self._cluster.ailment(host)) and now() < deadline:
            time.sleep(1)
        return ailment


def _deal(kinds, dice):
    """From a shuffled pack, so that a short campaign too meets most kinds."""
    while kinds:
        first, rest = list(kinds), [kind for kind in kinds for _ in range(kind.weight - 1)]
        yield from dice.sample(first, len(first))
        yield from dice.sample(rest, len(rest))
