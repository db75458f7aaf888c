"""`make bench`, or `make bench ONLY="peers node"`."""

import os
import platform
import sys
from importlib import import_module

ON_THIS_MACHINE = ("peers", "node", "policy", "sweeps", "web", "rendering")
ON_TEST_HOSTS = ("install", "failover")

chosen = sys.argv[1:] or ON_THIS_MACHINE + ON_TEST_HOSTS
del sys.argv[1:]
load = os.getloadavg()[0]
print(f"{os.cpu_count()} cores, load {load:.1f}, Python {platform.python_version()}")
for name in chosen:
    print(f"\n== {name}", flush=True)
    if name in ON_TEST_HOSTS and os.geteuid() != 0:
        print("SKIPPED: the test hosts need root")
    else:
        import_module(f"tests.bench.{name}").main()
