"""A command's one definition, from which come its parser, --help, man page and completion."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from torsion.commands.framework.call import Call
from torsion.model.errors import Failure

Value = TypeVar("Value")

# Torque's exit status when the server cannot be reached. Most of its commands exit with the errno,
# which for a refused connection is 111. Those that are not listed exit with 1.
_UNREACHABLE_STATUS = {
    **dict.fromkeys(("qsub", "qstat", "qselect", "qdel", "qalter", "qhold", "qrls"), 111),
    **dict.fromkeys(("qmove", "qmsg", "qrerun", "qsig"), 111),
    **dict.fromkeys(("qrun", "qenable", "qdisable", "qstart", "qstop", "qterm"), 2),
    "qmgr": 3,
}


@dataclass(frozen=True)
class Option:
    flags: str  # `-q`, or spellings that mean the same: `-x --xml`
    help: str
    value: str = ""  # the name of its value, if it takes one
    choices: tuple[str, ...] = ()  # offered by completion
    refused: bool = False  # the original has it and we do not; `help` says why, or what to use
    joins_number: bool = False  # it needs no value, but takes digits in the same word, as in -d3
    hidden: bool = False  # it works, but the help, the man page and completion leave it out
    required: bool = False
    value_optional: bool = False  # it takes a value only in the same word, as in --nice=5

    @property
    def flag(self) -> str:
        return self.flags.split()[0]


@dataclass(frozen=True)
class Arguments:
    """A parsed command line. Options may follow operands."""

    words: tuple[str, ...]  # everything, as typed
    options: tuple[tuple[str, str], ...]  # in order, each by its first spelling
    operands: tuple[str, ...]
    after_dashes: tuple[str, ...] | None = None  # what follows `--`, if the command keeps it apart

    def __contains__(self, flag: str) -> bool:
        return any(given == flag for given, _ in self.options)

    def values(self, flag: str) -> list[str]:
        return [value for given, value in self.options if given == flag]

    def value(self, flag: str) -> str | None:
        """Returns the last value that was given for an option."""
        return next(reversed(self.values(flag)), None)

    def read_all(self, flag: str, parse: Callable[[str], Value]) -> list[Value]:
        """Parses each value of an option. A ValueError from `parse` becomes a usage error."""
        try:
            return [parse(text) for text in self.values(flag)]
        except ValueError as error:
            raise Failure(f"{flag}: {error}", 2) from None

    def read(self, flag: str, parse: Callable[[str], Value]) -> Value | None:
        """Parses each value of an option, and returns the last."""
        return next(reversed(self.read_all(flag, parse)), None)

    def switch(self, flag: str) -> bool | None:
        """Returns whether a slash option is on (`/name:false` is off), or None if not given."""
        return None if flag not in self else self.value(flag) != "false"


async def _ask_for_verb(call: Call, arguments: Arguments) -> int:
    raise Failure("begin with a verb, such as view; --help lists them", 2)


@dataclass(frozen=True)
class Conventions:
    """How the commands of a dialect other than Torque's read options and report errors.

    They read options as GNU's getopt_long does, so a long one may be abbreviated.
    """

    version: str  # what --version prints
    report: Callable[["Command", Exception], tuple[str, int]]  # the text, and the exit status


@dataclass(frozen=True)
class Command:
    """A command, or one of its verbs.

    Most run inside trqauthd and have a `run`. The verbs of `torsion` run in the caller's own
    process and have an `entry_point`, so that reading a definition imports none of its code.
    """

    name: str
    summary: str  # one line, lower case
    operands: str  # for the usage line, such as `JOB...`
    description: str  # paragraphs, parted by blank lines
    options: tuple[Option, ...]  # every command also has --help and --version
    examples: tuple[tuple[str, str], ...]  # a command line, and what it does
    run: Callable[[Call, Arguments], Awaitable[int]] = _ask_for_verb  # returns the exit status
    entry_point: str = ""  # `module:function`, which takes Arguments and returns the exit status
    exclusive: tuple[tuple[str, ...], ...] = ()  # groups of flags, of which only one may be given
    usage_status: int = 2  # for a wrong flag
    section: int = 1  # of the manual
    dashes_apart: bool = False  # what follows `--` is not among the operands
    options_first: bool = False  # the first operand ends the options: the rest is a program's
    own_operands: int = 0  # with `options_first`, how many come before the program's
    slashes: bool = False  # `--name VALUE` may also be `/name:VALUE`, and letter case is free
    verbs: tuple["Command", ...] = ()  # each named in full, as `job view`
    page_per_verb: bool = False  # each verb has a man page of its own, such as torsion-why
    refused_verbs: tuple[tuple[str, str], ...] = ()  # a verb of the original, and what to use
    conventions: Conventions | None = None

    @property
    def unreachable_status(self) -> int:
        return _UNREACHABLE_STATUS.get(self.name, 1)

    @property
    def verb(self) -> str:
        return self.name.partition(" ")[2].rpartition(" ")[2]

    def with_verbs(self) -> Iterator["Command"]:
        """Yields this command and then every verb beneath it."""
        yield self
        for verb in self.verbs:
            yield from verb.with_verbs()
