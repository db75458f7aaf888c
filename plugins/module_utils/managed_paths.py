"""Bringing files, directories and links to their wanted state, with diffs and a journal."""

from __future__ import annotations

import grp
import os
import pwd
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ansible_collections.torsion.cluster.plugins.module_utils.host import (
    link_atomically,
    restore_label,
    set_marks,
    with_block,
    write_atomically,
)
from ansible_collections.torsion.cluster.plugins.module_utils.journal import Journal

FILE_OPTIONS: dict[str, dict[str, Any]] = {
    "dest": {"type": "path", "required": True},
    "content": {},
    "secret": {"no_log": True},
    "block": {"choices": ["first", "last", "always_first"]},
    "not_on_loopback": {"type": "list", "elements": "str", "default": []},
    "link": {},
    "directory": {"type": "bool"},
    "restarts": {"type": "bool", "default": True},
    "restarts_unit": {},
    "reloads_unit": {},
    "mode": {},
    "owner": {"default": "root"},
    "group": {"default": "root"},
}
_DEFAULTS = {name: option.get("default") for name, option in FILE_OPTIONS.items()}


class FileChanges:
    """Changes paths, or in a dry run only finds what would change, and collects the diffs."""

    def __init__(self, dry_run: bool) -> None:
        self.dry_run = dry_run
        self.paths: list[str] = []
        self.diffs: list[dict[str, str]] = []

    def report(self, done: str) -> None:
        self.diffs.append({"prepared": f"{done}\n"})

    def write(
        self, files: Iterable[dict[str, Any]], restarts: Sequence[str], reloads: Sequence[str]
    ) -> None:
        marked: dict[str, dict[str, None]] = {"restart": {}, "reload": {}}
        for given in files:
            options: dict[str, Any] = {**_DEFAULTS, **given}
            wanted = ManagedPath(options)
            if not (differences := wanted.differences()):
                continue
            self.paths.append(options["dest"])
            self.diffs += differences
            units = {
                "restart": [*restarts, *filter(None, [options["restarts_unit"]])],
                "reload": [*reloads, *filter(None, [options["reloads_unit"]])],
            }
            for action, names in units.items() if options["restarts"] else ():
                marked[action] |= dict.fromkeys(names)
                set_marks(action, () if self.dry_run else names)
            if not self.dry_run:
                wanted.note(Journal(), units["restart"] + units["reload"])
                wanted.apply()
                restore_label(wanted.path)
        for action, due in marked.items():
            if due:
                self.report(f"This {action}s {', '.join(due)}.")

    def put_back(self, paths: list[str]) -> None:
        for done in Journal().undo_files(self.dry_run, paths):
            self.paths.append(done.partition(": ")[0])
            self.report(done)


class ManagedPath:
    """One path, with its present state and its wanted state."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        self.path = Path(options["dest"])
        if options["block"] or options["directory"]:  # a site may have moved it elsewhere
            self.path = self.path.resolve()
        self.status = self.path.lstat() if os.path.lexists(self.path) else None
        self.old = self.new = None
        if not (options["link"] or options["directory"]):
            if self.status and stat.S_ISREG(self.status.st_mode):
                self.old = self.path.read_bytes().decode(errors="surrogateescape")
            self.new = options["secret"] or options["content"] or ""
            if options["block"]:
                others = off_loopback(self.old or "", options["not_on_loopback"])
                self.new = with_block(others, self.new, options["block"])
                if self.old is None and not self.new:
                    self.new = None
        self.mode = int(options["mode"] or ("0755" if options["directory"] else "0644"), 8)
        self.owner = (options["owner"], options["group"])
        if options["block"] and self.status:
            self.mode, self.owner = stat.S_IMODE(self.status.st_mode), owner_of(self.status)

    def differences(self) -> list[dict[str, str]]:
        diffs = []
        before, after = self._described()
        if self.old != self.new and self.options["secret"]:
            diffs.append(self._diff("(a secret)\n" if self.old else "", "(the right secret)\n"))
        elif self.old != self.new:
            diffs.append(self._diff(self.old or "", self.new or ""))
        if before != after and (self.status or not diffs):
            diffs.append(self._diff(f"{before}\n", f"{after}\n"))
        return diffs

    def note(self, journal: Journal, units: list[str]) -> None:
        if self.options["block"]:
            old = self.old or ""
            cut = off_loopback(old, self.options["not_on_loopback"]).splitlines()
            journal.note_block(self.path, [n for n in old.splitlines() if n not in cut], units)
        else:
            journal.note(self.path, bool(self.options["directory"]), units)

    def apply(self) -> None:
        if self.options["link"]:
            link_atomically(self.path, self.options["link"])
            return
        owner = pwd.getpwnam(self.owner[0]).pw_uid, grp.getgrnam(self.owner[1]).gr_gid
        if self.new is None:
            self.path.mkdir(parents=True, exist_ok=True)
            os.chown(self.path, *owner)
            self.path.chmod(self.mode)
        else:
            write_atomically(self.path, self.new.encode(errors="surrogateescape"), self.mode, owner)

    def _described(self) -> tuple[str, str]:
        before = after = "absent"
        if self.path.is_symlink():
            before = f"link to {os.readlink(self.path)}"
        elif self.status:
            before = f"{stat.filemode(self.status.st_mode)} {':'.join(owner_of(self.status))}"
        if self.options["link"]:
            after = f"link to {self.options['link']}"
        elif self.options["directory"] or self.new is not None:
            kind = stat.S_IFDIR if self.options["directory"] else stat.S_IFREG
            after = f"{stat.filemode(kind | self.mode)} {':'.join(self.owner)}"
        return before, after

    def _diff(self, before: str, after: str) -> dict[str, str]:
        texts = {"before": before, "after": after}
        printable = {side: text.encode(errors="replace").decode() for side, text in texts.items()}
        return {**printable, "before_header": str(self.path), "after_header": str(self.path)}


def owner_of(status: os.stat_result) -> tuple[str, str]:
    try:
        return pwd.getpwuid(status.st_uid).pw_name, grp.getgrgid(status.st_gid).gr_name
    except KeyError:
        return str(status.st_uid), str(status.st_gid)


def off_loopback(hosts: str, names: list[str]) -> str:
    """Debian gives a host's own name 127.0.1.1, which MPI would then offer to the other hosts."""
    unwanted, lines = {name.lower() for name in names}, []
    for line in hosts.splitlines(keepends=True):
        address, *words = line.partition("#")[0].split() or [""]
        kept = [word for word in words if word.lower() not in unwanted]
        if kept == words or not (address.startswith("127.") or address == "::1"):
            lines.append(line)
        elif kept:
            lines.append(" ".join([address, *kept]) + "\n")
    return "".join(lines)
