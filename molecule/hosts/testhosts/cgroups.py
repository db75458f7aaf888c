"""A cgroup per host in every hierarchy: it bounds what the host sees, and finds its processes."""

import os
from pathlib import Path

from testhosts.host import Host
from testhosts.machine import LabError, wait_until

_ROOT = Path("/sys/fs/cgroup")


def create(host: Host) -> list[Path]:
    """Make the host's cgroups beneath our own, so that the machine's limits on us still hold."""
    groups = [parent / f"torsion-lab-{host.name}" for parent in _own_groups()]
    # Recorded first, since whoever removes them may be in other cgroups than we are.
    (host.directory / "cgroups").write_text("\n".join(map(str, groups)))
    for group in groups:
        group.mkdir(exist_ok=True)
        if (group / "cpuset.memory_migrate").exists():  # A v1 cpuset starts with no CPU.
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (group / setting).write_text((group.parent / setting).read_text())
    return groups


def join(groups: list[Path]) -> None:
    for group in groups:
        (group / "cgroup.procs").write_text(str(os.getpid()))


def has_processes(host: Host) -> bool:
    events = [group / "cgroup.events" for group in _groups_of(host)]
    return any("populated 1" in file.read_text() for file in events if file.exists())


def init_of(host: Host) -> int:
    """The id, on this machine, of the running host's first process."""
    lists = [file for group in _groups_of(host) for file in group.glob("*/init.scope/cgroup.procs")]
    if pids := [pid for file in lists for pid in file.read_text().split()]:
        return int(pids[0])
    raise LabError(f"{host.name} is not running")


def set_frozen(host: Host, frozen: bool) -> None:
    for group in _groups_of(host):
        if (group / "cgroup.freeze").exists():
            (group / "cgroup.freeze").write_text(f"{frozen:d}")


def kill_and_remove(host: Host) -> None:
    groups = _groups_of(host)
    for group in groups:
        if (group / "cgroup.kill").exists():
            (group / "cgroup.kill").write_text("1")
    for group in groups:
        # A process that the v1 freezer holds cannot die.
        for freezer in group.rglob("freezer.state"):
            freezer.write_text("THAWED")
    wait_until(lambda: not has_processes(host), f"the processes of {host.name} to end")
    for group in groups:
        for directory, _, _ in os.walk(group, topdown=False):
            os.rmdir(directory)


def _groups_of(host: Host) -> list[Path]:
    record = host.directory / "cgroups"
    return [Path(line) for line in record.read_text().splitlines()] if record.exists() else []


def _own_groups() -> list[Path]:
    version_2 = _ROOT / "unified" if (_ROOT / "unified").exists() else _ROOT
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        hierarchy = _ROOT / controllers.removeprefix("name=") if controllers else version_2
        groups.append(hierarchy / path.lstrip("/"))
    return groups
