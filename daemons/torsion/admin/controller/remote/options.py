"""What the verbs that visit many hosts have in common: their options, and a progress bar."""

import argparse
import getpass
import math
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from typing import NoReturn

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from torsion.admin.controller.remote.inventory import Fleet, load_fleet
from torsion.admin.controller.remote.patterns import folded, select
from torsion.admin.controller.remote.running import HOSTS_AT_ONCE, HostResult
from torsion.admin.controller.remote.targets import SshTarget

HOSTS_HELP = "names, groups, node* or node[1-5,8], with commas between; !X leaves out, &X narrows"


def add_options(parser: argparse.ArgumentParser, seconds: float | None) -> None:
    parser.add_argument(
        "-i", "--inventory", action="append", metavar="PATH", help="default: that of ansible.cfg"
    )
    parser.add_argument(
        "-K", "--ask-become-pass", action="store_true", help="ask for sudo's password on the hosts"
    )
    parser.add_argument(
        "-f",
        "--forks",
        type=lambda text: math.ceil(_positive(text)),
        default=HOSTS_AT_ONCE,
        metavar="N",
        help=f"hosts at a time (default: {HOSTS_AT_ONCE})",
    )
    parser.add_argument(
        "-t",
        "--timeout",
        type=_positive,
        default=seconds,
        metavar="SECONDS",
        help=f"give a host up after this long (default: {seconds or 'never'})",
    )
    parser.add_argument("--json", action="store_true", help="print each host's result as JSON")


def fleet_of(arguments: argparse.Namespace) -> Fleet:
    password = getpass.getpass("sudo password: ") if arguments.ask_become_pass else ""
    return load_fleet(arguments.inventory or (), password)


def targets_of(fleet: Fleet, pattern: str) -> list[SshTarget]:
    names = set(select(pattern, fleet.site.hosts, fleet.groups))
    return [target for target in fleet.targets if target.name in names]


def with_progress(outcomes: Iterable[HostResult], total: int) -> Iterator[HostResult]:
    """On a terminal only, and beneath whatever is printed meanwhile."""
    with Progress(
        BarColumn(),
        MofNCompleteColumn(),
        "hosts",
        TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    ) as progress:
        yield from progress.track(outcomes, total)


def abandon(hosts: Iterable[str]) -> NoReturn:
    """After Ctrl-C. An ordinary exit would wait for the threads, and so for these hosts."""
    sys.stdout.flush()
    print(f"Interrupted before {folded(hosts)} had ended; what began may go on.", file=sys.stderr)
    os._exit(128 + signal.SIGINT)


def _positive(text: str) -> float:
    try:
        if 0 < (number := float(text)) <= 1e6:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0, up to a million")
