"""Taking an inventory from Ansible, with the file and line of each value."""

import os
import re
from collections.abc import Container, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError

from torsion.admin.controller.inventory.ansible_internals import (
    origin_of,
    raw_variables,
    rendered_variables,
)
from torsion.admin.controller.inventory.check import Inventory, check_inventory
from torsion.admin.controller.inventory.outline import Outline, outline_of
from torsion.admin.controller.inventory.values import QUOTE_IT, Mistake, Mistakes, Value
from torsion.admin.controller.inventory.variables import (
    CLUSTER_VARIABLES,
    SERVERS,
    Entry,
    is_checked_variable,
)
from torsion.model.text import one_line

# A number as it stands in a YAML file, after any anchor.
_NUMBER = re.compile(r"(?:&\S+\s+)?([-+]?[0-9.][\w:.+-]*)")


def read_inventory(
    hostvars: Any,
    groups: Mapping[str, list[str]],
    loader: Any,
    look_up: Container[str] | None = None,
) -> Inventory:
    """`hostvars` and `groups` are Ansible's variables of those names. Raises BadInventory."""
    reader = _Reader(hostvars, loader)
    names = dict.fromkeys((*groups.get(SERVERS, ()), *groups["all"]))
    entries = [reader.entry(name) for name in names]
    directory = inventory_directory(hostvars, groups)
    reader.check_beside_playbook(directory)
    return check_inventory(entries, Path(shown(directory)), reader.mistakes, look_up)


def inventory_directory(hostvars: Any, groups: Mapping[str, list[str]]) -> Path:
    first = next(iter(groups.get(SERVERS) or groups["all"]), None)
    return Path((first and raw_variables(hostvars, first).get("inventory_dir")) or ".").absolute()


class _Reader:
    def __init__(self, hostvars: Any, loader: Any) -> None:
        self._hostvars, self._loader = hostvars, loader
        self._lines = cache(self._read_lines)
        # Each cluster-wide value is converted once, however many hosts inherit it.
        self._shared: dict[str, tuple[object, Value]] = {}
        self._outlines: dict[str, Outline] = {}
        self.mistakes = Mistakes()

    def entry(self, host: str) -> Entry:
        raw = raw_variables(self._hostvars, host)
        templated = rendered_variables(raw, self._loader, host)
        where = "inventory"
        if path := raw.get("inventory_file"):
            line = self._outline(str(path)).host_lines.get(host)
            where = shown(path) + (f":{line}" if line else "")
        variables = {}
        for name in filter(is_checked_variable, raw):
            if name in self._shared and self._shared[name][0] is raw[name]:
                variables[name] = self._shared[name][1]
                continue
            if (origin := origin_of(raw[name]) or origin_of(name)) and origin.path:
                self._outline(origin.path)
            # The name is that of the first definition, and the value that of the one that counts.
            place = where_of(raw[name], where_of(name, where))
            try:
                variables[name] = self._value(templated[name], str(name), place)
            except AnsibleError as error:
                self.mistakes.add(Mistake(f"{place}: {name}: {error.message}"))
            else:
                if name in CLUSTER_VARIABLES:
                    self._shared.setdefault(name, (raw[name], variables[name]))
        return Entry(str(host), frozenset(map(str, raw["group_names"])), variables, where)

    def check_beside_playbook(self, directory: Path) -> None:
        """Reports variables beside site.yml, which a collection's playbooks never get."""
        if not (directory.parent / "site.yml").exists():
            return
        for kind in ("group_vars", "host_vars"):
            for path in sorted((directory.parent / kind).rglob("*")):
                unread = path.is_file() and str(path.resolve()) not in self._outlines
                if unread and re.search(rb"(?m)^pbs_\w+:", path.read_bytes()):
                    advice = (
                        f"Torsion's playbooks do not read it; move it to {shown(directory / kind)}"
                    )
                    self.mistakes.add(Mistake(f"{shown(path)}: {advice}"))

    def _read_lines(self, path: str) -> list[str]:
        """Splits the file into lines at the same characters as the YAML parser does."""
        text = self._loader.get_text_file_contents(path).encode(errors="replace").decode()
        return re.split("\r\n|[\r\n\x85\u2028\u2029]", text)

    def _outline(self, path: str) -> Outline:
        if path in self._outlines:
            return self._outlines[path]
        is_file = os.path.isfile(path)  # and not a list of hosts on the command line
        is_yaml = is_file and Path(path).suffix in ("", ".yml", ".yaml", ".json")
        outline = self._outlines[path] = outline_of("\n".join(self._lines(path)) if is_yaml else "")
        for key, first, second in outline.repeats:
            fault = f"{key} is on line {first} too, and only one would count; keep one"
            self.mistakes.add(Mistake(one_line(f"{shown(path)}:{second}: {fault}")))
        return outline

    def _value(self, data: object, name: str, where: str) -> Value:
        if isinstance(data, Mapping):
            entries = {
                self._key(key, name, where): self._value(
                    each, f"{name}.{key}", where_of(key, where)
                )
                for key, each in data.items()
            }
            return Value(entries, name, where)
        if isinstance(data, list | tuple):
            return Value(
                [self._value(each, name, where_of(each, where)) for each in data], name, where
            )
        # Joining drops Ansible's tags, which would make the text a template again.
        text = None if data is None else "".join(self._as_typed(data))
        return Value(text, name, where, isinstance(data, bool))

    def _key(self, key: object, name: str, where: str) -> str:
        if key is None or isinstance(key, bool):
            self.mistakes.add(Mistake(f"{where}: {name} has a name that is no text: {QUOTE_IT}"))
        return "".join(self._as_typed(key))

    def _as_typed(self, data: object) -> str:
        origin = origin_of(data)
        if isinstance(data, int | float) and origin and origin.path and origin.column:
            line = "".join(self._lines(origin.path)[origin.line - 1 : origin.line])
            if typed := _NUMBER.match(line.removeprefix("\ufeff"), origin.column - 1):
                return typed[1]
        return str(data)


def where_of(tagged: object, otherwise: str) -> str:
    origin = origin_of(tagged)
    if origin and origin.path:
        return shown(origin.path) + (f":{origin.line}" if origin.line else "")
    return str(origin.description) if origin and origin.description else otherwise


def shown(path: str | Path) -> str:
    return str(path).removeprefix(os.getcwd() + os.sep)
