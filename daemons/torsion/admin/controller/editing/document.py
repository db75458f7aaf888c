"""One YAML file, edited in place.

ruamel.yaml's own writer would keep comments, but lay the whole file out anew. So its parser only
says where things are, and the text is spliced. The caller says what the data should be, and small
steps are taken until the text, parsed again, gives exactly that. If a step changes an anchor, its
other users then differ from what they should be, and the next steps give them their old values.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ruamel.yaml.error import YAMLError

from torsion.admin.controller.editing.spelling import Data, as_data
from torsion.admin.controller.editing.splices import Splice, Splicer
from torsion.admin.controller.editing.tree import MERGE, YamlForm, YamlNode, parse

Route = tuple[str | int, ...]  # keys and indexes, from the top of the file
_MOST_ROUNDS = 1000


class Uneditable(Exception):
    """The message completes "cannot edit FILE: "."""


class Document:
    def __init__(self, text: str) -> None:
        self._take(text)
        self.data = self.root.data()  # as it is to be

    def get(self, route: Route) -> Any:
        """Returns the data at a route, or None if there is none."""
        data: Any = self.data
        for key in route:
            if isinstance(key, int):
                data = data[key]
            else:
                data = data.get(key) if isinstance(data, dict) else None
        return data

    def set(self, route: Route, value: object) -> None:
        holder: Any = self.data
        for key in route[:-1]:
            holder = holder[key] if isinstance(key, int) else holder.setdefault(key, {})
        holder[route[-1]] = as_data(value)

    def remove(self, route: Route) -> None:
        del self.get(route[:-1])[route[-1]]

    def split(self, route: Route, keys: Sequence[str]) -> None:
        """Puts entries with these keys and the same value in the place of one."""
        self.text()
        mapping = self.node(route[:-1]).real
        node = self.node(route)
        if node not in mapping.children:
            raise Uneditable(f"{route[-1]} is merged in from an anchor")
        splicer = Splicer(self._text, self.root)
        more = (splicer.insert(mapping, key, node.data(), node) for key in keys[1:])
        self._splice([splicer.rename(mapping, node, keys[0]), *more])
        self.data = self.root.data()

    def node(self, route: Route) -> YamlNode:
        """Returns the node at a route, as the text was last parsed."""
        node = self.root
        for key in route:
            node = node.real.children[key] if isinstance(key, int) else node.entries()[key]
        return node

    def text(self) -> str:
        for _ in range(_MOST_ROUNDS):
            if not (splices := self._round()):
                return self._text
            self._splice(splices)
        raise Uneditable("its anchors are too entangled")

    def _take(self, text: str) -> None:
        try:
            self._text, self.root = text, parse(text)
        except (YAMLError, KeyError) as error:
            cause = " ".join(str(getattr(error, "problem", error)).split())
            raise Uneditable(f"its YAML is of a form that is not understood ({cause})") from None

    def _splice(self, splices: Sequence[Splice]) -> None:
        pieces, at = [], 0
        for splice in sorted(splices, key=lambda splice: splice[:2]):
            pieces += [self._text[at : splice.start], splice.text]
            at = splice.end
        text = "".join([*pieces, self._text[at:]])
        # The first line has no break before it to leave with it.
        self._take(text if self._text[:1] in "\r\n" else text.lstrip("\r\n"))

    def _round(self) -> list[Splice]:
        """Returns as many splices as cannot disturb each other, since parsing takes time."""
        splicer = Splicer(self._text, self.root)
        taken: list[Splice] = []
        for route, data in _differences(self.root.data(), self.data, ()):
            splices, shared = self._step(splicer, route, data)
            if shared or len(splices) > 1:
                return taken or splices
            start, end, _ = splices[0]
            if all(end < other.start or other.end < start for other in taken):
                taken += splices
        return taken

    def _step(self, splicer: Splicer, route: Route, data: Data | None) -> tuple[list[Splice], bool]:
        """Returns splices towards `data` (None removes), and whether an anchor changes."""
        node, in_flow = self.root, False
        anchored = None  # the innermost so far that has users
        for depth, key in enumerate(route):
            if node.form is YamlForm.ALIAS and node.real.form is YamlForm.MAPPING:
                return [splicer.merge_in(node)], False
            if node.form is YamlForm.ALIAS:
                return splicer.replace(node, self.get(route[:depth])), bool(anchored)
            anchored = node if node.users else anchored
            child = node.children[key] if isinstance(key, int) else node.own(key)
            if child is None:
                adds = key not in node.entries()
                if adds and anchored and anchored.form is YamlForm.MAPPING:
                    return [splicer.merge_in(anchored)], True  # its users could not drop the key
                whole = self.get(route[: depth + 1])
                if node.form is YamlForm.NULL:
                    return [splicer.fill(node, in_flow, {str(key): whole})], bool(anchored)
                if whole is None and (merge := node.own(MERGE)):
                    return splicer.write_out(node, merge), True
                return [splicer.insert(node, str(key), whole)], bool(anchored)
            parent, node, in_flow = node, child, node.flow
        if data is None:
            splices = splicer.remove(parent, node)
        elif node.form is YamlForm.NULL:
            splices = [splicer.fill(node, in_flow, data)]
        else:
            splices = splicer.replace(node, data)
        return splices, bool(anchored or node.users)


def _differences(old: Data, new: Data, route: Route) -> Iterator[tuple[Route, Data | None]]:
    """Yields the differences in the order of the text, so an anchor comes before its users."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if key in old and key in new:
                yield from _differences(old[key], new[key], (*route, key))
            else:
                yield (*route, key), new.get(key)
    elif isinstance(old, list) and isinstance(new, list) and _same_records(old, new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from _differences(before, after, (*route, index))
    else:
        yield route, new


def _same_records(old: list[Data], new: list[Data]) -> bool:
    return len(old) == len(new) and all(isinstance(item, dict) for item in (*old, *new))
