"""Makes the `module` command of Lmod or Environment Modules work in a job's script.

A profile defines it as a function or an alias of the login shell. Only bash can pass a function on,
and only to another bash. But both systems set MODULESHOME, under which each shell's definition is.
"""

import os
import re

# A file that the script sources may use the command too.
_USES_MODULES = re.compile(
    rb"(?:^|[;&|(){!`]|\b(?:if|elif|then|else|do|time|eval))[ \t]*+"
    rb"(?:module|ml|source|\.)[ \t]++[-\w$\"'./~]",
    re.MULTILINE,
)
_FIRST_COMMAND = re.compile(rb"^[ \t]*+[^#\s]", re.MULTILINE)
_INTERPRETER = re.compile(rb"#![ \t]*(?:\S*/env[ \t]+(?:-\S+[ \t]+)*)?(?:\S*/)?(\S+)")
_C_SHELLS = (b"csh", b"tcsh", b"bsd-csh")
_DEFINITIONS = {b"bash": b"bash", b"sh": b"sh", b"dash": b"sh", b"ksh": b"ksh", b"zsh": b"zsh"}
# This shares the first command's line, so that the shell's messages have the right line numbers.
_BOURNE = b'command -v module >/dev/null || [ ! -r "${MODULESHOME-/}/%b" ] || . "$MODULESHOME/%b"; '
_CSH = (
    b"if ($?MODULESHOME) eval "
    b"""'if (-r "$MODULESHOME/init/csh") source "$MODULESHOME/init/csh"'\n"""
)


def with_module_command(script: bytes, login_shell: str) -> bytes:
    """Adds the definition before the first command, and so after the directives.

    A script that cannot use the command is left as it is, and pays nothing.
    """
    if not (_USES_MODULES.search(script) and (first := _FIRST_COMMAND.search(script))):
        return script
    shell = _shell_of(script, os.fsencode(os.path.basename(login_shell)))
    if shell in _C_SHELLS:
        definition = _CSH
    elif shell in _DEFINITIONS:
        definition = _BOURNE % ((b"init/" + _DEFINITIONS[shell],) * 2)
    else:
        return script
    head, rest = script[: first.start()], script[first.start() :]
    return script if rest.startswith(definition) else head + definition + rest


def _shell_of(script: bytes, login_shell: bytes) -> bytes:
    """Without a #! line, a C shell runs a script that begins with a comment, and else sh does."""
    if named := _INTERPRETER.match(script):
        return named[1]
    if login_shell in _C_SHELLS:
        return login_shell if script.startswith(b"#") else b"sh"
    return login_shell if login_shell in (b"bash", b"ksh") else b"sh"
