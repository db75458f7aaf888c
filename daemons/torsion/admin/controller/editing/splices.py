"""Works out the smallest changes to a YAML text. Every byte outside a splice stays as it is."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torsion.admin.controller.editing.spelling import Data, Scalar, block, flow, key_text, quoted
from torsion.admin.controller.editing.tree import YamlForm, YamlNode

_LINE_END = re.compile(r"\r?\n|\Z")
_LINE = re.compile(r"\r?\n(?P<indent> *)(?P<rest>[^\r\n]*)")
_COMMA = re.compile(r"\s*, *")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class Splicer:
    def __init__(self, text: str, root: YamlNode) -> None:
        self._text, self._root = text, root
        self._newline = "\r\n" if "\r\n" in text else "\n"
        nested = (n.children[0] for n in root.children if n.form is YamlForm.MAPPING and not n.flow)
        self._step = next((self._column(each) - self._column(root) for each in nested), 2)

    def insert(
        self, mapping: YamlNode, key: str, data: Data, after: YamlNode | None = None
    ) -> Splice:
        """Adds an entry in the style of the one before it, which is `after` or else the last."""
        last = after or (mapping.children[-1] if mapping.children else None)
        if mapping.flow or last is None:
            at = last.end if last else mapping.end - 1
            return Splice(at, at, f"{', ' if last else ''}{key_text(key, True)}: {flow(data)}")
        column = self._column(last)
        at = self._past_comments(last.end, column)
        one_line = last.flow and last.form is YamlForm.MAPPING
        return Splice(at, at, self._lines(block(key, data, self._step, one_line), column))

    def fill(self, null: YamlNode, in_flow: bool, data: Data) -> Splice:
        """Gives a value to a key, or a file, that has none."""
        if null.start < null.end:
            return Splice(null.start, null.end, self._anchor(null) + flow(data))
        if null.key and (in_flow or not isinstance(data, dict)):
            return Splice(null.end, null.end, f"{':' * (null.end == null.key.end)} {flow(data)}")
        assert isinstance(data, dict)
        lines = [line for key, each in data.items() for line in block(key, each, self._step)]
        if null.key:
            at = self._line_end(null.end)
            return Splice(at, at, self._lines(lines, self._column(null) + self._step))
        at = len(self._text.rstrip("\r\n"))
        return Splice(at, at, self._lines(lines, 0).lstrip("" if at else "\r\n"))

    def replace(self, node: YamlNode, data: Data) -> list[Splice]:
        if node.form is YamlForm.LIST and not node.flow and isinstance(data, list) and data:
            return self._relist(node, data)
        text = self._spelt_like(node, data)
        start = node.start
        if node.key and node.form in (YamlForm.MAPPING, YamlForm.LIST) and not node.flow:
            start, text = node.key.end, f": {text}"
        leaving = [node] if node.form is YamlForm.MAPPING else node.children
        return [Splice(start, node.end, text), *self._move_anchors(node, leaving)]

    def remove(self, mapping: YamlNode, node: YamlNode) -> list[Splice]:
        if len(mapping.children) == 1 and mapping.anchor:  # `<<` needs it to stay a mapping
            splice = Splice(mapping.start, mapping.end, f"&{mapping.anchor} {{}}")
        else:
            splice = Splice(*self._extent(mapping, node), "")
        return [splice, *self._move_anchors(node, [node])]

    def rename(self, mapping: YamlNode, node: YamlNode, key: str) -> Splice:
        assert node.key
        in_quotes = self._text[node.key.start] in "\"'"
        return Splice(node.key.start, node.key.end, key_text(key, mapping.flow or in_quotes))

    def merge_in(self, node: YamlNode) -> Splice:
        """`*a` becomes `{<<: *a}`, and `&a {}` `{<<: &a {}}`, which can have entries of its own."""
        source = self._text[node.start : node.end]
        if node.flow or node.form is YamlForm.ALIAS:
            return Splice(node.start, node.end, f"{{<<: {source}}}")
        deeper = re.sub(r"\n(?=[^\r\n])", "\n" + " " * self._step, source)
        if not node.key:
            return Splice(node.start, node.end, f"<<: {deeper}")
        opening = self._lines([f"<<: {deeper}"], self._column(node.children[0]))
        return Splice(len(self._text[: node.start].rstrip(" ")), node.end, opening)

    def write_out(self, mapping: YamlNode, merge: YamlNode) -> list[Splice]:
        """Puts what `<<` brings in its place."""
        pairs = [
            f"{key_text(name, mapping.flow)}: {flow(node.data())}"
            for name, node in mapping.entries().items()
            if node not in mapping.children
        ]
        gap = ", " if mapping.flow else self._lines([""], self._column(merge))
        splice = Splice(merge.entry_start, merge.end, gap.join(pairs))
        return [splice, *self._move_anchors(merge, [merge])]

    def _spelt_like(self, node: YamlNode, data: Data) -> str:
        """Spells data with the anchor and the quotes of the node that it replaces."""
        anchor = "" if node.form is YamlForm.MAPPING else self._anchor(node)  # `<<` may need that
        if node.form is YamlForm.LIST and isinstance(data, list):
            old = [(child.data(), child) for child in node.children]
            items = (next((self._source(n) for d, n in old if d == x), flow(x)) for x in data)
            return f"{anchor}[{', '.join(items)}]"
        quote = self._text[node.end - 1] if node.form is YamlForm.SCALAR else ""
        if isinstance(data, Scalar) and not data.spelling.startswith("!"):
            if quote == '"':
                return anchor + quoted(data.text)
            if quote == "'" and data.text.isprintable():
                return anchor + "'" + data.text.replace("'", "''") + "'"
        return anchor + flow(data)

    def _relist(self, node: YamlNode, items: Sequence[Data]) -> list[Splice]:
        """An item that stays keeps its lines, and the comments above them."""
        dashes = [self._text.rindex("-", 0, child.start) for child in node.children]
        start = end = self._line_start(dashes[0])
        old = {}
        for child in node.children:
            old[child] = self._text[end : (end := self._line_end(child.end))]
        column = dashes[0] - self._text.rindex("\n", 0, dashes[0]) - 1
        pieces = []
        for item in items:
            same = next((child for child in old if child.data() == item), None)
            pieces.append(old.pop(same) if same else self._lines([f"- {flow(item)}"], column))
        return [Splice(start, end, "".join(pieces)), *self._move_anchors(node, list(old))]

    def _extent(self, mapping: YamlNode, node: YamlNode) -> tuple[int, int]:
        start = node.entry_start
        if mapping.flow:
            if comma := _COMMA.match(self._text, node.end):
                return start, comma.end()
            before = self._text[:start].rstrip()
            alone = not before.endswith(",") or "#" in before.rpartition("\n")[2]
            return start if alone else len(before) - 1, node.end
        if self._text[self._line_start(start) : start].strip():  # the first of an item of a list
            return start, mapping.children[1].entry_start
        return self._line_start(start), self._line_end(node.end)

    def _move_anchors(self, place: YamlNode, leaving: Sequence[YamlNode]) -> Iterator[Splice]:
        """An anchor that leaves the text goes to the first of its users."""
        gone = [each for top in leaving for each in top.walk()]
        for node in gone:
            if not (user := next((user for user in node.users if user.start >= place.end), None)):
                continue
            if self._can_move(node, user, gone):
                yield self._move(node, user)
            else:
                spelling = flow(node.data()) if node.data() or not node.flow else "{}"
                yield Splice(user.start, user.end, f"&{node.anchor} {spelling}")

    def _can_move(self, node: YamlNode, user: YamlNode, gone: Sequence[YamlNode]) -> bool:
        """Whether its lines would mean the same under the user's key."""
        holder = next(each for each in self._root.walk() if user in each.children)
        blocks = all(each.form is YamlForm.MAPPING and not each.flow for each in (node, holder))
        inner = list(node.walk())[1:]
        return blocks and not any(each.anchor or each.target in gone for each in inner)

    def _move(self, node: YamlNode, user: YamlNode) -> Splice:
        """Moves an anchored mapping to a user of it, with its comments and its own aliases."""
        lines = self._text[self._line_end(node.start) : self._line_end(node.end)]
        old, new = self._column(node.children[0]), self._column(user) + self._step
        lines = re.sub(rf"\n {{0,{old}}}+(?=[^\r\n])", "\n" + " " * new, lines)
        end = self._line_end(user.end)
        return Splice(user.start, end, f"&{node.anchor}{self._text[user.end : end]}{lines}")

    def _anchor(self, node: YamlNode) -> str:
        return f"&{node.anchor} " if node.anchor else ""

    def _source(self, node: YamlNode) -> str:
        return self._text[node.start : node.end]

    def _lines(self, lines: Sequence[str], column: int) -> str:
        return "".join(self._newline + " " * column + line for line in lines)

    def _column(self, node: YamlNode) -> int:
        return node.entry_start - self._text.rfind("\n", 0, node.entry_start) - 1

    def _line_start(self, at: int) -> int:
        """Returns the position before the line's leading break, since new lines bring their own."""
        start = max(self._text.rfind("\n", 0, at), 0)
        return start - (start > 0 and self._text[start - 1] == "\r")

    def _line_end(self, at: int) -> int:
        found = _LINE_END.search(self._text, at)
        assert found
        return found.start()

    def _past_comments(self, at: int, column: int) -> int:
        """Skips comments that are indented past `column`, which belong to the entry above."""
        at = self._line_end(at)
        while (line := _LINE.match(self._text, at)) and line["rest"].startswith("#"):
            if len(line["indent"]) <= column:
                break
            at = line.end()
        return at
