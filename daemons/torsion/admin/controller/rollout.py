"""`torsion rollout`: installs the packages on many hosts at once, without a playbook."""

import hashlib
import json
import os
import re
import shlex
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torsion.admin.controller.packages.contents import build, file_name
from torsion.admin.controller.packages.parts import PACKAGES, packages_for, parts_for
from torsion.admin.controller.packages.wheels import PYTHONS
from torsion.admin.controller.remote import options
from torsion.admin.controller.remote.inventory import Fleet
from torsion.admin.controller.remote.patterns import folded
from torsion.admin.controller.remote.running import HostConnection, HostResult, on_each_host
from torsion.admin.controller.remote.targets import SshTarget
from torsion.admin.definitions.controller import ROLLOUT_TIMEOUT_SECONDS
from torsion.commands.framework.definition import Arguments
from torsion.model.errors import Failure
from torsion.model.text import one_line

# These are in the order in which a package looks. Each that exists prints its version and path.
_PYTHON_NAMES = [f"{place}python{v}" for place in ("/usr/bin/", "") for v in ("3", *PYTHONS)]
_PRINT_PYTHON = (
    'import os, sys; v = sys.version_info[:2]; print(""); '
    'print("found %d.%d %s %s" % (v + (os.uname()[4], sys.executable))); '
    f"sys.exit(v < ({PYTHONS[0].replace('.', ', ')}))"
)
_PROBE = f"for p in {' '.join(_PYTHON_NAMES)}; do $p -ISc '{_PRINT_PYTHON}' && exit; done"


class PackageCache:
    """Each package is read or built once, however many hosts wait for it."""

    def __init__(self, directory: Path | None) -> None:
        if directory and not any(directory.glob(file_name("*", "*"))):
            raise Failure(
                f"{directory} has no package; run `torsion packages --output {directory}`", 2
            )
        self._directory, self._lock = directory, threading.Lock()
        self._made: dict[tuple[str, ...], bytes | Failure] = {}

    def get(self, package: str, machine: str, python: str, parts: Collection[str]) -> bytes:
        carried = [part for part in PACKAGES[package] if part in parts]
        key = (package, machine, python, *carried)
        with self._lock:
            if key not in self._made:
                try:
                    self._made[key] = self._make(package, machine, python, carried)
                except Failure as failure:
                    self._made[key] = failure
        if isinstance(made := self._made[key], Failure):
            raise made
        return made

    def _make(self, package: str, machine: str, python: str, parts: list[str]) -> bytes:
        try:
            if self._directory:
                return (self._directory / file_name(package, machine)).read_bytes()
            return build(package, machine, [python], parts)
        except OSError as error:
            advice = f"run `torsion packages --arch {machine}`"
            raise Failure(f"{error.filename}: {error.strerror}; {advice}") from None


class Unfinished:
    """The hosts for --retry. One is listed from before it is tried until it has succeeded."""

    def __init__(self, fleet: Fleet) -> None:
        server = fleet.site.server
        cluster = hashlib.sha256(f"{server.name} {server.address}".encode()).hexdigest()[:12]
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self._path = state / f"torsion/rollout-{cluster}"
        self.hosts = set(self._path.read_text().split()) if self._path.exists() else set()

    def keep(self, hosts: set[str]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text("".join(f"{host}\n" for host in sorted(hosts)))
        self.hosts = hosts


@dataclass(frozen=True)
class RolloutOptions:
    restart: bool
    stage: bool
    check: bool
    destdir: str | None
    timeout: float
    forks: int


def run(arguments: Arguments) -> int:
    chosen = RolloutOptions(
        restart="--restart" in arguments,
        stage="--stage" in arguments,
        check="--check" in arguments,
        destdir=arguments.value("--destdir"),
        timeout=options.timeout_of(arguments) or ROLLOUT_TIMEOUT_SECONDS,
        forks=options.forks_of(arguments),
    )
    if chosen.restart and (chosen.stage or chosen.destdir):
        raise Failure("with --stage or --destdir no daemon's code changes; leave --restart out", 2)
    packages, fleet = PackageCache(arguments.read("--from", Path)), options.fleet_of(arguments)
    targets = options.targets_of(fleet, next(iter(arguments.operands), "all"))
    unfinished, as_json = Unfinished(fleet), "--json" in arguments
    if "--retry" in arguments:
        targets = [target for target in targets if target.name in unfinished.hosts]
    names = {target.name for target in targets}
    if not chosen.check:
        unfinished.keep(unfinished.hosts | names)
    results: dict[str, HostResult] = {}
    width, interrupted = max(map(len, names), default=0), False
    try:
        for each in options.with_progress(
            _install_on_all(fleet, targets, packages, chosen), len(targets)
        ):
            results[each.host] = each
            if not as_json:
                label = "FAILED" if each.error else "ok"
                print(one_line(f"{each.host:{width}}  {label:6}  {_describe(each)}"), flush=True)
    except KeyboardInterrupt:
        interrupted = True
    done = {host for host, each in results.items() if not each.error}
    if not chosen.check:
        unfinished.keep(unfinished.hosts - done)
    if as_json:
        rows = {host: {"ok": host in done, "result": _describe(r)} for host, r in results.items()}
        print(json.dumps(rows, indent=2, sort_keys=True))
    if interrupted:
        options.abandon(names - results.keys())
    print(_summary(names, done, chosen), file=sys.stderr if as_json else sys.stdout)
    return 1 if names - done else 0


def _install_on_all(
    fleet: Fleet, targets: Sequence[SshTarget], packages: PackageCache, chosen: RolloutOptions
) -> Iterator[HostResult]:
    hosts, clients = {host.name: host for host in fleet.site.hosts}, set(fleet.clients)
    flags = [f"--{name}" for name in ("restart", "stage", "check") if getattr(chosen, name)]
    flags += [f"--destdir={chosen.destdir}"] * bool(chosen.destdir)

    def install(connection: HostConnection) -> HostResult:
        parts = parts_for(fleet.site, hosts[connection.host], connection.host in clients)
        return _install(connection, packages, parts, flags)

    first = [target for target in targets if chosen.restart and hosts[target.name].serves]
    for wave in (first, [target for target in targets if target not in first]):
        yield from on_each_host(wave, install, chosen.timeout, chosen.forks)


def _install(
    connection: HostConnection, packages: PackageCache, parts: list[str], flags: list[str]
) -> HostResult:
    if (probe := connection.run(_PROBE)).error:
        return probe
    found = re.findall(r"^found (\S+) (\w+) (.+)$", probe.stdout, re.MULTILINE)
    if probe.status or not found:
        has = f"Python {found[0][0]}" if found else "no Python"
        error = f"it has {has}, and Torsion needs {PYTHONS[0]} or later"
        return HostResult(connection.host, error=error, fix="install that")
    python, machine, program = found[-1]
    try:
        files = {
            file_name(name, machine): packages.get(name, machine, python, parts)
            for name in packages_for(parts)
        }
    except Failure as failure:
        return HostResult(connection.host, error=str(failure))
    words = ["--install", f"--parts={','.join(parts)}", *flags]
    with connection.uploaded(files) as paths:
        lines = (shlex.join(["sh", path, *words]) for path in paths)
        outcome = connection.run(
            f"export TORSION_PYTHON={shlex.quote(program)}; {' && '.join(lines)}"
        )
    if outcome.status:
        directory = os.path.dirname(paths[0])
        message = outcome.stderr.strip().rpartition("\n")[2].replace(f"{directory}/", "")
        return HostResult(
            connection.host, error=message or f"the installer ended with {outcome.status}"
        )
    # Each package's last line starts with its release. The last one that reports a change counts.
    ends = re.findall(r"^\S+-py3\.[0-9]+ .*$", outcome.stdout, re.MULTILINE)
    changed = [line for line in ends if not line.endswith(" already")] or ends or [""]
    if " waits for " in changed[-1]:
        fix = "build them all again"
        return HostResult(connection.host, error="its packages are of different releases", fix=fix)
    return replace(outcome, stdout=changed[-1])


def _describe(outcome: HostResult) -> str:
    return (outcome.error or outcome.stdout) + (f". Fix: {outcome.fix}" if outcome.fix else "")


def _summary(names: set[str], done: set[str], chosen: RolloutOptions) -> str:
    if not names:
        return "No host has failed, so there is nothing to retry."
    text = f"{len(done)} of {len(names)} ok."
    if failed := names - done:
        again = "" if chosen.check else " Add --retry to try only those again."
        text += f" Failed: {folded(failed)}.{again}"
    if done and not (chosen.restart or chosen.stage or chosen.check or chosen.destdir):
        text += "\nRunning daemons keep their old code until --restart, or the next site.yml."
    return text
