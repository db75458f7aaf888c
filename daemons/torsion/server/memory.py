"""How much memory the head's daemons can have."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# By the controller's name in /proc/self/cgroup, which is empty in version 2.
_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


def head_memory(root: Path = Path("/")) -> int:
    """The machine's, or the least limit of our cgroup and those above it, if that is less."""
    limits = [psutil.virtual_memory().total]
    for line in (root / "proc/self/cgroup").read_text("utf-8", "surrogateescape").splitlines():
        _, controller, own = line.split(":", 2)
        if controller in _LIMIT_FILES:
            mount, name = _LIMIT_FILES[controller]
            group = PurePosixPath(own.lstrip("/"))
            # A container may see only the lower part of the path, mounted as the top.
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # it has no such file, or its limit is "max"
                    limits.append(
                        int((root / "sys/fs/cgroup" / mount / folder / name).read_bytes())
                    )
    return min(limits)
