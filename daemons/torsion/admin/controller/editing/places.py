"""Finds where in an inventory's files a variable is defined, or a host is listed."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from torsion.admin.controller.editing.document import Document, Route, Uneditable
from torsion.admin.controller.editing.files import Changes
from torsion.admin.controller.editing.tree import YamlForm
from torsion.admin.controller.inventory.ansible_internals import (
    expand_host_pattern,
    group_precedence,
    is_vault_file,
    origin_of,
    raw_variables,
)
from torsion.admin.controller.inventory.loading import Loaded
from torsion.admin.controller.inventory.source import shown
from torsion.model.errors import Failure

_YAML_SUFFIXES = ("", ".yml", ".yaml")


@dataclass(frozen=True)
class Place:
    """A mapping of variables: a group's, or those of the hosts that one pattern names."""

    path: Path
    route: Route
    document: Document = field(compare=False)
    group: str = ""  # whose variables these are, or among whose hosts the pattern is
    pattern: str = ""

    def names(self, host: str) -> bool:
        return bool(self.pattern) and host in hosts_in(self.pattern)

    def has(self, variable: str) -> bool:
        return self.document.get((*self.route, variable)) is not None


@cache
def hosts_in(pattern: str) -> tuple[str, ...]:
    """Expands a pattern such as `node[01:12]` or `node1:2222`, as Ansible does."""
    return tuple(expand_host_pattern(pattern))


class Places:
    def __init__(self, inventory: Loaded) -> None:
        self._inventory = inventory
        self._originals = {path.resolve(): data for path, data in inventory.files.items()}
        self._documents: dict[Path, Document] = {}

    def document(self, path: Path) -> Document:
        if (real := path.resolve()) not in self._documents:
            try:
                self._documents[real] = self._parsed(path)
            except Uneditable as error:
                raise Failure(f"cannot edit {shown(path)}: {error}") from None
        return self._documents[real]

    def changes(self) -> Changes:
        changes = {}
        for path, document in self._documents.items():
            old = self._originals[path]
            mark = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
            if (new := mark + document.text().encode()) != old:
                changes[path] = old, new
        return changes

    def definition(self, host: str, variable: str) -> Place | None:
        """Returns the place whose definition of a variable counts for this host."""
        variables = raw_variables(self._inventory.hostvars, host)
        if variable not in variables:
            return None
        # Ansible cannot mark where true, false and null come from, but it marks their names.
        name = next(each for each in variables if each == variable)
        origin = origin_of(variables[variable]) or origin_of(name)
        places = self.places_in(Path(origin.path)) if origin and origin.path else []
        rank = group_precedence(self._inventory.manager, host)
        fitting = [
            place
            for place in places
            if (place.names(host) if place.pattern else place.group in rank) and place.has(variable)
        ]
        if not fitting:
            raise Failure(
                f"cannot find the file that sets {variable} for {host}; change it by hand"
            )
        return sorted(fitting, key=lambda p: len(rank) if p.pattern else rank[p.group])[-1]

    def places_in(self, path: Path) -> list[Place]:
        document = self.document(path)
        if path in self._inventory.host_files:
            return list(_places_under(path, document, ()))
        kind, owner = _owner(path)
        return [Place(path, (), document, *((owner, "") if kind == "group_vars" else ("", owner)))]

    def listings(self) -> list[Place]:
        """Returns every place in those files of hosts that can be edited."""
        found: list[Place] = []
        for path in self._inventory.host_files:
            with suppress(Failure):
                found += self.places_in(path)
        return found

    def own_file(self, kind: str, owner: str) -> Place | None:
        """Returns the owner's editable file in `group_vars` or `host_vars` that is read last."""
        for path in reversed(self._inventory.files):
            if path not in self._inventory.host_files and _owner(path) == (kind, owner):
                with suppress(Failure):
                    return self.places_in(path)[0]
        return None

    def file_of(self, host: str) -> Path:
        return Path(raw_variables(self._inventory.hostvars, host)["inventory_file"])

    def _parsed(self, path: Path) -> Document:
        data = self._originals.get(path.resolve())
        if data and is_vault_file(data):
            raise Uneditable("it is encrypted; make the change with `ansible-vault edit`")
        not_yaml = Uneditable("it is not YAML, and only that is edited; make the change by hand")
        if data is None or path.suffix not in _YAML_SUFFIXES:
            raise not_yaml
        try:
            document = Document(data.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise Uneditable("it is not UTF-8; save it so") from None
        except Uneditable:
            if path.suffix:
                raise
            raise not_yaml from None
        if document.root.form not in (YamlForm.MAPPING, YamlForm.NULL):
            raise not_yaml
        return document


def _owner(path: Path) -> tuple[str, str]:
    for each in (path, *path.parents):
        if each.parent.name in ("group_vars", "host_vars"):
            is_bare = each != path or each.suffix not in (".yml", ".yaml", ".json")
            return each.parent.name, each.name if is_bare else each.stem
    return "", ""


def _places_under(path: Path, document: Document, route: Route) -> Iterator[Place]:
    for group in _keys(document, route):
        yield Place(path, (*route, group, "vars"), document, group)
        for pattern in _keys(document, (*route, group, "hosts")):
            yield Place(path, (*route, group, "hosts", pattern), document, group, pattern)
        yield from _places_under(path, document, (*route, group, "children"))


def _keys(document: Document, route: Route) -> list[str]:
    data = document.get(route)
    return list(data) if isinstance(data, dict) else []
