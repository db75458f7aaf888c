"""Spells values as YAML, so that Ansible reads back exactly what was meant."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

_WORD = re.compile(r"[A-Za-z_/][\w./@*+=-]*(?::[\w./@*+=-]+)*|[0-9]+[kmgtp][bw]", re.ASCII)
_ADDRESS = re.compile(r"[0-9]+(?:\.[0-9]+){3}")
_RANGE = re.compile(r"[A-Za-z][\w.:\[\]-]*[\w\]]", re.ASCII)
_KEYWORDS = ("true", "false", "yes", "no", "on", "off", "y", "n", "null")
_TEMPLATE = re.compile(r"\{[{%#]|^#jinja2:")


@dataclass(frozen=True)
class Scalar:
    text: str
    spelling: str = field(compare=False)  # good on one line, also inside [] and {}

    @property
    def computed(self) -> bool:
        """Whether Ansible takes it for a template, or decrypts it."""
        if self.spelling.startswith("!"):
            return self.spelling.startswith("!vault")
        return bool(_TEMPLATE.search(self.text))


# An inventory makes no difference between no value and an empty mapping, so both are {}.
Data: TypeAlias = Scalar | list["Data"] | dict[str, "Data"]


def as_data(value: object) -> Data:
    """Converts plain Python values. Text is marked so that it is never taken for a template."""
    if isinstance(value, Scalar):
        return value
    if isinstance(value, Mapping):
        return {key: as_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(each) for each in value]
    if isinstance(value, int):
        return Scalar(str(value).lower(), str(value).lower())
    text = str(value)
    return Scalar(text, f"!unsafe {quoted(text)}" if _TEMPLATE.search(text) else _bare(text))


def quoted(text: str) -> str:
    escaped = (
        each if each.isprintable() and each != "\\" else each.encode("unicode_escape").decode()
        for each in text
    )
    return '"' + "".join(escaped).replace('"', '\\"') + '"'


def _bare(text: str) -> str:
    plain = _ADDRESS.fullmatch(text) or (_WORD.fullmatch(text) and text.lower() not in _KEYWORDS)
    return text if plain else quoted(text)


def key_text(key: str, in_flow: bool) -> str:
    return key if not in_flow and "[" in key and _RANGE.fullmatch(key) else _bare(key)


def flow(data: Data) -> str:
    if isinstance(data, Scalar):
        return data.spelling
    if isinstance(data, list):
        return f"[{', '.join(map(flow, data))}]"
    pairs = ", ".join(f"{key_text(key, True)}: {flow(each)}" for key, each in data.items())
    return f"{{{pairs}}}" if data else "null"


def block(key: str, data: Data, step: int = 2, one_line: bool = False) -> list[str]:
    """Returns the lines of an entry, not yet indented."""
    head = f"{key_text(key, False)}:"
    if data == {}:
        return [head]
    if one_line or not isinstance(data, dict):
        return [f"{head} {flow(data)}"]
    inner = (line for name, each in data.items() for line in block(name, each, step))
    return [head, *(" " * step + line for line in inner)]
