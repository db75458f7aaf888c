"""What a step costs: one task of srun, and one line of pbsdsh -f."""

import psutil

from tests.bench.node import cpu
from tests.support.nodes import cluster_without_profiles, containment

STEPS = 200


def cost(cluster, label, submit, script):
    """The cost of the same job with no steps is taken off."""
    daemons = [psutil.Process(pid) for pid in cluster.pids().values()]
    figures = []
    for count in (0, STEPS):
        timed = f"start=$(date +%s%N); {script.format(count)}; echo $(($(date +%s%N) - start))"
        before = cpu(*daemons)
        cluster.run(*submit, input=f"#!/bin/sh\n{timed}\n")
        figures.append((cpu(*daemons) - before, int((cluster.work / "out").read_text()) / 1e9))
    used, waited = ((b - a) / STEPS * 1000 for a, b in zip(*figures, strict=True))
    print(f"{label}: {waited:.1f} ms, and {used:.1f} ms of CPU in all processes; mean of {STEPS}")


def main():
    with cluster_without_profiles(nodes=1, np=2) as cluster:
        print(f"jobs are contained by {containment(cluster)}")
        sbatch, qsub = ("sbatch", "-W", "-o", "out"), ("qsub", "-Wblock=true", "-o", "out")
        each = "for i in $(seq {}); do srun true; done"
        cost(cluster, "srun of one task, from start to exit (target 30)", sbatch, each)
        cost(cluster, "a line of pbsdsh -f", qsub, "yes true | head -n {} | pbsdsh -f -")


if __name__ == "__main__":
    main()
