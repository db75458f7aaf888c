"""The processor time of sbatch and squeue beside that of qsub and qstat, on one local cluster."""

import os
from itertools import pairwise

import psutil

from tests.bench.peers.sides import running_torsion

CALLS = 100
LONG_QUEUES = (19_000, 20_000)  # With the jobs before them, the second is long enough to be packed.
_DAEMONS = ("trqauthd", "pbs_server")


def _milliseconds(side, daemons, argv, calls):
    def spent():
        own = os.times()
        times = (daemon.cpu_times() for daemon in daemons)
        return own.children_user + own.children_system + sum(t.user + t.system for t in times)

    argv = [side.cluster.dir / "bin" / argv[0], *argv[1:]]
    side.run(argv)
    before = spent()
    for _ in range(calls):
        side.run(argv)
    return (spent() - before) * 1000 / calls


def main():
    with running_torsion() as side:
        pids = side.cluster.pids()
        daemons = [psutil.Process(pids[name]) for name in _DAEMONS]
        script = side.work / "job"
        script.write_text("#!/bin/sh\n#PBS -l walltime=60\n#SBATCH -t 1\ntrue\n")

        def compare(what, torques, slurms, calls):
            both = [_milliseconds(side, daemons, argv, calls) for argv in (torques, slurms)]
            print(f"{what}: {torques[0]} {both[0]:.1f} ms, {slurms[0]} {both[1]:.1f} ms")

        print(f"Processor time of the command, {' and '.join(_DAEMONS)}, for each call")
        compare("a submit", ["qsub", "-h", "-V", script], ["sbatch", "-H", script], CALLS)
        compare("one job", ["qstat", "1"], ["squeue", "-j", "1"], CALLS)
        compare(f"{2 * CALLS} jobs", ["qstat"], ["squeue"], CALLS)
        for before, length in pairwise((0, *LONG_QUEUES)):
            side.fill(script, length - before)
            compare(f"{length} jobs", ["qstat"], ["squeue"], 3)


if __name__ == "__main__":
    main()
