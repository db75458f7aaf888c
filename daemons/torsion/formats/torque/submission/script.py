"""Finds a script's directives, and the lines that are meant as directives but would be ignored."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from torsion.formats.torque.submission.line_endings import ScriptError, runnable
from torsion.formats.torque.submission.other_schedulers import ForeignDirective, foreign_directive
from torsion.formats.torque.submission.shell_lines import Line, own_lines
from torsion.formats.typography import DASHES, plain_blanks

DEFAULT_PREFIX = "#PBS"
MAX_HEADER_BYTES = 256 * 1024  # and no more of a script is searched for mistakes
_MAX_WARNINGS = 5

_TYPOGRAPHIC_OPTION = re.compile(rf"(?<=\s)[{DASHES}]-?[A-Za-z][\w-]{{0,40}}")
# After a prefix, this tells a request from prose such as `#PBS settings end here`.
_REQUEST = rf"\s*[-{DASHES}]{{1,2}} ?[A-Za-z]|\s+\w+ ?="
_COMMENTED_OUT = re.compile(r"#sbatch .* [\w./][\w./-]*\.[a-z]+(?: [^-].*)?")  # a command line
_COMMENT = re.compile(r"\s#")
# In GBK, Big5 and Shift JIS, the second byte of a character may be a backslash.
_CONTINUED = re.compile(r"(?<![\udc80-\udcff])\\\Z")


@dataclass
class Script:
    content: bytes  # what will run
    directives: list[tuple[int, str]] = field(default_factory=list)  # by line, without the prefix
    warnings: list[tuple[int, str]] = field(default_factory=list)
    foreign: ForeignDirective | None = None  # the first directive of another scheduler

    @property
    def asks(self) -> bool:
        """Whether a directive has an option."""
        return any(re.match(_REQUEST, text) for _, text in self.directives)


def read_script(saved: bytes, prefix: str = DEFAULT_PREFIX) -> Script:
    """Raises ScriptError, also for a request that would be passed over."""
    script = scan_script(saved, prefix)
    if prefix and script.foreign and not script.asks:
        raise ScriptError(script.foreign.refusal(prefix), script.foreign.line)
    return script


def scan_script(saved: bytes, prefix: str) -> Script:
    """Like `read_script`, but accepts a script that has only another scheduler's directives."""
    script = Script(runnable(saved))
    directive = re.compile(rf"{re.escape(prefix)}(?=\s|[-{DASHES}]|$)" if prefix else "(?!)")
    start = script.content[:MAX_HEADER_BYTES]
    lines = enumerate(io.BytesIO(start), 1)
    if first_command := _read_header(script, lines, directive, prefix):
        _check_body(script, first_command, lines, prefix)
    elif prefix and len(start) < len(script.content):
        unread = script.content[start.rfind(b"\n") + 1 :]
        if prefix.encode(errors="surrogateescape") in unread:
            raise ScriptError(f"directives must end within the first {MAX_HEADER_BYTES} bytes")
    return script


def _decoded(line: bytes) -> str:
    return plain_blanks(line.decode(errors="surrogateescape")).rstrip()


def _read_header(
    script: Script, lines: Iterator[Line], directive: re.Pattern[str], prefix: str
) -> Line | None:
    """Returns the first command."""
    first_command, comments = None, []
    for number, line in lines:
        text = _decoded(line).lstrip()
        if "\r" in text and any(directive.match(each.lstrip()) for each in text.split("\r")):
            advice = "save the script with one kind of line end, such as Unix's"
            raise ScriptError(f"a lone carriage return joins several lines here; {advice}", number)
        if found := directive.match(text):
            script.directives.append((number, _continued(text[found.end() :], lines, directive)))
        elif text and text[0] not in "#:":
            first_command = number, line
            break
        elif text:
            comments.append((number, text))
    # Among real directives, `#!PBS` is a common way to switch one off.
    sign = "#" if script.asks else "#!?"
    mistyped = re.compile(rf"(?i){sign}{re.escape(prefix.lstrip('#'))}:?(?:{_REQUEST})")
    for number, text in comments:
        script.foreign = script.foreign or foreign_directive(number, text)
        if prefix and mistyped.match(text) and not _COMMENTED_OUT.fullmatch(text):
            advice = f"start it with {prefix} and a blank, or with ## to switch it off"
            raise ScriptError(f"'{text[:60]}' would be only a comment; {advice}", number)
    return first_command


def _continued(text: str, lines: Iterator[Line], directive: re.Pattern[str]) -> str:
    parts = []
    while _CONTINUED.search(text) and not _COMMENT.search(text):
        parts.append(text[:-1])
        text = _decoded(next(lines, (0, b""))[1])
        if again := directive.match(text.lstrip()):
            text = text.lstrip()[again.end() :]
    return "".join([*parts, text])


def _check_body(script: Script, first_command: Line, rest: Iterator[Line], prefix: str) -> None:
    late = re.compile(rf"{re.escape(prefix)}(?:{_REQUEST})" if prefix else "(?!)")
    in_header = {text.strip() for _, text in script.directives}
    for number, line in own_lines(chain([first_command], rest)):
        text = _decoded(line).lstrip()
        if late.match(text):
            if text.removeprefix(prefix).strip() not in in_header:
                raise ScriptError(
                    f"'{text[:60]}' would be ignored, since directives end at the first command "
                    f"(line {first_command[0]}); move it above that line, or start it with ## "
                    "to switch it off",
                    number,
                )
        elif text.startswith("#"):
            script.foreign = script.foreign or foreign_directive(number, text)
        elif not text.isascii() and len(script.warnings) < _MAX_WARNINGS:
            command = _COMMENT.split(text, maxsplit=1)[0]
            found = _TYPOGRAPHIC_OPTION.search(command)
            if found and not any(command.count(quote, 0, found.start()) % 2 for quote in "'\""):
                warning = f"{found[0]} starts with a typographic dash; retype it as -"
                script.warnings.append((number, warning))
