"""`make simulation`: runs three heads for seed after seed, and counts the faults."""

import argparse
import sys
import traceback
from collections import Counter
from itertools import count

from tests.simulation.heads.cluster import Heads

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0, help="the first")
parser.add_argument("--steps", type=int, default=50_000_000, help="at least; 1 runs one seed")
arguments = parser.parse_args()

work, faults, orders, failed = Counter(), Counter(), set(), []
for seed in count(arguments.seed):
    heads = Heads(seed)
    try:
        heads.run()
    except Exception:
        failed.append(seed)
        last = traceback.format_exc().splitlines()[-1 if arguments.steps > 1 else 0 :]
        print(f"seed {seed}, step {heads.world.steps}:", *last, sep="\n  ", flush=True)
    work.update(seeds=1, steps=heads.world.steps, commits=heads.checker.acknowledged)
    faults.update(heads.world.faults)
    orders |= heads.orders
    if work["steps"] >= arguments.steps:
        break
work.update(f"orders of {len(order[0])} faults and their returns" for order in orders)
for name, times in (*work.items(), *faults.most_common()):
    print(f"{times:>12,} {name}")
sys.exit(f"promises were broken with the seeds {failed}" if failed else 0)
