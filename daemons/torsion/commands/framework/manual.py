"""A command's --help, man page and bash completion.

As a program, it gives --help and --version on a host where trqauthd is not running.
"""

import shlex
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

from torsion import __version__
from torsion.commands.framework.definition import Command, Option
from torsion.commands.framework.parser import HELP, VERSION, WrongFlag, choose_verb, spelled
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


def _offered(command: Command) -> list[Option]:
    return [option for option in (*command.options, HELP, VERSION) if not option.refused]


def _refused(command: Command) -> list[Option]:
    return [option for option in command.options if option.refused]


def _label(command: Command, option: Option) -> str:
    flags = ", ".join(spelled(command, flag) for flag in option.flags.split())
    if command.slashes and option is HELP:
        return f"{flags}, {HELP.flag}"
    return f"{flags}{':' if command.slashes else ' '}{option.value}" if option.value else flags


def _entries(command: Command, options: list[Option]) -> list[tuple[str, str]]:
    return [(_label(command, option), option.help) for option in options]


def _unsupported(command: Command) -> list[tuple[str, str]]:
    return [*command.refused_verbs, *_entries(command, _refused(command))]


def _synopsis(command: Command) -> str:
    if command.verbs:
        return "VERB [OPTION...] [OPERAND...]"
    words = command.operands.split()
    words.insert(command.own_operands, "[OPTION...]")
    return " ".join(words)


def _paragraphs(command: Command) -> list[str]:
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
        f"usage: {command.name} {_synopsis(command)}",
        *map(_fill, _paragraphs(command)),
        *_help_section("Verbs:", [(each.verb, each.summary) for each in command.verbs]),
        *_help_section("Options:", _entries(command, _offered(command))),
        *([_fill(_SPELLINGS)] if command.slashes else []),
        *_help_section("Not supported:", _unsupported(command)),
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
        f'.SH "{verb.name.upper()}"\n.B {verb.name}\n{_roff(_synopsis(verb))}',
        *(f".PP\n{_roff(each)}" for each in _paragraphs(verb)),
        *_roff_section("Options", _entries(verb, _offered(verb)[:-2]), ".SS"),
        *_roff_section("Not supported", _unsupported(verb), ".SS"),
        *_roff_section("Examples", list(verb.examples), ".SS"),
    ]


def man_page(command: Command) -> str:
    lines = [
        f'.TH {command.name.upper()} {command.section} "" "Torsion {__version__}" "Torsion"',
        ".nh\n.ad l",
        f".SH NAME\n{command.name} \\- {_roff(command.summary)}",
        f".SH SYNOPSIS\n.B {command.name}\n{_roff(_synopsis(command))}",
        ".SH DESCRIPTION",
        "\n.PP\n".join(map(_roff, _paragraphs(command) + [_SPELLINGS] * command.slashes)),
        *_roff_section("OPTIONS", _entries(command, _offered(command))),
        *_roff_section("NOT SUPPORTED", _unsupported(command)),
        *_roff_section("EXAMPLES", list(command.examples)),
        *(line for verb in command.verbs for line in _roff_verb(verb)),
        *_roff_section("ENVIRONMENT", list(_VARIABLES)),
    ]
    return "\n".join(lines) + "\n"


def completion(command: Command) -> str:
    """Offers flags, their choices, queues and the user's jobs; else bash offers file names."""
    if command.slashes:
        return _slash_completion(command)
    cases = "".join(
        f"        {'|'.join(option.flags.split())}) {_offer(option.value, option.choices)} ;;\n"
        for option in _offered(command)
        if option.value
    )
    flags = " ".join(option.flags for option in _offered(command))
    return f"""\
_torsion_{command.name}() {{
    local words=
    case $3 in
{cases}        *) if [[ $2 == -* ]]; then words='{flags}'; else {_offer(command.operands)}; fi ;;
    esac
    mapfile -t COMPREPLY < <(set -f; compgen -W "$words" -- "$2")
}}
complete -o default -F _torsion_{command.name} {command.name}
"""


def _slash_completion(command: Command) -> str:
    """Bash breaks words at a colon, so this reads the line itself."""
    verbs = " ".join(each.verb for each in command.verbs)
    cases = [case for each in command.verbs or (command,) for case in _slash_cases(each)]
    if verbs:
        cases.append(f"        '{command.name} |'*) words='{verbs} --help --version' ;;")
    return f"""\
_torsion_{command.name}() {{
    local words= line=${{COMP_LINE:0:COMP_POINT}}
    line="{command.name} ${{line#* }}"
    line=${{line,,}}
    case "${{line% *}} |${{line##* }}" in
{chr(10).join(cases)}
    esac
    mapfile -t COMPREPLY < <(set -f; compgen -W "$words" -- "$2")
    [[ ${{COMPREPLY[0]}} != *: ]] || compopt -o nospace 2>/dev/null || :
}}
complete -o default -F _torsion_{command.name} {command.name}
"""


def _slash_cases(command: Command) -> Iterator[str]:
    """Each matches the words before the one that is being typed, a bar, and that word."""
    start = f"'{command.name} '*"
    valued = [option for option in _offered(command) if option.value]
    for option in valued:
        name = option.flag[2:]
        patterns = f"{start}'|/{name}:'*|{start}'|--{name}='*|{start}'--{name} |'*"
        yield f"        {patterns}) {_offer(option.value, option.choices, numbers=True)} ;;"
    slashes = (spelled(command, each.flag) + ":" * (each in valued) for each in _offered(command))
    yield f"        {start}'|/'*) words='{' '.join(slashes)}' ;;"
    yield f"        {start}'|-'*) words='{' '.join(each.flags for each in _offered(command))}' ;;"
    if "JOB" in command.operands:
        yield f"        '{command.name} |'*) {_offer('JOB', numbers=True)} ;;"


def _offer(name: str, choices: tuple[str, ...] = (), numbers: bool = False) -> str:
    if choices:
        return f"words={shlex.quote(' '.join(choices))}"
    if "JOB" in name:
        cut = " | grep -o '^[0-9]*'" if numbers else ""
        return f'words=$(PBS_CLIENTRETRY=1 qselect -u "$USER" 2>/dev/null{cut})'
    if "QUEUE" in name:
        return "words=$(PBS_CLIENTRETRY=1 qstat -Q 2>/dev/null | awk 'NR > 2 {print $1}')"
    return ":"


if __name__ == "__main__":
    asked = all_commands()[PurePath(sys.argv[1]).name]
    with suppress(WrongFlag):
        asked, _ = choose_verb(asked, sys.argv[2:])
    sys.stdout.write(VERSION_TEXT if sys.argv[2] == VERSION.flag else help_text(asked))
