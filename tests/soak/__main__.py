"""Puts a loaded cluster of test hosts through real faults, and checks what it promises."""

import argparse
import os
import re
import signal
import sys
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

from testhosts import lab
from testhosts.machine import LabError
from tests.soak.campaign import Campaign
from tests.soak.cluster import Cluster
from tests.soak.evidence import Folder
from tests.soak.inspection import inspect
from tests.soak.report import report
from tests.support.paths import CHECKOUT


def main():
    options = _parser().parse_args()
    if not options.judge:
        if os.geteuid() != 0:
            sys.exit("soak: the test hosts need root")
        os.umask(0o022)
        try:
            _conduct(options)
        except LabError as error:
            sys.exit(f"soak: {error}")
    evidence = Folder(options.judge or options.evidence).read()
    sys.exit(0 if report(evidence, options.jobs, options.faults, options.calm_jobs) else 1)


def _conduct(options):
    cluster, folder = Cluster(options.heads, options.nodes), Folder(options.evidence)
    folder.path.mkdir(parents=True)
    print(f"Seed {options.seed}. The evidence goes to {folder.path}", flush=True)
    try:
        cluster.boot(options.owner)
        if not options.skip_install:
            cluster.install()
        cluster.forget_logs()
        campaign, failures = Campaign(cluster, folder, options), []
        try:
            with _on_interrupt(campaign.interrupt):
                campaign.run()
        except Exception:
            failures.append(traceback.format_exc())
        try:
            inspect(cluster, folder, failures)
        finally:
            campaign.load.count_starts()
    finally:
        if not options.keep:
            lab.destroy(options.owner)


@contextmanager
def _on_interrupt(wind_up):
    def handle(*_):
        os.write(2, b"Lifting the faults, and then judging what has been done so far\n")
        wind_up()

    earlier = {each: signal.signal(each, handle) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for each, handler in earlier.items():
            signal.signal(each, handler)


def _parser():
    parser = argparse.ArgumentParser(
        prog="python -m tests.soak",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add, stamp = parser.add_argument, time.strftime("%Y%m%d-%H%M%S")
    add("--jobs", type=int, default=100_000, help="in the time with faults; members count")
    add("--members", type=float, default=0.7, metavar="SHARE", help="of those jobs, in arrays")
    add("--faults", type=int, default=1000, help="at least")
    add("--minutes", type=float, default=20, help="of load with faults of heads and nodes")
    add("--calm-jobs", type=int, default=100_000, help="afterwards, in the life of one pbs_server")
    add("--held-jobs", type=int, default=25_000, help="wait, packed, and then run in the calm")
    add("--seed", type=int, default=1, help="decides the jobs, and each host's series of faults")
    add("--only", type=re.compile, default="", metavar="PATTERN", help="of the faults' names")
    add("--head-pause", type=float, default=1, metavar="SECONDS", help="between faults of heads")
    add("--heads", nargs="+", default=["head", "head2", "head3"], help="one or three")
    add("--nodes", nargs="+", default=[f"node{n}" for n in range(1, 9)], help="two or more")
    add("--owner", default=str(CHECKOUT), help="of the test hosts")
    add("--keep", action="store_true", help="leave the hosts running")
    add("--skip-install", action="store_true", help="on hosts that were kept")
    add("--evidence", type=Path, default=CHECKOUT / ".soak" / stamp, help="a new folder")
    add("--judge", type=Path, metavar="FOLDER", help="only judge an earlier campaign's evidence")
    return parser


main()
