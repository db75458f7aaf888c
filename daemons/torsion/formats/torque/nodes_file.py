"""Parses Torque's `server_priv/nodes`.

A line is `name [np=N] [gpus=N] [attribute=value]... [property]...`.
"""

import re
from collections.abc import Iterator

from torsion.formats.torque.config_text import QUOTES, excerpt, lines_of, plain_word, read_quoted
from torsion.model.cluster.settings import NODE_ATTRIBUTES
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.units import parse_count
from torsion.protocol.client.requests import Assignment, QmgrCommand, QmgrObject

MAX_NODES = 100_000

_LEAST = {"np": 1, "gpus": 0}
_ATTRIBUTES = [name.lower() for name in NODE_ATTRIBUTES]
_MISNAMED = dict.fromkeys(("ppn", "ncpus", "cpus", "cores", "slots"), "np") | {"ngpus": "gpus"}
_WORD = re.compile(r"[\s,]*+(?P<word>(?:\[[^\[\]#=]*+\]|[^\s,=#])*+)(?P<equals>\s*+=\s*+)?")
_VALUE = re.compile(r"[^\s#]*")
_LABEL = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")
_RANGE = re.compile(r"([^\[\]]*)\[([^\[\]]*)\]([^\[\]]*)")
_SPAN = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


def parse_nodes_file(data: bytes, source: str) -> list[QmgrCommand]:
    """Returns a `create` command for each node. Raises Refused, naming the line."""
    directives: list[QmgrCommand] = []
    first_seen: dict[str, int] = {}
    for number, line in enumerate(lines_of(data, source), 1):
        where = f"{source}:{number}"
        try:
            words = list(_words(line))
            if not words:
                continue
            pattern, assignments = _node(words)
            for name in _expand(pattern):
                if earlier := first_seen.get(name.lower()):
                    raise ValueError(f"{name} is already on line {earlier}; keep one of the two")
                if len(directives) == MAX_NODES:
                    raise ValueError(f"a cluster may have at most {MAX_NODES} nodes")
                first_seen[name.lower()] = number
                directives.append(
                    QmgrCommand("create", QmgrObject.NODE, (name,), assignments, where)
                )
        except ValueError as error:
            raise Refused(Code.BAD_VALUE, f"{where}: {error}") from None
    return directives


def _words(line: str) -> Iterator[tuple[str, str | None]]:
    """Each bare word, or attribute with its value, up to a comment."""
    position = 0
    while (match := _WORD.match(line, position)) and (match["word"] or match["equals"]):
        position, value = match.end(), None
        if match["equals"] and position < len(line) and line[position] in QUOTES:
            value, position = read_quoted(line, position)
        elif match["equals"] and (bare := _VALUE.match(line, position)):
            value, position = plain_word(bare[0]).rstrip(","), bare.end()
        yield plain_word(match["word"]), value


def _node(words: list[tuple[str, str | None]]) -> tuple[str, tuple[Assignment, ...]]:
    (name, value), *rest = words
    if value is not None:
        raise ValueError(f"the line starts with {excerpt(f'{name}={value}')}; put the name first")
    if rest and rest[0][1] is None:
        _check_whole(name, rest[0][0])
    values: dict[str, str] = {}
    properties: list[str] = []
    for word, value in rest:
        if value is None:
            properties.append(_property(word))
        elif word.lower() == "properties":
            properties += [_property(each.strip()) for each in value.split(",")]
        elif values.setdefault(word.lower(), normal := _value(word.lower(), value)) != normal:
            raise ValueError(f"{word} is given twice, with different values; keep one")
    if properties:
        values["properties"] = ",".join(dict.fromkeys(properties))
    assignments = tuple(Assignment(attribute, "=", each) for attribute, each in values.items())
    # Old releases marked a time-shared node with :ts.
    return name.removesuffix(":ts"), assignments


def _check_whole(name: str, following: str) -> None:
    """Refuses a name with a stray blank, whose rest Torque would take for a property."""
    if following[0] in ".-[" or name[-1] in ".-":
        raise ValueError(
            f"{excerpt(f'{name} {following}')} has a stray blank; write "
            f"{excerpt(name + following)} if that is the name"
        )
    if following.isdecimal():
        raise ValueError(
            f"{excerpt(f'{name} {following}')} is ambiguous: remove the stray blank if the number "
            "is part of the name, write np= before it for slots, or put it after np=N as a property"
        )


def _property(word: str) -> str:
    if word.lower() in _LEAST:
        raise ValueError(f"{word} has no value; write {word.lower()}=N")
    if not _LABEL.fullmatch(word):
        raise ValueError(f"{excerpt(word)} is not a property; use letters, digits and -._")
    return word


def _value(attribute: str, value: str) -> str:
    if attribute not in _ATTRIBUTES:
        meant = did_you_mean(_MISNAMED.get(attribute, attribute), _ATTRIBUTES)
        raise ValueError(f"a node has no attribute {excerpt(attribute)}{meant}")
    if attribute not in _LEAST:
        return value
    try:
        return str(parse_count(value, _LEAST[attribute]))
    except ValueError as error:
        raise ValueError(f"{excerpt(f'{attribute}={value}')}: {error}") from None


def _expand(pattern: str) -> Iterator[str]:
    """`c[01-03,7]` is c01, c02, c03 and c7: each span is padded like its first number."""
    ranged = _RANGE.fullmatch(pattern)
    if not _LABEL.fullmatch(f"{ranged[1]}0{ranged[3]}" if ranged else pattern):
        advice = "use letters, digits and -._, and at most one range such as [01-12]"
        raise ValueError(f"{excerpt(pattern)} is not a node's name; {advice}")
    if not ranged:
        yield pattern
        return
    for item in ranged[2].split(","):
        span = _SPAN.fullmatch(item)
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise ValueError(f"{excerpt(pattern)} has a bad range; write it rising, as [01-12]")
        for index in range(int(span[1]), int(span[2] or span[1]) + 1):
            yield f"{ranged[1]}{index:0{len(span[1])}}{ranged[3]}"
