"""The formats of squeue and sinfo: `-o '%.8i %j'` and `-O jobid:8,name`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import Any, Generic, NamedTuple, TypeVar

from torsion.formats.slurm.errors import SlurmError
from torsion.model.cluster.hostnames import natural_order
from torsion.model.text import one_line

Item = TypeVar("Item")

_SHORT = re.compile(r"(\.?)([0-9]*)(.?)(.*)", re.DOTALL)
_LONG = re.compile(r"([^:]*)(?::(\.?)([0-9]*)(.*))?", re.DOTALL)
_SORT_KEY = re.compile(r"([-+#]?)([A-Za-z])")
_USUAL_WIDTH = 20
_WIDEST = 10_000
_MOST_COLUMNS = 500
_LINES_AT_ONCE = 100


class Uncut(str):
    """A text that overflows a column that is aligned on the right. Other texts are cut short."""

    def __format__(self, layout: str) -> str:
        return format(str(self), layout.partition(".")[0] if layout[:1] == ">" else layout)


class Starred(str):
    """A name that keeps its last character when it is cut short."""

    def __format__(self, layout: str) -> str:
        width = int(layout.partition(".")[2] or len(self))
        return format(self[:-1][: width - 1] + self[-1], layout)


class _Null(str):
    """As in C, this is shown whole or not at all in a column that is aligned on the left."""

    def __format__(self, layout: str) -> str:
        fits = layout[:1] != "<" or int(layout.partition(".")[2]) >= len(self)
        return format(str(self) if fits else "", layout)


NULL = _Null("(null)")


class Field(NamedTuple, Generic[Item]):
    letter: str  # for -o; empty if it has none
    names: str  # for -O, with blanks between them
    heading: str
    text: Callable[[Item], object]
    order: Callable[[Item], Any] | None = None  # for sorting, if not the text


class Column(NamedTuple, Generic[Item]):
    field: Field[Item] | None  # None if there is only the suffix
    width: int = 0
    right: bool = False
    suffix: str = ""


class FieldTable(Generic[Item]):
    def __init__(self, noun: str, *fields: Field[Item]) -> None:
        self._noun = noun
        self.by_letter = {field.letter: field for field in fields if field.letter}
        self._by_name = {name: field for field in fields for name in field.names.split()}

    def short_format(self, text: str, all_suffix: str = "") -> list[Column[Item]]:
        """Raises SlurmError. In `%all`, the fields with a capital letter end with `all_suffix`."""
        if text.lower() == "%all":
            letters = [each for each in ascii_lowercase + ascii_uppercase if each in self.by_letter]
            ends = [all_suffix * letter.isupper() + "|" for letter in letters]
            ends[-1] = ends[-1][:-1]
            return [Column(self.by_letter[a], suffix=b) for a, b in zip(letters, ends, strict=True)]
        prefix, *tokens = text.split("%")
        columns = [Column[Item](None, suffix=prefix)] if prefix else []
        for token in filter(None, tokens[:_MOST_COLUMNS]):
            right, width, letter, suffix = _groups(_SHORT, token)
            if letter not in self.by_letter:
                raise self._invalid(letter or token)
            columns.append(Column(self.by_letter[letter], _width(width), bool(right), suffix))
        return columns

    def long_format(self, text: str) -> list[Column[Item]]:
        columns = []
        for token in filter(None, text.split(",")[:_MOST_COLUMNS]):
            name, right, width, suffix = _groups(_LONG, token)
            if name.strip().lower() not in self._by_name:
                raise self._invalid(name)
            size = _width(width) if ":" in token else _USUAL_WIDTH
            columns.append(Column(self._by_name[name.strip().lower()], size, bool(right), suffix))
        return columns

    def sort(self, items: list[Item], order: str) -> None:
        """`order` is letters, each with a - before it for descending."""
        for sign, letter in reversed(_SORT_KEY.findall(order)[:_USUAL_WIDTH]):
            if letter not in self.by_letter:
                raise SlurmError(f"Invalid sort specification: {letter}")
            field = self.by_letter[letter]
            items.sort(key=field.order or _by_text(field), reverse=sign == "-")

    def _invalid(self, name: str) -> SlurmError:
        phrase = f"Invalid {self._noun} format specification: {name[:60]}"
        return SlurmError(phrase, "the fields are in the manual, under Coming from Slurm")


def _by_text(field: Field[Item]) -> Callable[[Item], str]:
    return lambda item: natural_order(str(field.text(item)))


def _groups(pattern: re.Pattern[str], token: str) -> tuple[str, ...]:
    found = pattern.fullmatch(token)
    assert found, "the pattern matches any text"
    return found.groups("")


def _width(digits: str) -> int:
    return min(int(digits[:9] or 0), _WIDEST)


def heading(columns: Sequence[Column[Item]]) -> str:
    return _template(columns).format(*(each.field.heading for each in columns if each.field))


def lines(columns: Sequence[Column[Item]], items: Sequence[Item]) -> Iterator[str]:
    """Yields several lines at a time, since working down each column is the quickest way."""
    template = _template(columns).format
    texts = [column.field.text for column in columns if column.field]
    for first in range(0, len(items), _LINES_AT_ONCE):
        some = items[first : first + _LINES_AT_ONCE]
        cells = [_printable(list(map(text, some))) for text in texts]
        yield "".join(map(template, *cells)) if cells else template() * len(some)


def _printable(cells: list[Any]) -> Iterable[str]:
    try:
        return cells if "".join(cells).isprintable() else map(one_line, cells)
    except TypeError:  # Some are numbers.
        return _printable([cell if isinstance(cell, str) else str(cell) for cell in cells])


def _template(columns: Sequence[Column[Item]]) -> str:
    parts = []
    for field, width, right, suffix in columns:
        if field:
            layout = f":{'>' if right else '<'}{width}.{width}"
            parts.append(f"{{{layout if width else ''}}}")
        parts.append(suffix.replace("{", "{{").replace("}", "}}"))
    return "".join(parts) + "\n"


def letters_in(columns: Sequence[Column[Item]], order: str = "") -> set[str]:
    return {column.field.letter for column in columns if column.field} | set(order)


def pairs(values: Mapping[str, object], separator: str = " ") -> str:
    """`Name=value` for each, as in scontrol's records."""
    return separator.join(f"{name}={value}" for name, value in values.items())
