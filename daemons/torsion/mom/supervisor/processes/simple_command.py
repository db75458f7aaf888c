"""Spawns a task's line without bash if it is only a program, literal words and redirections.

Starting bash costs more than a short program does, so make leaves its shell out in the same way.
The program gets the arguments, files and environment that bash would have given it. Any other line
is left to bash, and so is any that fails to start, for bash to say why. It runs in the worker.
"""

import os
import re
import signal
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from torsion.model.job.spec import Environment
from torsion.model.job.task_definition import TASK_SHELL
from torsion.mom.supervisor.processes.execution import BatchCommand

_WORD = r"""(?:[-A-Za-z0-9_@%+=:,./]|'[^']*'|"[^"$`\\]*")+"""
_REDIRECTION = re.compile(rf" +(?:2>&1|(<|2?>>?) *({_WORD}))")
_LINE = re.compile(rf" *({_WORD}(?: +{_WORD})*)((?:{_REDIRECTION.pattern})*) *")
_WORDS = re.compile(_WORD)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_PROGRAM = re.compile(r"[-\w+./]+")
_LONGEST_LINE = 4096
_TRUNCATE, _APPEND = (os.O_WRONLY | os.O_CREAT | mode for mode in (os.O_TRUNC, os.O_APPEND))
_OPENS = {
    "<": (0, os.O_RDONLY),
    ">": (1, _TRUNCATE),
    ">>": (1, _APPEND),
    "2>": (2, _TRUNCATE),
    "2>>": (2, _APPEND),
}
# These are bash's builtins and keywords, and setsid, which forks if it leads a process group.
_NEEDS_BASH = re.compile(
    r"\.|alias|bg|bind|break|builtin|caller|case|cd|command|compgen|complete|compopt|continue"
    r"|coproc|declare|dirs|disown|do|done|echo|elif|else|enable|esac|eval|exec|exit|export|false|fc"
    r"|fg|fi|for|function|getopts|hash|help|history|if|in|jobs|kill|let|local|logout|mapfile|popd"
    r"|printf|pushd|pwd|read|readarray|readonly|return|select|set|shift|shopt|source|suspend|test"
    r"|then|time|times|trap|true|type|typeset|ulimit|umask|unalias|unset|until|wait|while"
    r"|(?:.*/)?setsid"
)
# Bash obeys these variables, or does not pass them on as they are. BASH_FUNC_* are functions.
_BASH_VARIABLE = re.compile(
    rb"\0(?:BASH[^\0]*|COMP_WORDBREAKS|DIRSTACK|EPOCHREALTIME|EPOCHSECONDS|EXECIGNORE|HISTCMD|IFS"
    rb"|LINENO|OPTERR|OPTIND|POSIXLY_CORRECT|POSIX_PEDANTIC|PPID|PS[124]|S?RANDOM|SECONDS"
    rb"|SHELLOPTS)\0"
)
# A program brings these signals on itself. Others are sent to a whole task, and end its bash too.
_FAULTS = {
    signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGPIPE, signal.SIGSEGV,
    signal.SIGSYS, signal.SIGTRAP, signal.SIGXCPU, signal.SIGXFSZ,
}  # fmt: skip


class SimpleCommand(NamedTuple):
    argv: list[str]
    redirections: list[tuple[str, str]]  # Each is an operator and a path. Both are empty for 2>&1.


class Spawned(NamedTuple):
    pid: int
    # Bash becomes a program that has no redirections. It waits for any other, and reports a fault.
    is_redirected: bool


def parse(line: str) -> SimpleCommand | None:
    """Returns None unless the line means the same whatever the state of the shell."""
    if len(line) > _LONGEST_LINE or not (match := _LINE.fullmatch(line)):
        return None
    argv = [_unquoted(word) for word in _WORDS.findall(match[1])]
    if not _PROGRAM.fullmatch(argv[0]) or _NEEDS_BASH.fullmatch(argv[0]) or argv[0][0] in "-+":
        return None
    redirections = _REDIRECTION.findall(match[2])
    return SimpleCommand(argv, [(operator, _unquoted(path)) for operator, path in redirections])


def spawn(batch: BatchCommand, stdio: Sequence[int]) -> Spawned | None:
    """Does what spawn_batch does. Returns None, with nothing started, if that takes bash."""
    if tuple(batch.argv[:-1]) != (*TASK_SHELL, "-c") or not (command := parse(batch.argv[-1])):
        return None
    if _BASH_VARIABLE.search(b"\0%b\0" % b"\0".join(batch.variables)):
        return None
    actions: list[tuple[int | str, ...]] = [
        (os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in enumerate(stdio)
    ]
    with suppress(OSError, ValueError):
        for operator, path in command.redirections:
            if not operator:
                actions.append((os.POSIX_SPAWN_DUP2, 1, 2))
            elif _is_plain_file(path):
                number, flags = _OPENS[operator]
                actions.append((os.POSIX_SPAWN_OPEN, number, path, flags, 0o666))
            else:
                return None
        if program := _find(os.fsencode(command.argv[0]), batch.variables[b"PATH"]):
            is_redirected = bool(command.redirections)
            variables = _exported(batch.variables, program, is_redirected)
            pid = os.posix_spawn(
                program, command.argv, variables, file_actions=actions, setsid=True, setsigmask=()
            )
            return Spawned(pid, is_redirected)
    return None


def report_fault(code: int, stderr: int) -> int:
    """Returns the exit code of a bash that had waited for the program, and writes what it would."""
    if -code not in _FAULTS:
        return code
    if -code != signal.SIGPIPE:
        with suppress(OSError):
            os.write(stderr, f"{signal.strsignal(-code)}\n".encode())
    return 128 - code


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", word)


def _is_plain_file(path: str) -> bool:
    """Opening a FIFO would block the worker, and bash has its own meaning for parts of /dev."""
    if path.startswith(("/dev/", "/proc/")):
        return path == os.devnull
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except FileNotFoundError:
        return True


def _find(name: bytes, path: bytes) -> bytes | None:
    if b"/" in name:
        return name
    for directory in path.split(b":"):
        if not directory.startswith(b"/"):  # Bash expands a tilde here.
            return None
        if os.access(program := os.path.join(directory, name), os.X_OK):
            return program
    return None


def _exported(variables: Environment, program: bytes, is_redirected: bool) -> Environment:
    """Raises ValueError if SHLVL is not a number."""
    level = max(0, int(variables.get(b"SHLVL", 0)) + is_redirected)
    exported = variables | {b"_": program, b"SHLVL": b"%d" % level}
    if not _is_current_directory(variables.get(b"PWD", b"")):
        exported[b"PWD"] = os.getcwdb()
    if b"OLDPWD" in variables and not os.path.isdir(variables[b"OLDPWD"]):
        del exported[b"OLDPWD"]
    return exported


def _is_current_directory(path: bytes) -> bool:
    try:
        return path.startswith(b"/") and os.path.samefile(path, ".")
    except OSError:
        return False
