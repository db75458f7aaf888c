"""Parses qmgr's language: `verb object [name[,name]...] [attribute[.resource] op value[, ...]]`.

Torque's `print server` quotes nothing, so it cannot read all that it prints. This parser can:
the kind of an attribute decides where an unquoted value ends.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from torsion.formats.slurm import hostlists
from torsion.formats.torque.config_text import (
    QUOTES,
    decoded,
    excerpt,
    lines_of,
    plain_word,
    read_quoted,
)
from torsion.formats.typography import DASHES
from torsion.model.cluster.attributes import LIMIT_LISTS, AttributeKind
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.model.cluster.settings import NODE_ATTRIBUTES, QUEUE_ATTRIBUTES, SERVER_ATTRIBUTES
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.protocol.client.requests import Assignment, QmgrCommand, QmgrObject

CHANGES = ("create", "delete", "set", "unset")
VERBS = (*CHANGES, "list", "print", "active", "help", "quit", "exit")
_COUNTED = ("total_jobs", "state_count", "resources_assigned")
_REPORTED = {
    QmgrObject.SERVER: ("server_state", *_COUNTED, "pbs_version"),
    QmgrObject.QUEUE: (*_COUNTED, "mtime"),
}
ATTRIBUTES = {
    QmgrObject.SERVER: SERVER_ATTRIBUTES,
    QmgrObject.QUEUE: QUEUE_ATTRIBUTES,
    QmgrObject.NODE: NODE_ATTRIBUTES,
    **{QmgrObject(name): kind.attributes for name, kind in OBJECT_KINDS.items()},
}
OBJECTS_IN_WORDS = " or ".join(", ".join(ATTRIBUTES).rsplit(", ", 1))
_KNOWN = {
    target: {name.lower(): name for name in (*table, *_REPORTED.get(target, ()))}
    for target, table in ATTRIBUTES.items()
}
_PROSE = (
    "comment", "note", "status", "gpu_status", "jobs", "mail_subject_fmt", "mail_body_fmt",
    "license_count", "job_sort_formula", "default_qsub_arguments", "default_qdel_arguments",
    "last_state_change_time", "last_used_time",
)  # fmt: skip

_OPERATOR = rf"[-+{DASHES}]?="
# What follows the dot may be the name of a user or group, in quotes if it has a blank.
_PART = rf"(?:[\w@\\]|[-.{DASHES}](?!=))++|[{QUOTES}][^{QUOTES}]++[{QUOTES}]"
_ATTRIBUTE = rf"[A-Za-z_]\w*+(?:\.(?:{_PART}))?"
_BLANKS = re.compile(r"\s*")
_END = re.compile(r"\s*+(?:$|[;#])")
_WORD = re.compile(r"[^\s,;#]+")
_RANGE = re.compile(r"(?:[^\s,;#\[\"']*+\[[-0-9,]++\])++[^\s,;#]*+")
_COMMA = re.compile(r"\s*+,\s*+")
_NAME_OF_ATTRIBUTE = re.compile(_ATTRIBUTE)
_ASSIGNMENT = re.compile(rf"(?P<name>{_ATTRIBUTE})\s*+(?P<operator>{_OPERATOR})")
# Unquoted prose may hold any of these marks, which end it only where something else begins.
_AFTER_PROSE = re.compile(
    rf"\s#(?:\s|#|$)|,\s*+(?P<name>{_ATTRIBUTE})\s*+{_OPERATOR}"
    r"|;\s*+(?:$|#|(?P<verb>\w++)\s++(?P<object>\w++))"
)
# What a session copied from a terminal has besides its commands.
_SESSION = re.compile(r"\s*+(?:Max open servers: [0-9]+|Qmgr:)")


@dataclass(frozen=True)
class Statement:
    """For list and print, `assignments` only name attributes. For help, `names` is the topic."""

    verb: str
    target: QmgrObject = QmgrObject.SERVER
    names: tuple[str, ...] = ()
    assignments: tuple[Assignment, ...] = ()
    source: str = ""
    text: str = ""


class QmgrError(Exception):
    """A command that cannot be parsed. `headline` is Torque's message, and `advice` is added."""

    def __init__(self, headline: str, advice: str, source: str, line: str, column: int) -> None:
        super().__init__(f"{source}: {advice}")
        self.headline, self.advice = headline, advice
        self.source, self.line, self.column = source, line, column


def parse_declaration(data: bytes, source: str) -> list[QmgrCommand]:
    """The changes in a file of commands. Raises Refused, naming the line."""
    directives = []
    active: dict[QmgrObject, tuple[str, ...]] = {}
    for statement in parse_commands(data, source):
        if isinstance(statement, QmgrError):
            raise Refused(Code.INVALID_REQUEST, str(statement))
        if statement.verb in ("quit", "exit"):
            break
        if statement.verb == "active":
            active[statement.target] = statement.names
        elif statement.verb in CHANGES:
            names = statement.names or active.get(statement.target, ())
            if not names and statement.target is not QmgrObject.SERVER:
                raise Refused(
                    Code.INVALID_REQUEST, f"{statement.source}: name the {statement.target}"
                )
            directives.append(directive_of(statement, names))
    return directives


def directive_of(statement: Statement, names: Iterable[str]) -> QmgrCommand:
    """`batch@head` is batch, and `@head` is all: a cluster has only one server."""
    local = tuple(name.partition("@")[0] or "@default" for name in names)
    local = () if statement.target is QmgrObject.SERVER else local
    return QmgrCommand(
        statement.verb, statement.target, local, statement.assignments, statement.source
    )


def parse_commands(data: bytes, source: str) -> Iterator[Statement | QmgrError]:
    """An error skips the rest of its line. Raises Refused if `data` is not text at all."""
    for number, line in _joined(lines_of(data, source)):
        reader = _Reader(line, f"{source}:{number}")
        try:
            yield from reader.statements()
        except QmgrError as error:
            yield error


def _known_attribute(target: QmgrObject, typed: str) -> str | None:
    """Returns the attribute's proper spelling, without any `.resource`."""
    return _KNOWN[target].get(typed.partition(".")[0].lower())


def _unquoted(attribute: str) -> str:
    name, dot, part = attribute.partition(".")
    return plain_word(name + dot + part.strip(QUOTES))


def is_list(target: QmgrObject, attribute: str) -> bool:
    known = ATTRIBUTES[target].get(_known_attribute(target, attribute) or "")
    return known is not None and known.kind in (AttributeKind.LIST, *LIMIT_LISTS)


def _joined(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    pieces: list[str] = []
    for number, line in enumerate(chain(lines, [""]), 1):
        if line.rstrip().endswith("\\") and not _ends_in_comment(line):
            pieces.append(line.rstrip()[:-1])
        else:
            yield number - len(pieces), "".join([*pieces, line])
            pieces = []


def _ends_in_comment(line: str) -> bool:
    _, mark, rest = line.rpartition("#")
    return line.lstrip().startswith("#") or (bool(mark) and set(QUOTES).isdisjoint(rest))


def _completed(word: str, choices: Iterable[str]) -> str | None:
    return next((choice for choice in choices if choice.startswith(word.lower())), None)


def _target(word: str) -> QmgrObject | None:
    name = _completed(word, (f"{target}s" for target in ATTRIBUTES)) if word else None
    return QmgrObject(name[:-1]) if name else None


class _Reader:
    def __init__(self, line: str, source: str) -> None:
        self._line, self._source, self._at = line, source, 0

    def statements(self) -> Iterator[Statement]:
        self._take(_SESSION)
        while True:
            self._take(_BLANKS)
            if self._line[self._at : self._at + 1] in ("", "#"):
                return
            if self._line[self._at] == ";":
                self._at += 1
                continue
            start = self._at
            try:
                verb, target, names, assignments = self._statement()
            except ValueError as error:
                raise self._error(str(error)) from None
            text = self._line[start : self._at].rstrip()
            yield Statement(verb, target, names, assignments, self._source, text)

    def _statement(self) -> tuple[str, QmgrObject, tuple[str, ...], tuple[Assignment, ...]]:
        word = self._word()
        verb = "help" if word == "?" else _completed(word or ",", VERBS)
        if not verb:
            advice = f"{excerpt(word or ',')} is not a command{did_you_mean(word, VERBS)}"
            raise self._error(advice, f"Illegal operation: {excerpt(word)[1:-1]}")
        if verb in ("help", "quit", "exit"):
            return verb, QmgrObject.SERVER, tuple(iter(self._word, "")), ()
        word = self._word()
        if not (target := _target(word)):
            advice = f"after {verb} comes {OBJECTS_IN_WORDS}, not {excerpt(word)}"
            raise self._error(advice, f"Illegal object type: {excerpt(word)[1:-1]}.")
        names = self._names(verb, target)
        if verb in ("create", "delete") and target is QmgrObject.SERVER:
            raise ValueError(f"the server cannot be {verb}d")
        if verb == "create" and not names:
            raise ValueError(f"name the {target} to create")
        assignments = tuple(self._assignments(verb, target))
        if verb in ("set", "unset") and not assignments:
            raise ValueError(f"name an attribute to {verb}")
        return verb, target, names, assignments

    def _names(self, verb: str, target: QmgrObject) -> tuple[str, ...]:
        self._take(_BLANKS)
        start = self._at
        if self._ended() or _ASSIGNMENT.match(self._line, start):
            return ()
        if (attribute := _NAME_OF_ATTRIBUTE.match(self._line, start)) and " " in attribute[0]:
            return ()
        names = self._object_names(target)
        while self._take(_COMMA) and not _ASSIGNMENT.match(self._line, self._at):
            names += self._object_names(target)
        # `unset server comment` names no server, and `list queue Priority` no queue.
        if (
            verb in ("unset", "list", "print")
            and self._ended()
            and _known_attribute(target, names[0])
            and target not in OBJECT_KINDS
        ):
            self._at = start
            return ()
        return tuple(names)

    def _object_names(self, target: QmgrObject) -> list[str]:
        """Takes one name, or a range of nodes such as node[01-16,20]."""
        if target is not QmgrObject.NODE:
            return [self._name()]
        name = found[0] if (found := self._take(_RANGE)) else self._name()
        return hostlists.expand(name) if "[" in name else [name]

    def _name(self) -> str:
        if not (name := self._quoted() or self._word()):
            raise ValueError("a name is missing")
        return name

    def _assignments(self, verb: str, target: QmgrObject) -> Iterator[Assignment]:
        while not self._ended():
            self._take(_BLANKS)
            if verb in ("delete", "active"):
                raise ValueError(f"{verb} takes only names, parted by commas")
            if verb in ("create", "set"):
                yield self._assignment(target)
            else:
                name = self._take(_NAME_OF_ATTRIBUTE)
                if not name:
                    raise ValueError(f"{verb} takes only the names of attributes, with no values")
                self._check_attribute(target, name[0])
                yield Assignment(_unquoted(name[0]), "")
            self._take(_COMMA)

    def _assignment(self, target: QmgrObject) -> Assignment:
        start = self._at
        match = self._take(_ASSIGNMENT)
        if not match:
            word, self._at = self._word(), start
            raise ValueError(
                f"{excerpt(word)} is not followed by =, += or -=; write attribute = value, with "
                "no stray blank in either, or put the value in quotes"
            )
        name = _unquoted(match["name"])
        self._check_attribute(target, name)
        self._take(_BLANKS)
        if name.lower() in _PROSE:
            value = self._quoted()
            value = self._prose(target) if value is None else value
        else:
            # One of a node's resources may be a string_array.
            many = is_list(target, name) or (target is QmgrObject.NODE and "." in name)
            value = self._list(target, name) if many else self._item(name)
        return Assignment(name, plain_word(match["operator"]), value)

    def _item(self, attribute: str) -> str:
        if (value := self._quoted()) is not None:
            return plain_word(value)
        value = self._word()
        if not value or value.startswith("="):
            raise ValueError(f"{attribute} has no value; give one, or use unset")
        return value

    def _list(self, target: QmgrObject, attribute: str) -> str:
        items = [self._item(attribute)]
        while comma := _COMMA.match(self._line, self._at):
            following = _WORD.match(self._line, comma.end())
            if not following or _ASSIGNMENT.match(self._line, comma.end()):
                break
            if following[0].lower() in _KNOWN[target]:  # more likely an attribute with no value
                break
            self._at = comma.end()
            items.append(self._item(attribute))
        return ",".join(items)

    def _prose(self, target: QmgrObject) -> str:
        start, self._at = self._at, len(self._line)
        for mark in _AFTER_PROSE.finditer(self._line, max(0, start - 1)):
            if mark["name"] and not _known_attribute(target, mark["name"]):
                continue
            if mark["verb"] and not (_completed(mark["verb"], VERBS) and _target(mark["object"])):
                continue
            self._at = max(start, mark.start())
            break
        return decoded(self._line[start : self._at].strip())

    def _check_attribute(self, target: QmgrObject, name: str) -> None:
        if not _known_attribute(target, name):
            meant = did_you_mean(name.partition(".")[0], _KNOWN[target].values())
            advice = f"a {target} has no attribute {excerpt(name)}{meant}"
            raise self._error(advice, "Syntax error - cannot locate attribute", back=1)

    def _quoted(self) -> str | None:
        if self._at == len(self._line) or self._line[self._at] not in QUOTES:
            return None
        value, self._at = read_quoted(self._line, self._at)
        return value

    def _word(self) -> str:
        self._take(_BLANKS)
        word = self._take(_WORD)
        return plain_word(word[0]) if word else ""

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._line, self._at):
            self._at = match.end()
        return match

    def _ended(self) -> bool:
        return _END.match(self._line, self._at) is not None

    def _error(self, advice: str, headline: str = "Syntax error", back: int = 0) -> QmgrError:
        return QmgrError(headline, advice, self._source, self._line, self._at - back)
