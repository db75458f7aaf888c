"""Generates a command's --help and man pages from its definition.

As a program, it gives --help and --version on a host where trqauthd is not running.
"""

import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

from torsion import __version__
from torsion.commands.framework.definition import Command, Option
from torsion.commands.framework.parser import HELP, VERSION, UsageError, choose_verb, spelled
from torsion.commands.framework.registry import all_commands

VERSION_TEXT = f"Version: {__version__} (Torsion)\n"
_WIDTH = 80
_HELP_COLUMN = 22
_SPELLINGS = (
    "Each /name:VALUE may also be written --name=VALUE or --name VALUE, in any letter case. An "
    "option that takes no value may end with :true or :false."
)
_VARIABLES = (
    ("PBS_CLIENTRETRY", "Seconds to keep trying while the cluster is out of reach (30)."),
    ("TORSION_SOCKET", "The socket of trqauthd, if it is not the one that was installed."),
)


def version_text(command: Command) -> str:
    return command.conventions.version if command.conventions else VERSION_TEXT


def offered_options(command: Command) -> list[Option]:
    own = {option.flag for option in command.options}
    every = (*command.options, *(each for each in (HELP, VERSION) if each.flag not in own))
    return [option for option in every if not (option.refused or option.hidden)]


def _refused(command: Command) -> list[Option]:
    return [option for option in command.options if option.refused]


def _label(command: Command, option: Option) -> str:
    spellings = (
        sorted(option.flags.split(), key=len) if command.conventions else option.flags.split()
    )
    flags = ", ".join(spelled(command, flag) for flag in spellings)
    if option.value_optional:
        return f"{flags}[={option.value}]"
    if command.slashes and option is HELP:
        return f"{flags}, {HELP.flag}"
    return f"{flags}{':' if command.slashes else ' '}{option.value}" if option.value else flags


def _entries(command: Command, options: list[Option]) -> list[tuple[str, str]]:
    return [(_label(command, option), option.help) for option in options]


def option_entries(command: Command) -> list[tuple[str, str]]:
    """Returns each option as it is typed, with its help."""
    return _entries(command, offered_options(command))


def unsupported_entries(command: Command) -> list[tuple[str, str]]:
    return [*command.refused_verbs, *_entries(command, _refused(command))]


def synopsis(command: Command) -> str:
    if command.verbs:
        return "VERB [OPTION...] [OPERAND...]"
    words = command.operands.split()
    required = _entries(command, [option for option in command.options if option.required])
    words.insert(command.own_operands, " ".join([*dict(required), "[OPTION...]"]))
    return " ".join(words)


def paragraphs(command: Command) -> list[str]:
    return [" ".join(each.split()) for each in command.description.split("\n\n") if each.strip()]


def _fill(text: str, first: str = "", indent: int = 0) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=first, subsequent_indent=" " * indent, break_on_hyphens=False
    )


def _entry_help(term: str, text: str) -> str:
    label = f"  {term}  "
    if len(label) <= _HELP_COLUMN:
        return _fill(text, label.ljust(_HELP_COLUMN), _HELP_COLUMN)
    return f"{label.rstrip()}\n{_fill(text, ' ' * _HELP_COLUMN, _HELP_COLUMN)}"


def _help_section(title: str, items: list[tuple[str, str]]) -> list[str]:
    return ["\n".join([title, *(_entry_help(*item) for item in items)])] if items else []


def help_text(command: Command) -> str:
    examples = (f"  {line}\n{_fill(effect, ' ' * 6, 6)}" for line, effect in command.examples)
    parts = [
        f"usage: {command.name} {synopsis(command)}",
        *map(_fill, paragraphs(command)),
        *_help_section("Verbs:", [(each.verb, each.summary) for each in command.verbs]),
        *_help_section("Options:", option_entries(command)),
        *([_fill(_SPELLINGS)] if command.slashes else []),
        *_help_section("Not supported:", unsupported_entries(command)),
    ]
    return "\n\n".join([*parts, "\n".join(["Examples:", *examples])]) + "\n"


def _roff(text: str) -> str:
    escapes = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "^": r"\(ha", "~": r"\(ti"}
    escaped = text.translate(str.maketrans(escapes))
    return "\n".join(rf"\&{line}" if line[:1] == "." else line for line in escaped.split("\n"))


def _roff_section(title: str, items: list[tuple[str, str]], macro: str = ".SH") -> list[str]:
    entries = [f".TP\n\\fB{_roff(term)}\\fR\n{_roff(text)}" for term, text in items]
    return [f'{macro} "{title}"', *entries] if entries else []


def _roff_verb(verb: Command) -> list[str]:
    return [
        f'.SH "{verb.name.upper()}"\n.B {verb.name}\n{_roff(synopsis(verb))}',
        *(f".PP\n{_roff(each)}" for each in paragraphs(verb)),
        *_roff_section("Options", _entries(verb, offered_options(verb)[:-2]), ".SS"),
        *_roff_section("Not supported", unsupported_entries(verb), ".SS"),
        *_roff_section("Examples", list(verb.examples), ".SS"),
    ]


def page_name(command: Command) -> str:
    return command.name.replace(" ", "-")


def man_pages(command: Command) -> Iterator[tuple[str, str]]:
    """Yields the path under a `man` directory, and the text, of each of a command's pages."""
    for each in (command, *command.verbs) if command.page_per_verb else (command,):
        yield f"man{each.section}/{page_name(each)}.{each.section}", man_page(each)


def man_page(command: Command) -> str:
    own_pages = command.verbs if command.page_per_verb else ()
    references = [(f"{page_name(each)}({each.section})", each.summary) for each in own_pages]
    lines = [
        f'.TH {page_name(command).upper()} {command.section} "" "Torsion {__version__}" "Torsion"',
        ".nh\n.ad l",
        f".SH NAME\n{page_name(command)} \\- {_roff(command.summary)}",
        f".SH SYNOPSIS\n.B {command.name}\n{_roff(synopsis(command))}",
        ".SH DESCRIPTION",
        "\n.PP\n".join(map(_roff, paragraphs(command) + [_SPELLINGS] * command.slashes)),
        *_roff_section("VERBS", references),
        *_roff_section("OPTIONS", option_entries(command)),
        *_roff_section("NOT SUPPORTED", unsupported_entries(command)),
        *_roff_section("EXAMPLES", list(command.examples)),
        *(line for verb in command.verbs if not own_pages for line in _roff_verb(verb)),
        *_roff_section("ENVIRONMENT", list(_VARIABLES)),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    asked = all_commands()[PurePath(sys.argv[1]).name]
    with suppress(UsageError):
        asked, _ = choose_verb(asked, sys.argv[2:])
    sys.stdout.write(version_text(asked) if sys.argv[2] == VERSION.flag else help_text(asked))
