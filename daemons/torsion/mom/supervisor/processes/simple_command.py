"""Spawns a task's line without bash if it is only a program and literal words.

Bash would replace itself with that program, and starting bash costs more than a short program does.
The program gets the arguments and the environment that bash would have given it. A line with a
redirection is left to bash, which then stays as the program's parent and decides the exit code.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from torsion.model.job.spec import Environment
from torsion.model.job.task_definition import TASK_SHELL
from torsion.mom.supervisor.processes.children import LaunchError
from torsion.mom.supervisor.processes.execution import BatchCommand, spawn_batch

_WORD = r"""(?:[-A-Za-z0-9_@%+=:,./]|'[^']*'|"[^"$`\\]*")+"""
_LINE = re.compile(rf" *{_WORD}(?: +{_WORD})* *")
_WORDS = re.compile(_WORD)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_PROGRAM = re.compile(r"[\w./][-\w+./]*")
_LONGEST_LINE = 4096
# These are bash's builtins and keywords.
_NEEDS_BASH = re.compile(
    r"\.|alias|bg|bind|break|builtin|caller|case|cd|command|compgen|complete|compopt|continue"
    r"|coproc|declare|dirs|disown|do|done|echo|elif|else|enable|esac|eval|exec|exit|export|false|fc"
    r"|fg|fi|for|function|getopts|hash|help|history|if|in|jobs|kill|let|local|logout|mapfile|popd"
    r"|printf|pushd|pwd|read|readarray|readonly|return|select|set|shift|shopt|source|suspend|test"
    r"|then|time|times|trap|true|type|typeset|ulimit|umask|unalias|unset|until|wait|while"
)
# Bash obeys these variables, or does not pass them on as they are. BASH_FUNC_* are functions.
_BASH_VARIABLE = re.compile(
    rb"\0(?:BASH[^\0]*|COMP_WORDBREAKS|DIRSTACK|EPOCHREALTIME|EPOCHSECONDS|EXECIGNORE|HISTCMD|IFS"
    rb"|LINENO|OPTERR|OPTIND|POSIXLY_CORRECT|POSIX_PEDANTIC|PPID|PS[124]|S?RANDOM|SECONDS"
    rb"|SHELLOPTS)\0"
)


def spawn(batch: BatchCommand, stdio: Sequence[int]) -> int:
    """Does what spawn_batch does. If the program cannot be started, bash says why."""
    with suppress(OSError, ValueError, LaunchError):
        if direct := _without_bash(batch):
            return spawn_batch(direct, stdio)
    return spawn_batch(batch, stdio)


def words_of(line: str) -> list[str] | None:
    """Returns None unless the line means the same whatever the state of the shell."""
    if len(line) > _LONGEST_LINE or not _LINE.fullmatch(line):
        return None
    words = [_unquoted(word) for word in _WORDS.findall(line)]
    return words if _PROGRAM.fullmatch(words[0]) and not _NEEDS_BASH.fullmatch(words[0]) else None


def _without_bash(batch: BatchCommand) -> BatchCommand | None:
    if tuple(batch.argv[:-1]) != (*TASK_SHELL, "-c") or not (words := words_of(batch.argv[-1])):
        return None
    if _BASH_VARIABLE.search(b"\0%b\0" % b"\0".join(batch.variables)):
        return None
    if not (program := _find(os.fsencode(words[0]), batch.variables[b"PATH"])):
        return None
    variables = _exported(batch.variables, program)
    return batch._replace(program=os.fsdecode(program), argv=words, variables=variables)


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", word)


def _find(name: bytes, path: bytes) -> bytes | None:
    if b"/" in name:
        return name
    for directory in path.split(b":"):
        if not directory.startswith(b"/"):  # Bash expands a tilde here.
            return None
        if os.access(program := os.path.join(directory, name), os.X_OK):
            return program
    return None


def _exported(variables: Environment, program: bytes) -> Environment:
    """Raises ValueError if SHLVL is not a number."""
    level = max(0, int(variables.get(b"SHLVL", 0)))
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
