"""Helpers for the modules: restart marks, atomic writes, and marked blocks in files.

Modules run on hosts with whatever Python Ansible finds, so they cannot import `torsion`. The
packages' installer includes this file, so it cannot import `ansible` either.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

# A unit is marked before its files change and until it has restarted. Unlike a handler, a mark
# outlasts a run that is interrupted. A reboot clears it, and restarts the unit too.
_MARKS = Path("/run/torsion-stale")
_SELINUX = Path("/sys/fs/selinux")
_BEGIN, _END = "# BEGIN Torsion: site.yml undoes any edit here\n", "# END Torsion\n"


def find(look_up: Callable[[Any], Any], key: object) -> Any:
    """Returns the account or group that a function of `pwd` or `grp` finds, or None."""
    try:
        return look_up(key)
    except KeyError:
        return None


def is_active(module: Any, unit: str) -> bool:
    return not module.run_command(["systemctl", "is-active", unit])[0]


def mark(action: str, unit: str) -> Path:
    return _MARKS / f"{unit}.{action}"


def renewal(action: str, unit: str) -> list[str]:
    """Returns the systemctl arguments that make a running unit read its settings again."""
    # A restart of logind can end every desktop session. It rereads its settings on SIGHUP, though
    # before systemd 253 its unit has no reload.
    if unit == "systemd-logind":
        return ["kill", "--kill-who=main", "--signal=HUP", unit]
    return [action, unit]


def set_marks(action: str, units: Iterable[str]) -> None:
    for unit in units:
        _MARKS.mkdir(exist_ok=True)
        mark(action, unit).touch()


def write_atomically(
    path: Path, content: bytes, mode: int, owner: tuple[int, int] = (-1, -1), durable: bool = True
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fchown(descriptor, *owner)
            os.fchmod(descriptor, mode)
            if durable:
                os.fsync(descriptor)
        os.replace(draft, path)
    except OSError as error:
        os.unlink(draft)
        raise OSError(error.errno, error.strerror, str(path)) from None


def selinux_mode() -> str:
    """A kernel may mount SELinux's files with no policy. Only a policy brings the classes."""
    if not (_SELINUX / "class/file").exists():
        return "disabled"
    return "enforcing" if (_SELINUX / "enforce").read_text() == "1" else "permissive"


def restore_label(path: Path) -> None:
    """A new file has its directory's SELinux label, and not the one that the policy gives it."""
    if selinux_mode() != "disabled":
        subprocess.run(["/sbin/restorecon", path], check=True, capture_output=True)


def link_atomically(path: Path, target: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.symlink_to(target)
    draft.replace(path)


def with_block(text: str, block: str, place: str = "last") -> str:
    """Returns `text` with `block` between Torsion's markers. An empty block removes them.

    Markers that are there already stay where they are, unless `place` is `always_first`.
    """
    ours = f"{_BEGIN}{block.strip()}\n{_END}" if block.strip() else ""
    if place == "always_first":
        return ours + with_block(text, "")
    before, begun, rest = text.partition(_BEGIN)
    if begun:
        # If the end marker is missing, the rest may be the site's own lines, so it stays.
        _, ended, after = rest.partition(_END)
        return before + ours + (after if ended else rest)
    if place == "first" or not ours:
        return ours + text
    return text + ("" if text.endswith("\n") or not text else "\n") + ours
