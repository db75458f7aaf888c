"""Replaces the contents of several files: all of them, whole, or none."""

import difflib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from torsion.admin.controller.inventory.source import shown
from torsion.model.errors import Failure

Changes = Mapping[Path, tuple[bytes, bytes]]  # each file as it was read, and as it is to be


@contextmanager
def locked(source: Path) -> Iterator[None]:
    """Lets one verb edit at a time. The lock is on the directory, whose files get replaced."""
    directory = os.open(source if source.is_dir() else source.parent, os.O_RDONLY)
    try:
        fcntl.flock(directory, fcntl.LOCK_EX)
        yield
    finally:
        os.close(directory)


def print_changes(changes: Changes) -> None:
    for path, sides in changes.items():
        old, new = (side.decode("utf-8-sig").splitlines() for side in sides)
        for line in difflib.unified_diff(old, new, shown(path), shown(path), n=2, lineterm=""):
            print("".join(c if c.isprintable() or c == "\t" else "?" for c in line))


def replace_all(changes: Changes) -> None:
    with ExitStack() as stack:
        ready = {}
        for path, (old, new) in changes.items():
            if path.read_bytes() != old:
                raise Failure(f"{shown(path)} was changed meanwhile; run this again")
            if not os.access(path, os.W_OK) or not os.access(path.parent, os.W_OK):
                raise Failure(
                    f"you may not write {shown(path)} or its directory; nothing was changed"
                )
            ready[path] = [stack.enter_context(_beside(path, side)) for side in (old, new)]
        with ExitStack() as undoing:
            for path, (previous, following) in ready.items():
                following.replace(path)
                undoing.callback(previous.replace, path)
            undoing.pop_all()


@contextmanager
def _beside(path: Path, content: bytes) -> Iterator[Path]:
    """Writes a temporary file beside `path`, named so that Ansible never reads it."""
    descriptor, name = tempfile.mkstemp(prefix=f".{path.name}.", suffix="~", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        shutil.copymode(path, name)
        with suppress(PermissionError):
            os.chown(name, path.stat().st_uid, path.stat().st_gid)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
