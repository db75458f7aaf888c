"""Tells a script's own lines from text that it only writes or passes on."""

import re
from collections.abc import Iterable, Iterator

from torsion.formats.torque.submission.line_endings import BINARY

Line = tuple[int, bytes]

_END = re.compile(rb"(?:exit\b(?! *\()|__END__|__DATA__)[^&|]*$")
_PERL_OR_RUBY_QUOTE = re.compile(rb"[\s(=](?:qq?|%[qQ])[{(\[~|]")
_TOKEN = re.compile(
    rb"""\\.|(?<![^\s;])\#.*|\$\(|[()]|'''|\"\"\"|['"]"""
    rb"""|<<<|<<[-~]?[ \t]{0,9}\\?(?:(['"])(?P<quoted>.{1,80}?)\1"""
    rb"""|(?P<bare>[^\s\d;&|<>()='"$][^\s;&|<>()]{0,80}))"""
)


def own_lines(lines: Iterable[Line]) -> Iterator[Line]:
    """Yields the lines outside here-documents and quotes, up to the data that follows `exit`.

    This is no full parser of any shell. Where it is unsure, it takes a line for text.
    """
    opened: list[bytes] = []  # quotes, and the $( ) inside double quotes
    delimiters: list[bytes] = []
    for number, line in lines:
        if BINARY.search(line):
            return
        if delimiters:
            if line.strip() == delimiters[0]:
                del delimiters[0]
            continue
        if not opened:
            if _END.match(line) or _PERL_OR_RUBY_QUOTE.search(line):
                return
            yield number, line
        _scan(line, opened, delimiters)


def _scan(line: bytes, opened: list[bytes], delimiters: list[bytes]) -> None:
    at = 0
    while found := _TOKEN.search(line, at):
        token, inside, at = found[0], opened[-1] if opened else b"", found.end()
        if inside in (b"", b"$("):
            if delimiter := found["quoted"] or found["bare"]:
                delimiters.append(delimiter)
            elif token[:1] in b"'\"":
                opened.append(token)
            elif inside and token in (b"(", b"$("):
                opened.append(b"$(")
            elif inside and token == b")":
                opened.pop()
        elif token.startswith(inside):
            opened.pop()
            at = found.start() + len(inside)
        elif inside == b'"' and token == b"$(":
            opened.append(token)
        elif token[:1] != b"\\" or inside == b"'":
            at = found.start() + 1
