"""`make simulation`: runs seed after seed, and counts the faults."""

import argparse
import sys
import traceback
from collections import Counter
from itertools import count

from tests.simulation.cluster import Cluster

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0, help="the first")
parser.add_argument("--steps", type=int, default=10_000_000, help="at least; 1 runs one seed")
arguments = parser.parse_args()

work, faults, failed = Counter(), Counter(), []
for seed in count(arguments.seed):
    cluster = Cluster(seed)
    try:
        cluster.run()
    except Exception:
        failed.append(seed)
        last = traceback.format_exc().splitlines()[-1 if arguments.steps > 1 else 0 :]
        print(f"seed {seed}, step {cluster.world.steps}:", *last, sep="\n  ", flush=True)
    checker = cluster.checker
    work.update(seeds=1, steps=cluster.world.steps, jobs=len(checker.jobs), runs=len(checker.begun))
    work["members that followed in a series"] += cluster.series_checker.followers
    faults.update(cluster.world.faults)
    if work["steps"] >= arguments.steps:
        break
for name, times in (*work.items(), *faults.most_common()):
    print(f"{times:>12,} {name}")
sys.exit(f"promises were broken with the seeds {failed}" if failed else 0)
