"""`make bench`, `make bench ONLY="peers node"`, or `make bench ONLY="peers --chart FILE"`."""

import os
import platform
import sys
from importlib import import_module
from itertools import takewhile

AT_SCALE = (
    "scale.arrays",
    "scale.flow",
    "scale.flow_variants",
    "scale.idle",
    "scale.shapes",
    "scale.backlog",
    "scale.million",
)
ON_THIS_MACHINE = (
    "peers",
    "slurm_commands",
    "node",
    "steps",
    "policy",
    "sharing",
    "resources",
    "sweeps",
    "history",
    "web",
    "libtorque",
    "rendering",
    *AT_SCALE,
)
ON_TEST_HOSTS = ("install", "many_hosts", "failover")

chosen = list(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
del sys.argv[1 : 1 + len(chosen)]  # the options are the part's own
load = os.getloadavg()[0]
print(f"{os.cpu_count()} cores, load {load:.1f}, Python {platform.python_version()}")
for name in chosen or ON_THIS_MACHINE + ON_TEST_HOSTS:
    print(f"\n== {name}", flush=True)
    if name in ON_TEST_HOSTS and os.geteuid() != 0:
        print("SKIPPED: the test hosts need root")
    else:
        import_module(f"tests.bench.{name}").main()
