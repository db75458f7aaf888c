"""Parses a command line by its definition, as getopt would, or with slashes as on Windows."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.formats.typography import DASHES, plain_option
from torsion.model.errors import did_you_mean

MAX_OPTIONS = 5000
MAX_OPTION_CHARACTERS = 256 * 1024
HELP = Option("--help", "show this help")
VERSION = Option("--version", "show the version")
# A path has a second slash before any colon, and a whole command line has a blank.
_SLASH_OPTION = re.compile(r"/(\?|[A-Za-z][\w-]*)(?:([:=])(.*))?", re.DOTALL)
_DASH_OPTION = re.compile(rf"[-{DASHES}]{{1,2}}(\?|[A-Za-z][\w-]*)(?:([:=])(.*))?", re.DOTALL)
_TRUTHS = {
    "true": "true",
    "yes": "true",
    "1": "true",
    "false": "false",
    "no": "false",
    "0": "false",
}
# By the identity of a command's options, which each entry keeps alive.
_SPELLINGS: dict[int, tuple[tuple[Option, ...], dict[str, Option]]] = {}


class UsageError(Exception):
    """A usage error. Its message names the flag or operand that is wrong."""


def options_of(command: Command) -> dict[str, Option]:
    """Returns the command's options by each of their spellings."""
    if (key := id(command.options)) not in _SPELLINGS:
        every = (HELP, VERSION, *command.options)
        known = {flag: option for option in every for flag in option.flags.split()}
        _SPELLINGS[key] = command.options, known
    return _SPELLINGS[key][1]


def spelled(command: Command, flag: str) -> str:
    """Returns a flag as the command's help and messages write it."""
    if not command.slashes or flag == VERSION.flag:
        return flag
    return "/?" if flag == HELP.flag else f"/{flag[2:]}"


def choose_verb(command: Command, words: Sequence[str]) -> tuple[Command, Sequence[str]]:
    """Returns the verb that the first words name, or else the command, and the other words."""
    if not command.verbs or not words or words[0].startswith(("-", "/")):
        return command, words
    typed, verbs = words[0].lower(), {each.verb: each for each in command.verbs}
    if typed == "help":
        return choose_verb(command, words[1:3])[0], [HELP.flag]
    if advice := dict(command.refused_verbs).get(typed):
        raise UsageError(f"'{command.name} {typed}' is not supported: {advice}")
    if typed not in verbs:
        advice = did_you_mean(typed, verbs) or f"; use {', '.join(verbs)}"
        raise UsageError(f"there is no verb '{words[0][:80]}'{advice}")
    return choose_verb(verbs[typed], words[1:])


def parse(command: Command, words: Sequence[str]) -> Arguments:
    known = options_of(command)
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    after_dashes = None
    rest = iter(words)
    for word in rest:
        if word == "--" and command.dashes_apart:
            after_dashes = tuple(rest)
        elif word == "--":
            operands += rest
        elif command.slashes and (
            match := _SLASH_OPTION.fullmatch(word) or _DASH_OPTION.fullmatch(word)
        ):
            options.append(_take_named(command, match, rest, known))
        elif command.conventions and is_option(word, known):
            options += islice(_take_as_getopt_long(word, rest, known), MAX_OPTIONS + 1)
        elif not command.slashes and is_option(word, known):
            options += islice(take_options(word, rest, known), MAX_OPTIONS + 1)
        elif command.options_first and len(operands) >= command.own_operands:
            operands += [word, *rest]
        else:
            operands.append(word)
        if len(options) > MAX_OPTIONS:
            raise UsageError(f"a command takes at most {MAX_OPTIONS} options; give each once")
    if sum(len(value) for _, value in options) > MAX_OPTION_CHARACTERS:
        limit = f"{MAX_OPTION_CHARACTERS >> 10} KB"
        raise UsageError(f"the options are over the limit of {limit}; keep long values in a file")
    return Arguments(tuple(words), tuple(options), tuple(operands), after_dashes)


def check_usage(command: Command, arguments: Arguments) -> None:
    """Raises WrongFlag unless the operands and options are those that the definition asks for.

    In `operands`, brackets mark what may be left out and `...` what may be repeated. Torque's
    commands do not call this, since programs expect Torque's own messages from them.
    """
    if command.verbs:
        raise UsageError(f"begin with a verb: {', '.join(each.verb for each in command.verbs)}")
    names = [name for name in command.operands.split() if name != "--"]
    given = (*arguments.operands, *(arguments.after_dashes or ()))
    missing = [name for name in names[len(given) :] if not name.startswith("[")]
    missing += [
        f"{option.flag} {option.value}"
        for option in command.options
        if option.required and option.flag not in arguments
    ]
    if missing:
        raise UsageError(f"give {' and '.join(missing).replace('...', '')}; see --help")
    if len(given) > len(names) and "..." not in command.operands:
        raise UsageError(f"unexpected operand '{given[len(names)][:80]}'; see --help")
    for group in command.exclusive:
        if len(clashing := [flag for flag in group if flag in arguments]) > 1:
            raise UsageError(f"{' and '.join(clashing)} exclude one another; give only one")


def is_option(word: str, known: dict[str, Option]) -> bool:
    return (word.startswith("-") and word != "-") or plain_option(word)[:2] in known


def take_options(
    word: str, rest: Iterator[str], known: dict[str, Option]
) -> Iterator[tuple[str, str]]:
    """Yields the options in one word. The last may take its value from `rest`."""
    word = plain_option(word)
    if word.startswith("--") or word in known:
        flag, equals, value = word.partition("=")
        option = _find(flag, word, known)
        if equals and not option.value:
            raise UsageError(f"{flag} takes no value")
        yield option.flag, _next(flag, option, rest) if option.value and not equals else value
        return
    for position, letter in enumerate(word[1:], 2):
        option = _find(f"-{letter}", word, known)
        if option.value:
            yield option.flag, word[position:] or _next(f"-{letter}", option, rest)
            return
        if option.joins_number and word[position:].isdigit():
            yield option.flag, word[position:]
            return
        yield option.flag, ""


def _take_as_getopt_long(
    word: str, rest: Iterator[str], known: dict[str, Option]
) -> Iterator[tuple[str, str]]:
    """Like `take_options`, with abbreviations, optional values and getopt's own messages."""
    word = plain_option(word)
    if word.startswith("--"):
        typed, equals, value = word.partition("=")
        flag = _unabbreviated(typed, word, known)
        option = _find(flag, word, known)
        if equals and not option.value:
            raise UsageError(f"option '{flag}' doesn't allow an argument")
        if option.value and not (equals or option.value_optional):
            value = _required(rest, f"option '{flag}' requires an argument")
        yield option.flag, value
        return
    for position, letter in enumerate(word[1:], 2):
        if f"-{letter}" not in known:
            raise UsageError(f"invalid option -- '{letter}'")
        option, value = _find(f"-{letter}", word, known), word[position:]
        if option.value and not (value or option.value_optional):
            value = _required(rest, f"option requires an argument -- '{letter}'")
        yield option.flag, value if option.value else ""
        if option.value:
            return


def _unabbreviated(typed: str, word: str, known: dict[str, Option]) -> str:
    if typed in known:
        return typed
    fitting = sorted(flag for flag in known if flag.startswith(typed))
    if not fitting:
        advice = did_you_mean(typed, (flag for flag in known if flag.startswith("--")))
        error = UsageError(f"unrecognized option '{word[:80]}'")
        if advice:
            error.add_note(advice.strip(" ()"))
        raise error
    if len({known[flag] for flag in fitting}) > 1:
        choices = " ".join(f"'{flag}'" for flag in fitting)
        raise UsageError(f"option '{word[:80]}' is ambiguous; possibilities: {choices}")
    return fitting[0]


def _required(rest: Iterator[str], message: str) -> str:
    if (value := next(rest, None)) is None:
        raise UsageError(message)
    return value


def _take_named(
    command: Command, match: re.Match[str], rest: Iterator[str], known: dict[str, Option]
) -> tuple[str, str]:
    """Reads `/name:value`, `--name=value` or `--name value`. A switch is "true" or "false"."""
    name, separator, value = match.groups("")
    typed, slash = match[0][: match.end(1)][:80], match[0].startswith("/")
    flag = HELP.flag if name in ("?", "h") else f"--{name.lower().replace('-', '')}"
    option = known.get(flag)
    if option is None:
        advice = did_you_mean(name, (each[2:] for each in known))
        advice = advice.replace("mean ", "mean /" if slash else "mean --")
        if slash and not separator and command.options_first:
            advice += "; if that is a program, put -- before it"
        raise UsageError(f"invalid option {typed}{advice}; see {command.name} --help")
    if option.refused:
        raise UsageError(f"{typed} is not supported: {option.help}")
    if not option.value:
        if separator and value.strip().lower() not in _TRUTHS:
            raise UsageError(f"{match[0][:80]}: write {typed}, or end it with true or false")
        return option.flag, _TRUTHS[value.strip().lower()] if separator else "true"
    if slash and not separator:
        raise UsageError(f"{typed} needs a value: {typed}:{option.value}")
    return option.flag, value if separator else _next(typed, option, rest)


def _find(flag: str, word: str, known: dict[str, Option]) -> Option:
    option = known.get(flag)
    if option is None:
        within = f" in {word[:80]}" if flag != word.partition("=")[0] else ""
        long = [each for each in known if each.startswith("--")]
        advice = did_you_mean(word, long) if len(word) > 3 else ""
        raise UsageError(f"invalid option {flag[:80]}{within}{advice}; see --help")
    if option.refused:
        raise UsageError(f"{flag} is not supported: {option.help}")
    return option


def _next(flag: str, option: Option, rest: Iterator[str]) -> str:
    value = next(rest, None)
    if value is None:
        raise UsageError(f"{flag} needs a value: {flag} {option.value}")
    return value
