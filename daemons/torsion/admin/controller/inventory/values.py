"""A value of the inventory with the place that it came from, and the mistakes found so far."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torsion.model.cluster.attributes import parse_flag
from torsion.model.errors import Refused, did_you_mean, listed
from torsion.model.text import one_line

Result = TypeVar("Result")
QUOTE_IT = "YAML takes yes, no, on, off, true, false and null for no words; put it in quotes"


class Mistake(Exception):
    """A message of one line that names the file, the value and how to fix it."""


class BadInventory(Exception):
    def __init__(self, mistakes: list[str]) -> None:
        super().__init__("\n".join(mistakes))
        self.mistakes = mistakes


@dataclass(frozen=True)
class Value:
    """A number is held as the text that was typed: to YAML, 1:00:00 and 010 are 3600 and 8."""

    data: "str | list[Value] | dict[str, Value] | None"
    name: str  # such as pbs_queues.batch.Priority
    where: str  # such as inventory/hosts.yml:12
    boolean: bool = False  # then what was typed is lost

    def mistake(self, advice: object) -> Mistake:
        shown = self.name
        if isinstance(self.data, str) and not re.search("(?i)secret|passw", self.name):
            shown += f' is "{self.data if len(self.data) <= 60 else self.data[:57] + "..."}"'
        return Mistake(one_line(f"{self.where}: {shown}: {advice}"))

    def text(self) -> str:
        if not isinstance(self.data, str) or not self.data.strip():
            many = isinstance(self.data, list | dict)
            raise self.mistake("give one value here" if many else "give a value, or drop the line")
        if not self.data.strip().isprintable():
            raise self.mistake("write it on one line, with no control characters")
        return self.data.strip()

    def exact_text(self) -> str:
        """Like `text`, but refuses a word such as `yes` that YAML has turned into a boolean."""
        if self.boolean:
            raise self.mistake(QUOTE_IT)
        return self.text()

    def matching(self, pattern: str, advice: str) -> str:
        if not re.fullmatch(pattern, self.exact_text(), re.ASCII):
            raise self.mistake(advice)
        return self.text()

    def path(self) -> str:
        return self.matching(r"/[^\s:]*", "write an absolute path, with no blank or colon")

    def file(self, directory: Path) -> Path:
        """Returns a path on the controller. Unlike Path's, this expansion admits any `~name`."""
        return directory / os.path.expanduser(self.text())

    def flag(self) -> bool:
        try:
            return parse_flag(self.text())
        except ValueError:
            raise self.mistake("write true or false") from None

    def number(self, least: int, most: int) -> int:
        advice = f"write a whole number from {least} to {most}"
        if not re.fullmatch("[0-9]{1,10}", self.text()) or not least <= int(self.text()) <= most:
            raise self.mistake(advice)
        return int(self.text())

    def items(self) -> "list[Value]":
        """Returns the items of a list. A single value counts as a list of one."""
        if isinstance(self.data, dict):
            raise self.mistake("write a list, such as [a, b]")
        return self.data if isinstance(self.data, list) else [self] if self.data else []

    def words(self) -> "list[Value]":
        """Returns the items of a list, each split at spaces and commas."""
        words = (
            Value(word, item.name, item.where)
            for item in self.items()
            for word in re.findall(r"[^\s,]+", item.exact_text())
        )
        return list({word.data: word for word in words}.values())

    def entries(self) -> "dict[str, Value]":
        if self.data is not None and not isinstance(self.data, dict):
            raise self.mistake("write `name: value` pairs under it, with a blank after each colon")
        return self.data or {}

    def named_entries(self) -> "dict[str, Value]":
        """Like `entries`, but also from a list of mappings that each have a `name`."""
        if not isinstance(self.data, list):
            return self.entries()
        found: dict[str, Value] = {}
        for item in self.data:
            fields = dict(item.entries())
            if "name" not in fields:
                raise item.mistake("give each item of the list a `name`")
            given = fields.pop("name")
            if (name := given.exact_text()) in found:
                raise given.mistake(f"{found[name].where} has the same name; keep one")
            found[name] = Value(fields, f"{self.name}.{name}", item.where)
        return found


class Mistakes:
    """Collects mistakes so that one run reports all. One that many hosts share counts once."""

    def __init__(self) -> None:
        self._found: dict[str, None] = {}

    def add(self, mistake: Mistake) -> None:
        self._found[str(mistake)] = None

    @contextmanager
    def noted(self, value: Value | None = None) -> Iterator[None]:
        """Records a mistake and goes on. A refusal by the model counts as a mistake in `value`."""
        try:
            yield
        except Mistake as mistake:
            self.add(mistake)
        except (ValueError, Refused) as error:
            if value is None:
                raise
            self.add(value.mistake(error.detail if isinstance(error, Refused) else error))

    def raise_any(self) -> None:
        if self._found:
            raise BadInventory(list(self._found))


class Fields:
    """Named values. Each reader notes a mistake and then gives the default."""

    def __init__(self, values: Mapping[str, Value], mistakes: Mistakes) -> None:
        self.values = values
        self.mistakes = mistakes

    def admit_only(self, known: Collection[str], kind: str) -> None:
        for name, value in self.values.items():
            if name not in known:
                advice = did_you_mean(name, known) or f"; there are {listed(known, 30)}"
                unshown = Value(None, value.name, value.where)  # it may be a password
                self.mistakes.add(unshown.mistake(f"there is no such {kind}{advice}"))

    def require(self, needs: Iterable[tuple[str, str]]) -> None:
        """Notes a mistake for each pair of names of which only the first is set."""
        for name, other in needs:
            if name in self.values and other not in self.values:
                self.mistakes.add(self.values[name].mistake(f"set {other} too"))

    def collection(self, name: str, reader: Callable[[Value], Result]) -> Result:
        """Reads a list or a mapping. The default is what `reader` returns for an empty value."""
        return self.read(name, reader, reader(Value(None, name, "")))

    def read(self, name: str, reader: Callable[[Value], Result], default: Result) -> Result:
        if value := self.values.get(name):
            with self.mistakes.noted(value):
                return reader(value)
        return default

    def number(self, name: str, least: int, most: int, default: int) -> int:
        return self.read(name, lambda value: value.number(least, most), default)

    def each(self, name: str, reader: Callable[[Value], Result]) -> tuple[Result, ...]:
        """Reads each word of a list, and returns those that `reader` accepts."""
        accepted = []
        for word in self.collection(name, Value.words):
            with self.mistakes.noted(word):
                accepted.append(reader(word))
        return tuple(accepted)
