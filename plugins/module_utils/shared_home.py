"""What is at a host's /home, and whether the head's may be mounted there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

_NAMES_SHOWN = 5


def mounted_at(directory: Path, mounts: str) -> tuple[str, str]:
    """Returns the source and type of the uppermost mount, from the text of /proc/mounts."""
    rows = [row for row in map(str.split, mounts.splitlines()) if row[1] == str(directory)]
    return (rows[-1][0], rows[-1][2]) if rows else ("", "")


def is_heads(mount: tuple[str, str], head: list[str]) -> bool:
    server, _, path = mount[0].rpartition(":")
    ours = server.strip("[]").lower() in map(str.lower, head)
    return mount[1].startswith("nfs") and ours and path.rstrip("/") == "/home"


def local_files(directory: Path) -> str:
    """Describes the files that a mount would hide."""
    try:
        names = sorted(set(os.listdir(directory)) - {"lost+found"})
    except FileNotFoundError:
        return ""
    except PermissionError:
        return "whatever is in it, which only root may list"
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(ascii(name)[1:-1] for name in names[:_NAMES_SHOWN]) + more


def mount_problems(directory: Path, mount: tuple[str, str], may_hide: bool) -> Iterator[str]:
    """Yields the reasons why the head's /home cannot be mounted on this host."""
    otherwise = "or use pbs_shared_dirs in place of pbs_shared_home if all hosts share it already"
    if mount[0]:
        advice = f"unmount it and take it out of /etc/fstab, {otherwise}"
        yield f"{directory} is a mount of {mount[0]} ({mount[1]}), and not the head's; {advice}"
    elif directory.is_symlink():
        yield f"{directory} is a link to {os.readlink(directory)}; make it a directory, {otherwise}"
    elif (files := local_files(directory)) and not may_hide:
        advice = "move that to the head's /home, or set pbs_hide_local_home: true for this host"
        yield f"mounting the head's /home would hide what this host has there ({files}); {advice}"
