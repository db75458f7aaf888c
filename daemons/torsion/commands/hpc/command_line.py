"""Joins the words that the caller's shell has split into a line for the node's shell."""

import os.path
import re
import shlex
from collections.abc import Sequence
from itertools import groupby

from torsion.commands.framework.call import Call
from torsion.commands.framework.parser import UsageError
from torsion.model.errors import listed
from torsion.model.text import one_line

_PLAIN = r"[\w@%+=:,./-]|\$[A-Za-z_]|\$\{\w+\}"
_BARE = re.compile(f"(?:{_PLAIN})+")
_BARE_IN_SWEEP = re.compile(rf"(?:{_PLAIN}|\*)+")
_PRINT_EXISTING = 'for each; do [ ! -e "$each" ] || printf "%s\\0" "$each"; done'
_PRINT_MATCHES = 'printf "%s\\0" "$1"*"$2"'


def joined(words: Sequence[str], sweep: bool = False) -> str:
    """One word is a whole line. Of several, each stays one argument, though $NAME is expanded."""
    if len(words) == 1:
        return words[0]
    bare = _BARE_IN_SWEEP if sweep else _BARE
    return " ".join(word if bare.fullmatch(word) else shlex.quote(word) for word in words)


async def check_star(call: Call, words: Sequence[str], starred_elsewhere: bool) -> None:
    """Catches a sweep's unquoted `*`, which the caller's shell has replaced with file names."""
    if len(words) == 1 or any("*" in word for word in words):
        return
    existing = set(await _shell(call, _PRINT_EXISTING, words[1:]))
    runs = [list(run) for found, run in groupby(words[1:], existing.__contains__) if found]
    if not runs:
        return
    longest = max(runs, key=len)
    # The first may be a script, as in `python price.py in*.txt`.
    for names in (longest, longest[1:]):
        if len(names) > 1 and (pattern := await _pattern_of(call, names)):
            raise UsageError(
                f"your shell seems to have replaced {pattern} with {listed(names, 3)}; "
                f"write '{pattern}' in quotes, or if you meant those files, quote the whole command"
            )
    if starred_elsewhere:
        return
    warning = (
        f"the command line has no *, so every subtask gets the same arguments; if your shell put "
        f"{longest[-1]} in place of one, cancel the job and write the * in quotes"
    )
    await call.err(f"warning: {one_line(warning)}\n")


async def _pattern_of(call: Call, names: list[str]) -> str | None:
    """Returns the pattern that expands to just these files, if there is one."""
    start = os.path.commonprefix(names)  # noqa: RUF071
    end = os.path.commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
    matches = await _shell(call, _PRINT_MATCHES, (start, end))
    return f"{start}*{end}" if set(matches) == set(names) else None


async def _shell(call: Call, script: str, arguments: Sequence[str]) -> list[str]:
    printed = (await call.run(["/bin/sh", "-c", script, "sh", *arguments], b"")).stdout
    return printed.decode(errors="surrogateescape").split("\0")[:-1]
