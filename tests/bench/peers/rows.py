"""The pieces of work. Each takes the sides, freshly started, and returns a figure for each."""

import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import NamedTuple

from tests.support.cluster import until
from torsion.client import NewJob, NewTask

ARRAY, SWEEP, LOOP, LISTED, SUBMITTED = 1000, 5000, 300, 10_000, 10_000


class Stamps:
    """A job whose first instruction notes the time."""

    def __init__(self, side):
        self.script, self._times = side.work / "job.sh", side.work / "times"
        self.command = f"date +%s.%N >> '{self._times}'"
        self.script.write_text(f"#!/bin/sh\n{self.command}\n")
        self.script.chmod(0o755)

    def seconds_until(self, count, submit):
        self._times.write_text("")
        began = time.time()
        submit()
        time.sleep(0.1)
        until(lambda: self._times.read_bytes().count(b"\n") >= count, timeout=600)
        stamps = [float(line) for line in self._times.read_text().split()]
        assert len(stamps) == count
        return max(stamps) - began


def _in_turn(commands, rounds):
    """Median milliseconds. Interleaved, so that a change in the machine's load hits all alike."""
    times = {side.name: [] for side in commands}
    for _ in range(rounds):
        for side, argv in commands.items():
            began = time.perf_counter()
            side.run(argv, stdout=subprocess.DEVNULL)
            times[side.name].append((time.perf_counter() - began) * 1000)
    return {name: median(each) for name, each in times.items()}


def _one_by_one(sides, measure):
    """Each side has run a job before it is measured, and is idle before the next begins."""
    figures = {}
    for side in sides:
        stamps = Stamps(side)
        _first_instruction(side, stamps)
        until(side.is_idle)
        figures[side.name] = measure(side, stamps)
        until(side.is_idle)
    return figures


def _first_instruction(side, stamps):
    return stamps.seconds_until(1, lambda: side.run(side.submit(stamps.script)))


def start(sides):
    def measure(side, stamps):
        delays = []
        for _ in range(11):
            # Slurm starts jobs once a second. This pause has it wait less than it does on average.
            time.sleep(0.6)
            delays.append(_first_instruction(side, stamps) * 1000)
        return median(delays)

    return _one_by_one(sides, measure)


def _array_rate(side, stamps, count=ARRAY):
    argv = side.submit(stamps.script, members=count)
    return count / stamps.seconds_until(count, lambda: side.run(argv))


def array(sides):
    return _one_by_one(sides, _array_rate)


def _sweep_rate(side, stamps, line):
    client, job = side.client(), side.sweep(line, SWEEP)
    return SWEEP / stamps.seconds_until(SWEEP, lambda: client.create_job(job))


def sweep(sides):
    """Each side runs the same script. Slurm has no sweeps, so it runs a shorter array."""

    def measure(side, stamps):
        if side.name == "torsion":
            return _sweep_rate(side, stamps, str(stamps.script))
        return _array_rate(side, stamps, SWEEP if side.name == "floor" else ARRAY)

    return _one_by_one(sides, measure)


def bash_sweep(sides):
    """A line with a redirection needs bash, which the floor then starts too."""

    def measure(side, stamps):
        if side.name == "torsion":
            return _sweep_rate(side, stamps, stamps.command)
        if side.name == "floor":
            argv = side.bash_lines(stamps.command, SWEEP)
            return SWEEP / stamps.seconds_until(SWEEP, lambda: side.run(argv))
        return _array_rate(side, stamps)

    return _one_by_one(sides, measure)


def loop(sides):
    def measure(side, stamps):
        argv = ["sh", "-ec", f'for _ in $(seq {LOOP}); do "$@"; done', "sh"]
        return LOOP / stamps.seconds_until(
            LOOP, lambda: side.run(argv + side.submit(stamps.script))
        )

    return _one_by_one(sides, measure)


def qsub(sides):
    return _in_turn({side: side.submit(Stamps(side).script, held=True) for side in sides}, 200)


def qstat(sides):
    for side in sides:
        side.run(side.submit(Stamps(side).script, held=True))
    return _in_turn({side: side.status(1) for side in sides}, 200)


def listing(sides):
    for side in sides:
        if side.name != "floor":
            side.fill(Stamps(side).script, LISTED)
            assert side.run(side.status()).count("job.sh") == LISTED
    return _in_turn({side: side.status() for side in sides}, 15)


def client(sides, threads=1):
    """The jobs are held, so that starting them takes none of the cores."""
    torsion, *_, floor = sides
    clients = [torsion.client() for _ in range(threads)]
    jobs = [NewJob(tasks=[NewTask(f"echo {n}")], submit=True, hold=True) for n in range(SUBMITTED)]
    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        shares = list(pool.map(lambda n: clients[n].create_jobs(jobs[n::threads]), range(threads)))
    seconds = time.perf_counter() - began
    assert len({each.job_id for share in shares for each in share}) == SUBMITTED
    with open(floor.work / "journal", "wb", buffering=0) as journal:
        began = time.perf_counter()
        for _ in range(1000):
            journal.write(bytes(1024))
            os.fdatasync(journal)
    return {"torsion": SUBMITTED / seconds, "floor": 1000 / (time.perf_counter() - began)}


def clients(sides):
    return client(sides, threads=2)


class Row(NamedTuple):
    measure: Callable
    work: str
    unit: str
    floor: str
    times_slurm: float = 0  # the target is one of these three
    over_floor: float = 0
    at_least: float = 0
    times_floor: float = 0  # a second target, beside `times_slurm`


_PYTHON, _SPAWN, _XARGS = "python -IS -c pass", "a bare Python spawns the script", "xargs"
_SYNC = "a write and sync for each"
ROWS = {
    row.measure.__name__: row
    for row in (
        Row(
            start, "Idle cluster, qsub to the job's first instruction", "ms", _SPAWN, times_slurm=12
        ),
        Row(
            array,
            f"Array of {ARRAY:,} short jobs, from one sbatch script",
            "jobs/s",
            _XARGS,
            times_slurm=8,
        ),
        Row(
            sweep,
            f"Sweep of {SWEEP:,} short tasks, beside Slurm's array",
            "jobs/s",
            _XARGS,
            times_slurm=10,
            times_floor=0.5,
        ),
        Row(
            bash_sweep,
            "The same sweep, of a line that needs bash",
            "jobs/s",
            "xargs with bash",
            times_slurm=10,
            times_floor=0.5,
        ),
        Row(loop, f"{LOOP} qsub calls in a shell loop", "jobs/s", _SPAWN, times_slurm=1.25),
        Row(qsub, "One qsub", "ms", _PYTHON, over_floor=6),
        Row(qstat, "qstat of one job", "ms", _PYTHON, over_floor=6),
        Row(listing, f"qstat of {LISTED:,} jobs", "ms", _PYTHON, times_slurm=1),
        Row(client, "Submitting from the Python client", "jobs/s", _SYNC, at_least=3000),
        Row(clients, "The same from two threads", "jobs/s", _SYNC, at_least=3000),
    )
}
