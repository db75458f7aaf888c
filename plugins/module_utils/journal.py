"""A record of how the roles found each path on a host, so that uninstall can put it back."""

from __future__ import annotations

import json
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible_collections.torsion.cluster.plugins.module_utils.host import (
    with_block,
    write_atomically,
)

DIRECTORY = Path("/var/lib/torsion")


class Journal:
    """A path is recorded only once, just before its first change."""

    def __init__(self, directory: Path = DIRECTORY) -> None:
        self._file, self._aside = directory / "journal.json", directory / "set-aside"
        self.entries: dict[str, dict[str, Any]] = {}
        if self._file.exists():
            self.entries = json.loads(self._file.read_text())

    def note(self, path: Path, is_directory: bool, units: list[str]) -> None:
        if str(path) in self.entries:
            return
        entry: dict[str, Any] = {"kind": "folder" if is_directory else "file", "units": units}
        if os.path.lexists(path):
            found = path.lstat()
            entry["found"] = [stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid]
            if not is_directory:
                self._aside.parent.mkdir(parents=True, exist_ok=True)
                self._aside.mkdir(mode=0o700, exist_ok=True)
                _copy(path, self._copy_of(path), *entry["found"][1:])
        self.entries[str(path)] = entry
        self.save()

    def note_block(self, path: Path, cut_lines: list[str], units: list[str]) -> None:
        new = {"kind": "block", "units": units, "existed": path.exists(), "cut": []}
        entry = self.entries.setdefault(str(path), new)
        entry["cut"] = list(dict.fromkeys([*entry["cut"], *cut_lines]))
        self.save()

    def save(self) -> None:
        write_atomically(self._file, json.dumps(self.entries, indent=1).encode(), 0o600)

    def undo_files(self, dry_run: bool, only: list[str] | None = None) -> Iterator[str]:
        """Yields each change. Directories stay in the journal, since they may still hold data."""
        for name, entry in reversed(list(self.entries.items())):
            path = Path(name)
            if entry["kind"] == "folder" or (only is not None and name not in only):
                continue
            if entry["kind"] == "block":
                yield f"{path}: Torsion's lines go"
            else:
                yield f"{path}: {'as it was before' if 'found' in entry else 'removed'}"
            if dry_run:
                continue
            if entry["kind"] == "block":
                _remove_block(path, entry["cut"], entry["existed"])
            elif "found" in entry:
                _copy(self._copy_of(path), path, *entry["found"][1:])
            else:
                path.unlink(missing_ok=True)
            del self.entries[name]
            self.save()
            self._copy_of(path).unlink(missing_ok=True)

    def directories(self, made: bool) -> list[Path]:
        """Returns the directories that the roles made, or else found, the deepest first."""
        names = (name for name, entry in self.entries.items() if entry["kind"] == "folder")
        chosen = (name for name in names if ("found" not in self.entries[name]) == made)
        return sorted(map(Path, chosen), reverse=True)

    def undo_directory(self, path: Path) -> None:
        """Restores the owner and mode of a directory that existed before the install."""
        mode, *owner = self.entries.pop(str(path))["found"]
        if path.is_dir():
            os.chown(path, *owner)
            path.chmod(mode)
        self.save()

    def _copy_of(self, path: Path) -> Path:
        return self._aside / path.relative_to("/")


def _copy(source: Path, target: Path, uid: int, gid: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)
    os.chown(target, uid, gid, follow_symlinks=False)


def _remove_block(path: Path, cut_lines: list[str], existed: bool) -> None:
    if not path.exists():
        return
    found = path.stat()
    text = with_block(path.read_bytes().decode(errors="surrogateescape"), "")
    lines = text.splitlines(keepends=True)
    for whole in cut_lines:
        # A line that lost some names still has its first word, and has gained no word.
        words = whole.split()
        remains = (
            place
            for place, line in enumerate(lines)
            if line.split()[:1] == words[:1] and set(line.split()) <= set(words)
        )
        place = next(remains, len(lines))
        lines[place : place + 1] = [f"{whole}\n"]
    if lines or existed:
        content = "".join(lines).encode(errors="surrogateescape")
        write_atomically(path, content, stat.S_IMODE(found.st_mode), (found.st_uid, found.st_gid))
    else:
        path.unlink()
