"""Each kind of fault. A function restarts no daemon.

It returns once it has lifted the fault, perhaps with findings for the fault's record.
"""

import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import inf
from typing import NamedTuple

from testhosts import lab, power, volume
from testhosts.host import Host
from testhosts.machine import LabError
from tests.soak.cluster import CLOCK, REDIS, SENTINEL, SPOOL, STORE, WEB
from tests.soak.evidence import FORGETS, GRACE_SECONDS, INTERRUPTS, KILLS
from torsion.protocol.mom import SILENCE_SECONDS

_PAST_GRACE = SILENCE_SECONDS + GRACE_SECONDS + 3
_SILENCES = {"freeze": (lab.freeze, lab.thaw), "partition": (lab.partition, lab.heal)}
_OVERLAP_SECONDS = (0, 1, 2.5, 3, 5)  # Some fall inside a failover.
_BALLAST = "/var/ballast"
# Were any of it replayed, every live job would be gone.
_TRANSACTION = "*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDEL\r\n$10\r\ntable:jobs\r\n*1\r\n$4\r\nEXEC\r\n"


class NoVictim(Exception):
    """There was nothing to hit just now, so the fault does not count."""


class Kind(NamedTuple):
    name: str
    weight: int
    inflict: Callable
    harm: str = ""
    restarts: bool = True  # whether it ends a daemon
    isolates: bool = False  # whether users cannot work on the host meanwhile
    all_heads: bool = False
    seconds: float = -inf  # that it lasts at least, if that is long


def kill_daemon(unit, cluster, host, dice):
    if not (pid := cluster.daemons(host).get(unit)):
        raise NoVictim
    cluster.shell(host, f"kill -KILL {pid}; while [ -e /proc/{pid} ]; do sleep 0.05; done")


def kill_fork_server(cluster, host, dice):
    mom = cluster.daemons(host).get("pbs_mom")
    if cluster.run(host, "sh", "-c", f"kill -KILL $(ps -o pid= --ppid {mom})").returncode:
        raise NoVictim


def kill_worker(cluster, host, dice):
    named = _parents(cluster, host, "pbs_worker")
    if not (workers := without_children(named, named)):
        raise NoVictim
    if cluster.run(host, "kill", "-KILL", dice.choice(workers)).returncode:
        raise NoVictim


def kill_supervisor(cluster, host, dice):
    """It is stopped first, to learn for sure which run it holds."""
    holders = _supervisors(cluster, host)
    if not (supervisors := without_children(holders, _parents(cluster, host, "pbs_supervisor"))):
        raise NoVictim
    pid = dice.choice(supervisors)
    if cluster.run(host, "kill", "-STOP", pid).returncode:
        raise NoVictim
    victim = _supervisors(cluster, host).get(pid, 0)
    cluster.shell(host, f"kill -KILL {pid}")
    return {"victim": victim}


def without_children(pids, parents):
    """A new child has its parent's name and sockets, but is about to become a job or a worker."""
    return [pid for pid in pids if pid in parents and parents[pid] not in pids]


def _parents(cluster, host, name):
    listing = cluster.run(host, "ps", "-o", "pid=,ppid=", "-C", name).stdout
    return dict(map(str.split, listing.splitlines()))


def _supervisors(cluster, host):
    """Each process that listens on a run's socket, and the number of that run's job."""
    sockets = re.findall(r"/(\d+)[\d.]+\.sock (.*)", cluster.shell(host, "ss -xlp"))
    return {
        pid: int(number)
        for number, holders in sockets
        for pid in re.findall(r'"pbs_supervisor",pid=(\d+)', holders)
    }


def cut_power(cluster, host, dice, meanwhile=""):
    witness = f"/var/unsynced-{time.time_ns()}"
    cluster.shell(host, f"echo written > {witness}")
    cluster.note_power_cut(host)
    power.cut(Host(host))
    try:
        if meanwhile:
            volume.edit(Host(host), meanwhile)
        time.sleep(dice.uniform(0, 6))
    finally:
        power.switch_on(Host(host))
        power.wait_until_ready(Host(host))
        cluster.note_boot(host)
    return {"unsynced_lost": not cluster.run(host, "cat", witness).stdout}


def cut_all_heads(cluster, host, dice):
    """No replica can make up for a write that was acknowledged and not synced."""
    with ThreadPoolExecutor(len(cluster.heads)) as pool:
        findings = list(pool.map(lambda head: cut_power(cluster, head, dice), cluster.heads))
    return findings[cluster.heads.index(host)]


def overlap(count, cluster, host, dice):
    """Heads fail one after another, and return in any order. At most one loses its store."""
    others = [head for head in cluster.heads if head != host]
    failing = [host, *dice.sample(others, count - 1)]
    dice.shuffle(failing)
    ways = ["power cut", "freeze", "partition"]
    chosen = [dice.choice([*ways, "lost store"]), *dice.choices(ways, k=count - 1)]
    faults, begun = dict(zip(failing, dice.sample(chosen, count), strict=True)), []
    try:
        for head, way in faults.items():
            _begin(way, cluster, head)
            begun.append(head)
            time.sleep(dice.choice(_OVERLAP_SECONDS))
    finally:
        dice.shuffle(begun)
        for head in begun:
            _end(faults[head], cluster, head)
            time.sleep(dice.choice(_OVERLAP_SECONDS) * (head != begun[-1]))
    failed = ", ".join(f"{way} of {head}" for head, way in faults.items())
    return {"course": f"{failed}; back come {', '.join(begun)}"}


def _begin(way, cluster, head):
    if way in _SILENCES:
        _SILENCES[way][0](Host(head))
        return
    cluster.note_power_cut(head)
    power.cut(Host(head))
    if way == "lost store":
        volume.edit(Host(head), f"rm -rf .{STORE}/*")


def _end(way, cluster, head):
    if way in _SILENCES:
        _SILENCES[way][1](Host(head))
        return
    power.switch_on(Host(head))
    power.wait_until_ready(Host(head))
    cluster.note_boot(head)


def wipe_spool(cluster, host, dice):
    """Leaves what site.yml would put on a new disk."""
    folders = "aux spool undelivered mom_logs mom_priv/jobs mom_priv/runs"
    return cut_power(cluster, host, dice, f"rm -rf tmp/pbs.*; cd .{SPOOL}; rm -rf {folders}")


def tear_log(zeros, cluster, host, dice):
    """After a power cut some file systems have a file's new length, and zeros for its new data."""
    part = _TRANSACTION[: dice.randrange(1, len(_TRANSACTION))]
    part = part.replace("\r", r"\r").replace("\n", r"\n")
    script = f"cd .{STORE}/appendonlydir; log=$(awk 'END {{print $2}}' *.manifest); "
    script += f"printf '{part}' >> $log; truncate --size=+{dice.randint(1, 5000) * zeros} $log"
    return cut_power(cluster, host, dice, script)


def interrupt(begin, end, shortest, longest, cluster, host, dice):
    begin(Host(host))
    time.sleep(dice.uniform(shortest, longest))
    end(Host(host))


def fill_disk(cluster, host, dice):
    """Again and again, since the daemons free a little as they go."""
    free = "$(df --output=avail --block-size=1 / | tail -1)"
    script = f"""mkdir -p {_BALLAST}; cd {_BALLAST}
        fallocate --length=$(({free} - 2000000)) most
        for round in $(seq {dice.randint(6, 24)}); do
            cat /dev/zero >> rest 2>/dev/null || true; sleep 0.5
        done
        [ {free} -lt 1000000 ]"""
    try:
        cluster.shell(host, script)
    finally:
        cluster.shell(host, f"rm -r {_BALLAST}; sync --file-system /")


def step_clock(cluster, host, dice):
    for unit, pid in cluster.daemons(host).items():
        if cluster.run(host, "grep", "-q", "libfaketime", f"/proc/{pid}/maps").returncode == 1:
            raise LabError(f"{unit} on {host} runs without libfaketime, and would see no step")
    offset = dice.choice((-1, 1)) * dice.choice((30, 600, 7200, 90000))
    for each, seconds in ((offset, dice.uniform(3, 8)), (0, 1.5)):
        cluster.shell(host, f"echo {each:+d} > {CLOCK}.new; mv {CLOCK}.new {CLOCK}; sync {CLOCK}")
        time.sleep(seconds)


def _silences(weight, shortest, longest, suffix="", harm=""):
    alike = {"restarts": False, "isolates": True, "seconds": shortest if harm else -inf}
    return [
        Kind(name + suffix, weight, partial(interrupt, *way, shortest, longest), harm, **alike)
        for name, way in _SILENCES.items()
    ]


def _kill(unit, weight):
    name = unit.removeprefix("torsion-")
    return Kind(f"kill {name}", weight, partial(kill_daemon, unit))


ON_A_NODE = [
    _kill("pbs_mom", 16),
    _kill("trqauthd", 8),
    Kind("kill fork server", 14, kill_fork_server),
    Kind("kill worker", 12, kill_worker, INTERRUPTS, restarts=False),
    Kind("kill supervisor", 16, kill_supervisor, KILLS, restarts=False),
    Kind("power cut", 6, cut_power, KILLS, isolates=True),
    Kind("wiped spool", 3, wipe_spool, FORGETS, isolates=True),
    Kind("full disk", 5, fill_disk, restarts=False),
    Kind("clock step", 5, step_clock, restarts=False),
    *_silences(5, 1, 10),
    *_silences(1, _PAST_GRACE, _PAST_GRACE + 5, " past the grace period", FORGETS),
]
ON_A_HEAD = [
    _kill(REDIS, 3),
    _kill("pbs_server", 3),
    _kill("pbs_sched", 3),
    _kill("trqauthd", 1),
    _kill(WEB, 1),
    Kind("power cut", 2, cut_power, isolates=True),
    Kind("torn log", 1, partial(tear_log, False), isolates=True),
    Kind("torn log with zeros", 1, partial(tear_log, True), isolates=True),
    Kind("full disk", 2, fill_disk),
    Kind("clock step", 2, step_clock),
    *_silences(2, 2, 16),
]
ON_THREE_HEADS = [
    *ON_A_HEAD,
    _kill(SENTINEL, 2),
    Kind("power cut of all three", 1, cut_all_heads, isolates=True, all_heads=True),
    Kind("overlapping faults of two", 20, partial(overlap, 2), isolates=True, all_heads=True),
    Kind("overlapping faults of three", 16, partial(overlap, 3), isolates=True, all_heads=True),
]
