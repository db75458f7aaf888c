"""What `torsion run` and `torsion rollout` share: reading their options, and a progress bar."""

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
from torsion.admin.controller.remote.running import HostResult
from torsion.admin.controller.remote.targets import SshTarget
from torsion.admin.definitions.controller import HOSTS_AT_ONCE
from torsion.commands.framework.definition import Arguments


def forks_of(arguments: Arguments) -> int:
    return math.ceil(arguments.read("-f", _positive) or HOSTS_AT_ONCE)


def timeout_of(arguments: Arguments) -> float | None:
    return arguments.read("-t", _positive)


def fleet_of(arguments: Arguments) -> Fleet:
    password = getpass.getpass("sudo password: ") if "-K" in arguments else ""
    return load_fleet(arguments.values("-i"), password)


def targets_of(fleet: Fleet, pattern: str) -> list[SshTarget]:
    names = set(select(pattern, fleet.site.hosts, fleet.groups))
    return [target for target in fleet.targets if target.name in names]


def with_progress(outcomes: Iterable[HostResult], total: int) -> Iterator[HostResult]:
    """Shows a progress bar, on a terminal only, beneath whatever is printed meanwhile."""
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
    """Exits at once after Ctrl-C. An ordinary exit would wait for these hosts' threads."""
    sys.stdout.flush()
    print(f"Interrupted before {folded(hosts)} had ended; what began may go on.", file=sys.stderr)
    os._exit(128 + signal.SIGINT)


def _positive(text: str) -> float:
    try:
        if 0 < (number := float(text)) <= 1e6:
            return number
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a number above 0, up to a million")
