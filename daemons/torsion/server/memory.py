"""Finds how much memory the head's daemons can use."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# The key is the controller's name in /proc/self/cgroup, which is empty under cgroup v2.
_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


def head_memory(root: Path = Path("/")) -> int:
    """Returns the least of the machine's memory and the limits of our cgroup and its ancestors."""
    limits = [psutil.virtual_memory().total]
    for line in (root / "proc/self/cgroup").read_text("utf-8", "surrogateescape").splitlines():
        _, controller, own = line.split(":", 2)
        if controller in _LIMIT_FILES:
            mount, name = _LIMIT_FILES[controller]
            group = PurePosixPath(own.lstrip("/"))
            # A container may see only the lower part of the path, mounted as the top.
            for directory in (group, *group.parents):
                with suppress(OSError, ValueError):  # it has no such file, or its limit is "max"
                    limits.append(
                        int((root / "sys/fs/cgroup" / mount / directory / name).read_bytes())
                    )
    return min(limits)
