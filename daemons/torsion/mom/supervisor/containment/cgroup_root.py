"""Creates the parent cgroups of all of a node's jobs, with the best containment available."""

import os
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from torsion.model.record import Record
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment import capacity
from torsion.mom.supervisor.containment.cgroups import (
    BARE_V2,
    TRACKERS,
    TREE,
    UNIFIED,
    V1,
    V2,
    inherit_cpuset,
    make_cgroup,
)

_V1_NEEDED = ("memory", "cpuacct", "freezer")
_V1_OPTIONAL = ("cpuset", "pids", "devices")
_V2_WANTED = ("memory", "cpuset", "pids")
# This file is under the node's home. Each line has the boot id, inode and path of a cgroup that
# this node created.
_OWNED_FILE = "mom_priv/.cgroups"


class CgroupRoot(Record, frozen=True):
    containment: str = TREE
    directories: dict[str, str] = {}  # The key is the controller.
    home: str = ""
    memory: int = 0  # This and `processes` are the limits of all jobs together.
    processes: int = 0

    def beneath(self, name: str) -> dict[str, str]:
        return {
            controller: f"{directory}/{name}" for controller, directory in self.directories.items()
        }

    def own_procs_files(self) -> dict[str, str]:
        """Returns, by controller, the file by which a worker moves back to our own cgroup."""
        own, procs_file = own_cgroups(), TRACKERS[self.containment].PROCS_FILE
        return {controller: f"{own[controller]}/{procs_file}" for controller in self.directories}

    def make(self) -> None:
        """Creates the cgroups that are missing, and writes every setting again. Raises OSError."""
        for directory in self.directories.values():
            with suppress(FileExistsError):
                os.mkdir(directory, 0o755)
                _note_owned(self.home, directory)
        if self.containment == V1:
            self._set_up_v1()
        elif self.containment == V2:
            self._set_up_v2()

    def remove(self) -> None:
        """Removes the cgroups, unless a job is still in them."""
        for directory in self.directories.values():
            with suppress(OSError):
                os.rmdir(directory)

    def _set_up_v1(self) -> None:
        kernel.write(f"{self.directories['memory']}/memory.limit_in_bytes", self.memory)
        if "pids" in self.directories:
            kernel.write(f"{self.directories['pids']}/pids.max", self.processes)
        if "cpuset" in self.directories:
            inherit_cpuset(self.directories["cpuset"])

    def _set_up_v2(self) -> None:
        directory = self.directories[UNIFIED]
        parent = os.path.dirname(directory)
        wanted = [controller for controller in _V2_WANTED if controller in _offered(parent)]
        for each in (parent, directory):
            kernel.write(f"{each}/cgroup.subtree_control", " ".join(f"+{c}" for c in wanted))
        kernel.write(f"{directory}/memory.max", self.memory)
        if "pids" in wanted:
            kernel.write(f"{directory}/pids.max", self.processes)


def create_cgroup_root(node: str, home: str, required: str = "") -> CgroupRoot:
    """Uses the `required` containment or raises OSError. If none is required, uses the best."""
    remove_unused(home)
    own = own_cgroups()
    without_cgroups = CgroupRoot(
        TREE, {}, home, capacity.memory_for_jobs(own), capacity.processes_for_jobs(own)
    )
    name = _free_name(own, f"torsion-{node}-{os.getpid()}")
    for containment in (required,) if required else _PARENT_FINDERS:
        cgroup_root = without_cgroups
        try:
            parents = _PARENT_FINDERS[containment](own)
            directories = {controller: f"{parent}/{name}" for controller, parent in parents.items()}
            cgroup_root = replace(without_cgroups, containment=containment, directories=directories)
            cgroup_root.make()
            return cgroup_root
        except OSError:
            cgroup_root.remove()
            if required:
                raise
    return without_cgroups


def own_cgroups() -> dict[str, str]:
    """Returns the directory of this process's cgroup, by controller."""
    paths: dict[str, str] = {}
    for line in kernel.read("/proc/self/cgroup").decode().splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys((controllers or UNIFIED).split(","), path)
    directories = {}
    for mount in kernel.mounts():
        root = mount.root.rstrip("/")
        for controller in {"cgroup2": [UNIFIED], "cgroup": mount.options}.get(mount.kind, ()):
            if controller in paths and f"{paths[controller]}/".startswith(f"{root}/"):
                beneath = paths[controller].removeprefix(root)
                directories[controller] = (mount.point + beneath).rstrip("/")
    return directories


def remove_unused(home: str) -> None:
    """Removes the empty cgroup roots that this node created earlier.

    They are looked up in a file, since a pbs_mom in another container may have the same node name
    and pid, and so use the same name for its cgroups.
    """
    path = f"{home}/{_OWNED_FILE}"
    # A power cut may leave zeros in place of what was written last.
    lines, in_use = os.fsdecode(kernel.read(path)).replace("\0", "\n").splitlines(), []
    for line in lines:
        directory = line.split(" ", 2)[-1]
        try:
            if line == _owned_line(directory):
                os.rmdir(directory)
        except FileNotFoundError:
            continue
        except OSError:
            in_use.append(f"{line}\n")
    if len(in_use) < len(lines):
        with suppress(OSError), open(path, "wb") as file:
            file.write(os.fsencode("".join(in_use)))


def _owned_line(directory: str) -> str:
    return f"{kernel.BOOT} {os.stat(directory).st_ino} {directory}"


def _note_owned(home: str, directory: str) -> None:
    """If the write fails, the worst result is an empty cgroup that is left behind."""
    with suppress(OSError), open(f"{home}/{_OWNED_FILE}", "ab") as file:
        file.write(os.fsencode(f"{_owned_line(directory)}\n"))


def _free_name(own: dict[str, str], name: str) -> str:
    taken = any(os.path.exists(f"{directory}/{name}") for directory in own.values())
    return f"{name}.{os.urandom(4).hex()}" if taken else name


def _offered(directory: str) -> list[str]:
    return kernel.read(f"{directory}/cgroup.controllers").decode().split()


def _v2_parents(own: dict[str, str]) -> dict[str, str]:
    parent = _mounted(own, UNIFIED)
    if "memory" not in _offered(parent):
        raise OSError(f"{parent}/cgroup.controllers does not offer memory")
    # A cgroup that enables controllers for its children may hold no process, except the root.
    if kernel.read(f"{parent}/cgroup.procs").split() == [b"%d" % os.getpid()]:
        make_cgroup(f"{parent}/supervisors")
        kernel.write(f"{parent}/supervisors/cgroup.procs", 0)
    return {UNIFIED: parent}


def _v1_parents(own: dict[str, str]) -> dict[str, str]:
    optional = [name for name in _V1_OPTIONAL if name in own and os.access(own[name], os.W_OK)]
    return {controller: _mounted(own, controller) for controller in (*_V1_NEEDED, *optional)}


def _bare_v2_parents(own: dict[str, str]) -> dict[str, str]:
    parent = _mounted(own, UNIFIED)
    os.close(os.open(f"{parent}/cgroup.procs", os.O_WRONLY))
    return {UNIFIED: parent}


def _mounted(own: dict[str, str], controller: str) -> str:
    if controller not in own:
        raise OSError(f"/proc/self/mountinfo lists no {controller} cgroup hierarchy")
    return own[controller]


# For each containment, the best first, this finds the cgroups to create the cgroup root in.
_PARENT_FINDERS: dict[str, Callable[[dict[str, str]], dict[str, str]]] = {
    V2: _v2_parents,
    V1: _v1_parents,
    BARE_V2: _bare_v2_parents,
    TREE: lambda _: {},
}
