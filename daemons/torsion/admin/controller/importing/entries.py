"""The settings of a foreign file, each of which is either taken or reported as left out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torsion.admin.head.drift.configuration import read_site_file
from torsion.formats.torque.config_text import excerpt, lines_of, plain_word
from torsion.model.errors import Failure

_Value = TypeVar("_Value")
_Default = TypeVar("_Default")


@dataclass(eq=False)
class ConfigEntry:
    where: str  # such as maui.cfg:12
    subject: str  # what it is about, as in USERCFG[ana] or PartitionName=gpu; may be empty
    name: str  # in upper case
    value: str
    typed: str  # the name and the value, as the file has them
    taken: bool = False
    why_not: str = ""

    def __str__(self) -> str:
        return f"{self.where}: {' '.join(filter(None, (self.subject, self.typed)))}"

    def read(self, parse: Callable[[str], _Value]) -> _Value:
        """Takes the entry. Raises Failure, naming the line."""
        self.taken = True
        try:
            return parse(self.value)
        except ValueError as error:
            raise Failure(f"{self}: {error}", 2) from None

    def leave(self, why: str) -> None:
        self.taken, self.why_not = False, why


class Entries(dict[str, ConfigEntry]):
    """The entries about one subject, by name."""

    def first(self, *names: str) -> ConfigEntry | None:
        return next((self[name] for name in names if name in self), None)

    def read(
        self, name: str, parse: Callable[[str], _Value], default: _Default
    ) -> _Value | _Default:
        return self[name].read(parse) if name in self else default


def logical_lines(path: Path, joiner: str) -> Iterator[tuple[str, str]]:
    """Yields each line's place and its text, with no comment.

    A backslash continues a line, and `joiner` takes its place.
    """
    pieces: list[str] = []
    for number, line in enumerate((*lines_of(read_site_file(path), str(path)), ""), 1):
        where = f"{path}:{number - len(pieces)}"
        try:
            text = plain_word(line.partition("#")[0]).rstrip()
        except ValueError as error:
            raise Failure(f"{where}: {error}", 2) from None
        pieces.append(text.removesuffix("\\"))
        if not text.endswith("\\"):
            if whole := joiner.join(pieces).strip():
                yield where, whole
            pieces = []


def unreadable(where: str, text: str, form: str) -> Failure:
    return Failure(f"{where}: {excerpt(text)} is not {form}; fix the line, or put a # before it", 2)
