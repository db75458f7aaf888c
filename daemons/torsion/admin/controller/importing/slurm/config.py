"""Reads slurm.conf, whose lines are `Name=Value...`, and the files that it includes."""

import re
from pathlib import Path

from torsion.admin.controller.importing.entries import (
    ConfigEntry,
    Entries,
    logical_lines,
    unreadable,
)
from torsion.model.errors import Failure

_PAIR = re.compile(r'\s*([A-Za-z]\w*)\s*=(?:\s*"([^"]*)"|(?:\s+(?!\s|\w+=))?([^\s"]*))')
_INCLUDE = re.compile(r"include\s+(\S+)", re.IGNORECASE)
_DEEPEST_INCLUDE = 10
# A line that begins with one of these describes an object, and any other has parameters.
_OBJECTS = ("NODENAME", "PARTITIONNAME", "NODESET", "DOWNNODES", "FRONTENDNAME")


class SlurmConfig:
    def __init__(self, path: Path) -> None:
        self.entries: list[ConfigEntry] = []
        self.parameters = Entries()  # As in Slurm, the last value holds.
        self.controllers: list[ConfigEntry] = []
        self.missing: list[str] = []  # a note on each included file that is not here
        self._objects: dict[str, list[Entries]] = {kind: [] for kind in _OBJECTS}
        self._defaults: dict[str, Entries] = {kind: Entries() for kind in _OBJECTS}
        self._read(path, 0)

    def every(self, kind: str) -> list[Entries]:
        """Each line that begins with `kind`, filled in from the DEFAULT lines before it."""
        return self._objects[kind]

    def _read(self, path: Path, depth: int) -> None:
        for where, line in logical_lines(path, ""):  # Sites continue a line within a value.
            if included := _INCLUDE.fullmatch(line):
                self._include(path, Path(included[1]), where, depth)
                continue
            first, *others = entries = _entries(where, line)
            self.entries += entries
            if first.name not in _OBJECTS:
                self._add_parameters(entries)
                continue
            for entry in others:
                entry.subject = first.typed
            given = {entry.name: entry for entry in others}
            if first.value.upper() == "DEFAULT":
                first.taken = True
                self._defaults[first.name].update(given)
            else:
                whole = {**self._defaults[first.name], **given, first.name: first}
                self._objects[first.name].append(Entries(whole))

    def _add_parameters(self, entries: list[ConfigEntry]) -> None:
        for entry in entries:
            if entry.name in ("SLURMCTLDHOST", "CONTROLMACHINE"):
                self.controllers.append(entry)
            elif earlier := self.parameters.get(entry.name):
                earlier.leave(f"{entry.where} replaces it")
            self.parameters[entry.name] = entry

    def _include(self, path: Path, named: Path, where: str, depth: int) -> None:
        """The files were copied from the old head, so they are looked for beside `path`."""
        if depth == _DEEPEST_INCLUDE:
            raise Failure(f"{where}: the files include each other without end; remove the line", 2)
        beside = path.parent / (named.name if named.is_absolute() else named)
        if beside.is_file():
            self._read(beside, depth + 1)
        else:
            self.missing.append(f"{where}: Include {named}: copy that file to {beside}")


def _entries(where: str, line: str) -> list[ConfigEntry]:
    entries, at = [], 0
    while at < len(line):
        if not (pair := _PAIR.match(line, at)):
            raise unreadable(where, line[at:].strip(), "Name=Value")
        value, at = pair[3] if pair[2] is None else pair[2], pair.end()
        entries.append(ConfigEntry(where, "", pair[1].upper(), value, f"{pair[1]}={value}"))
    return entries
