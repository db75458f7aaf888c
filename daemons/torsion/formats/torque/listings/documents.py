"""Writes a list of attributes as `qstat -f` does, or as XML, JSON or delimited values."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from torsion.model.text import one_line

# A mapping is a list of variables. A name with a dot, such as `Resource_List.mem`, nests.
Value = str | int | list[str] | Mapping[str, str]
Attributes = list[tuple[str, Value]]

XML_DECLARATION = '<?xml version="1.0"?>\n'
_WIDTH = 77
_XML_SPECIAL = re.compile("[<>&\"'\ufffe\uffff]")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", '"': "&quot;", "'": "&apos;"}
_NOT_IN_TAG = re.compile(r"^(?![A-Za-z_])|[^A-Za-z0-9_.-]")
_LEFT_RAW_BY_JSON = re.compile("[\x7f-\x9f\u2028\u2029]")
_INTEGER = re.compile("0|-?[1-9][0-9]{0,14}")


def plain(value: Value) -> str:
    """Puts the value on one line, with nothing in it that a terminal would obey."""
    if isinstance(value, str):
        return value if value.isprintable() else one_line(value)
    if isinstance(value, int):
        return str(value)
    if isinstance(value, list):
        return plain(",".join(value))
    return plain(",".join([f"{name}={text}".replace(",", r"\,") for name, text in value.items()]))


def full(heading: str, attributes: Attributes, wrap: bool = True) -> str:
    lines = [heading]
    for name, value in attributes:
        text = plain(value)
        if wrap and len(name) + 7 + len(text) >= _WIDTH:
            text = _wrapped(len(name) + 7, text)
        lines.append(f"    {name} = {text}")
    return "\n".join(lines) + "\n\n"


@lru_cache(maxsize=32)
def _wrapped(column: int, text: str) -> str:
    """Wraps exactly as Torque does, even where it miscounts. Deleting each newline and tab undoes
    it.
    """
    pieces = []
    for index, piece in enumerate(text.split(",")):
        if column + len(piece) < _WIDTH:
            column += len(piece)
            pieces.append(piece)
            continue
        lines = [""] if index else []
        column = 9 if index else column
        start = 0
        while len(piece) - start >= (room := max(1, _WIDTH + 1 - column)):
            lines.append(piece[start : start + room])
            start, column = start + room, 8
        column += len(piece) - start
        pieces.append("\n\t".join([*lines, piece[start:]]))
    return ",".join(pieces)


def delimited(heading: str, attributes: Attributes, delimiter: str) -> str:
    """PBS Pro's `-F dsv`."""
    fields = [heading, *(f"{name}={plain(value)}" for name, value in attributes)]
    return delimiter.join(field.replace(delimiter, f"\\{delimiter}") for field in fields) + "\n"


def xml_element(tag: str, attributes: Attributes) -> str:
    return f"<{tag}>{_xml_children(_nested(attributes))}</{tag}>"


def _xml_children(children: Mapping[str, Any]) -> str:
    parts = []
    for name, value in children.items():
        if isinstance(value, _Group):
            text = _xml_children(value)
        else:
            text = _XML_SPECIAL.sub(lambda mark: _ENTITIES.get(mark[0], "\ufffd"), plain(value))
        tag = _tag(name)
        parts.append(f"<{tag}>{text}</{tag}>")
    return "".join(parts)


@lru_cache(maxsize=1024)
def _tag(name: str) -> str:
    """A site names its own resources, so a name may hold characters that a tag may not."""
    return _NOT_IN_TAG.sub("_", name)


class _Group(dict[str, Any]):
    pass


def _nested(attributes: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in attributes:
        outer, dot, inner = name.partition(".")
        if dot:
            nested.setdefault(outer, _Group())[inner] = value
        else:
            nested[name] = value
    return nested


class JsonDocument:
    """PBS Pro's `-F json`, written a member at a time so that a listing of any length streams."""

    def __init__(self, section: str, server: str, version: str, now: float) -> None:
        self._section = section
        self._head = {"timestamp": int(now), "pbs_version": version, "pbs_server": server}
        self._separator = ""

    def opening(self) -> str:
        return f'{_json(self._head)[:-2]},\n    "{self._section}": {{'

    def member(self, key: str, attributes: Attributes) -> str:
        """As in PBS Pro, a resource that is a whole number is a JSON number."""
        typed = ((name, _numeric(value) if "." in name else value) for name, value in attributes)
        body = _json({key: _nested(typed)})[1:-2].replace("\n", "\n    ")
        separator, self._separator = self._separator, ","
        return separator + body

    def closing(self) -> str:
        return "\n    }\n}\n"


def _numeric(value: Value) -> Value:
    return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else value


def _json(value: object) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=4).decode()
    return _LEFT_RAW_BY_JSON.sub(lambda raw: f"\\u{ord(raw[0]):04x}", text)
