"""Finding the best containment that this node allows, beneath the cgroup that we are in."""

import os
from contextlib import suppress

from torsion.model.record import Record
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.cgroups import (
    BARE_V2,
    ENCLOSURES,
    TREE,
    UNIFIED,
    V1,
    V2,
    inherit_cpuset,
    make_cgroup,
)

_V1_NEEDED = ("memory", "cpuacct", "freezer")
_V2_WANTED = ("memory", "cpuset")


class Subtree(Record, frozen=True):
    containment: str = TREE
    folders: dict[str, str] = {}  # by controller

    def beneath(self, name: str) -> dict[str, str]:
        return {controller: f"{folder}/{name}" for controller, folder in self.folders.items()}

    def exits(self) -> dict[str, str]:
        """By controller, the door from a job's cgroup back to that of this process."""
        own, door = own_cgroups(), ENCLOSURES[self.containment].DOOR
        return {controller: f"{own[controller]}/{door}" for controller in self.folders}

    def remove(self) -> None:
        """Has no effect while a job is in it."""
        for folder in self.folders.values():
            with suppress(OSError):
                os.rmdir(folder)


def claim_subtree(node: str) -> Subtree:
    """Named for this process, so that the jobs of an earlier pbs_mom keep theirs to themselves."""
    own, name = own_cgroups(), f"torsion-{node}-{os.getpid()}"
    for folder in set(own.values()):
        with suppress(OSError):
            _remove_orphaned(folder, f"torsion-{node}-")
    for attempt in (_claim_v2, _claim_v1, _claim_bare_v2):
        with suppress(OSError, KeyError):
            return attempt(own, name)
    return Subtree()


def own_cgroups() -> dict[str, str]:
    """This process's folder in each hierarchy."""
    paths: dict[str, str] = {}
    for line in kernel.read("/proc/self/cgroup").decode().splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys((controllers or UNIFIED).split(","), path)
    folders = {}
    for line in os.fsdecode(kernel.read("/proc/self/mountinfo")).splitlines():
        fields = line.split(" ")
        root, mount, kind, options = fields[3].rstrip("/"), fields[4], fields[-3], fields[-1]
        for controller in {"cgroup2": [UNIFIED], "cgroup": options.split(",")}.get(kind, ()):
            if controller in paths and f"{paths[controller]}/".startswith(f"{root}/"):
                folders[controller] = (mount + paths[controller].removeprefix(root)).rstrip("/")
    return folders


def _remove_orphaned(folder: str, prefix: str) -> None:
    for name in os.listdir(folder):
        if name.startswith(prefix) and not os.path.exists(f"/proc/{name.removeprefix(prefix)}"):
            with suppress(OSError):
                os.rmdir(f"{folder}/{name}")


def _claim_v2(own: dict[str, str], name: str) -> Subtree:
    parent = own[UNIFIED]
    offered = kernel.read(f"{parent}/cgroup.controllers").decode().split()
    if "memory" not in offered:
        raise KeyError("memory")
    wanted = " ".join(f"+{controller}" for controller in _V2_WANTED if controller in offered)
    folder = f"{parent}/{name}"
    # A cgroup that hands out controllers may hold no process itself, unless it is the root.
    if kernel.read(f"{parent}/cgroup.procs").split() == [b"%d" % os.getpid()]:
        make_cgroup(f"{folder}/supervisors")
        kernel.write(f"{folder}/supervisors/cgroup.procs", 0)
    kernel.write(f"{parent}/cgroup.subtree_control", wanted)
    make_cgroup(folder)
    kernel.write(f"{folder}/cgroup.subtree_control", wanted)
    return Subtree(V2, {UNIFIED: folder})


def _claim_v1(own: dict[str, str], name: str) -> Subtree:
    controllers = [*_V1_NEEDED, *(["cpuset"] if "cpuset" in own else [])]
    subtree = Subtree(V1, {controller: f"{own[controller]}/{name}" for controller in controllers})
    try:
        for folder in subtree.folders.values():
            make_cgroup(folder)
            os.close(os.open(f"{folder}/tasks", os.O_WRONLY))
        if "cpuset" in subtree.folders:
            inherit_cpuset(subtree.folders["cpuset"])
    except OSError:
        subtree.remove()
        raise
    return subtree


def _claim_bare_v2(own: dict[str, str], name: str) -> Subtree:
    os.close(os.open(f"{own[UNIFIED]}/cgroup.procs", os.O_WRONLY))
    make_cgroup(f"{own[UNIFIED]}/{name}")
    return Subtree(BARE_V2, {UNIFIED: f"{own[UNIFIED]}/{name}"})
