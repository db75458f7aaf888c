"""Tells the processes by which Apptainer or Singularity runs a container from those within it."""

from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment.pids import stat_of

_RUNTIMES = (b"starter\n", b"starter-suid\n")
_IMAGE_SERVERS = (b"squashfuse", b"fuse-overlayfs", b"fuse2fs", b"gocryptfs")


def without_container_runtimes(pids: list[int]) -> list[int]:
    """Leaves out the processes that a signal for a container's program must not reach.

    The runtime would pass the signal on a second time. Its FUSE servers would unmount the image
    under a program that is saving its state. All of them end when that program does.
    """
    names = {pid: kernel.read(f"/proc/{pid}/comm") for pid in pids}
    runtimes = {pid for pid, name in names.items() if name in _RUNTIMES and _is_runtime(pid)}
    spared = set()
    for pid in pids if runtimes else ():
        if (stat := stat_of(pid)) and stat.parent in runtimes:
            # A runtime with no program among `pids` is the only way to reach that program.
            spared.add(pid if names[pid].startswith(_IMAGE_SERVERS) else stat.parent)
    return [pid for pid in pids if pid not in spared]


def _is_runtime(pid: int) -> bool:
    return b" runtime parent" in kernel.read(f"/proc/{pid}/cmdline")
