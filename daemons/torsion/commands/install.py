"""Writes the launcher of each relayed command, and any command's man pages and completion."""

import os
import py_compile
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from torsion.commands import relay, relay_programs, relay_slurm, relay_step
from torsion.commands.framework.completion import completion
from torsion.commands.framework.definition import Command
from torsion.commands.framework.manual import man_pages
from torsion.commands.framework.registry import all_commands
from torsion.runtime.files import write_atomically

_LONGEST_SHEBANG = 127


def install(
    bin_directory: Path, share: Path | None = None, socket: str = relay.DEFAULT_SOCKET
) -> list[Path]:
    """Installs every relayed command, and returns the files that it had to write."""
    # Users may not write the bytecode, and compiling on each call would cost more than the call.
    with suppress(OSError):
        for module in (relay, relay_programs, relay_slurm, relay_step):
            py_compile.compile(str(module.__file__))
    written = []
    for command in all_commands().values():
        if _write(bin_directory / command.name, _launcher(command, socket), 0o755):
            written.append(bin_directory / command.name)
        if share:
            written += install_manual(command, share)
    return written


def install_manual(command: Command, share: Path) -> list[Path]:
    """Installs a command's man pages and completion, and returns the files that it had to write."""
    files = {share / "man" / name: text for name, text in man_pages(command)}
    files[share / "bash-completion/completions" / command.name] = completion(command)
    return [path for path, text in files.items() if _write(path, text, 0o644)]


def _launcher(command: Command, socket: str) -> str:
    shebang = f"#!{sys.executable} -IS"
    if " " in sys.executable or len(os.fsencode(shebang)) > _LONGEST_SHEBANG:
        shebang = f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} -IS \"$0\" \"$@\" #'''"
    # The relay is imported from its own directory, which saves importing two packages.
    return f"""\
{shebang}
import sys
sys.path.insert(0, {str(Path(relay.__file__).parent)!a})
import relay
del sys.path[0]
relay.main({socket!a}, {command.unreachable_status})
"""


def _write(path: Path, text: str, mode: int) -> bool:
    content = os.fsencode(text)
    with suppress(FileNotFoundError):
        if path.read_bytes() == content and path.stat().st_mode & 0o7777 == mode:
            return False
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content, mode=mode)
    return True
