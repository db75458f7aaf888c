"""Reads maui.cfg, whose lines are `NAME VALUE` or `KIND[NAME] ATTRIBUTE=VALUE...`."""

import re
from collections.abc import Iterator
from pathlib import Path

from torsion.admin.controller.importing.entries import (
    ConfigEntry,
    Entries,
    logical_lines,
    unreadable,
)
from torsion.model.errors import Failure

_LINE = re.compile(r"([A-Za-z][\w.]*)\s*(?:\[\s*([^\]]*?)\s*\])?(?:\s*=\s*|\s+|$|(?<=\]))(.*)")
_ATTRIBUTE = re.compile(r"(?:^|\s+)([A-Za-z][\w.]*(?:\[\w+\])?)\s*=\s*")
# Lines may add to these lists. Any other attribute has one value.
_LISTS = re.compile(r".*LIST|.*FLAGS|DAYS|.*FEATURES|ADMIN[0-9]|ADMINHOSTS?")
_OLD_NAMES = {
    "SERVICEWEIGHT": "SERVWEIGHT",
    "DIRECTSPECWEIGHT": "CREDWEIGHT",
    "UFSWEIGHT": "FSUSERWEIGHT",
    "GFSWEIGHT": "FSGROUPWEIGHT",
    "AFSWEIGHT": "FSACCOUNTWEIGHT",
    "FAIRSHAREWEIGHT": "FSWEIGHT",
    "PREEMPTIONPOLICY": "PREEMPTPOLICY",
}


class MauiConfig:
    def __init__(self, path: Path) -> None:
        self.entries: list[ConfigEntry] = []
        self.parameters = Entries()
        self._objects: dict[str, dict[str, Entries]] = {}
        self.repeats: dict[ConfigEntry, ConfigEntry] = {}  # each with the first entry of its name
        for where, line in logical_lines(path, " "):
            self._read(where, line)
        if not self.entries:
            raise Failure(f"{path} has no settings; give the old head's maui.cfg", 2)

    def every(self, kind: str) -> dict[str, Entries]:
        """The attributes of each `kind[NAME]`."""
        return self._objects.get(kind, {})

    def _read(self, where: str, line: str) -> None:
        if not (found := _LINE.fullmatch(line)):
            raise unreadable(where, line, "a parameter of Maui's")
        name, index, rest = found[1].upper(), found[2], found[3]
        if index is not None and name.endswith("CFG"):
            index = "DEFAULT" if index.upper() == "DEFAULT" else index
            entries = self._objects.setdefault(name, {}).setdefault(index, Entries())
            for attribute, value in _attributes(where, rest):
                subject, typed = f"{name}[{index}]", f"{attribute}={value}"
                self._add(entries, ConfigEntry(where, subject, attribute.upper(), value, typed))
        elif index is not None and name.startswith("SR"):  # as before SRCFG, in SRDAYS[test]
            entries = self._objects.setdefault("SRCFG", {}).setdefault(index, Entries())
            self._add(entries, ConfigEntry(where, "", name[2:], rest, " ".join(line.split())))
        else:
            # The index 0 is the default partition, which is the only one here.
            name = _OLD_NAMES.get(name, name) + (f"[{index}]" if index not in (None, "0") else "")
            self._add(self.parameters, ConfigEntry(where, "", name, rest, " ".join(line.split())))

    def _add(self, entries: Entries, entry: ConfigEntry) -> None:
        self.entries.append(entry)
        first = entries.setdefault(entry.name, entry)
        if first is entry:
            return
        self.repeats[entry] = first
        if _LISTS.fullmatch(entry.name):
            first.value += f",{entry.value}"

    def require_consistent(self) -> None:
        """Refuses two values for something that was carried over, since only one can hold."""
        for entry, first in self.repeats.items():
            entry.taken, entry.why_not = first.taken, first.why_not
            differs = entry.value.upper() != first.value.upper()
            if first.taken and differs and not _LISTS.fullmatch(entry.name):
                raise Failure(f"{entry}: it is {first.value} at {first.where}; keep one", 2)


def _attributes(where: str, text: str) -> Iterator[tuple[str, str]]:
    before, *pairs = _ATTRIBUTE.split(text)
    if before:
        raise unreadable(where, before, "ATTRIBUTE=VALUE")
    return zip(pairs[::2], (value.strip("\"'") for value in pairs[1::2]), strict=True)


def words(text: str) -> list[str]:
    """The items of a list, which Maui parts by commas, colons or blanks."""
    return re.findall(r"[^\s,:]+", text)


def number(text: str) -> float:
    if not re.fullmatch(r"[-+]?(?:[0-9]{1,12}\.?[0-9]*|\.[0-9]+)", text):
        raise ValueError("write a number")
    return float(text)
