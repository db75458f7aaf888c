"""Writes every command, as a relay for this interpreter and this copy of the package."""

import argparse
import os
import py_compile
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torsion.commands import relay
from torsion.commands.framework.definition import Command
from torsion.commands.framework.manual import completion, man_page
from torsion.commands.framework.registry import all_commands

_LONGEST_SHEBANG = 127


def install(
    bin_folder: Path, share: Path | None = None, socket: str = relay.DEFAULT_SOCKET
) -> list[Path]:
    """Returns the files that it had to write."""
    # Users may not write the bytecode, and compiling on each call would cost more than the call.
    with suppress(OSError):
        py_compile.compile(relay.__file__)
    return [
        path
        for command in all_commands().values()
        for path, text, mode in _files(command, bin_folder, share, socket)
        if _write(path, os.fsencode(text), mode)
    ]


def _files(
    command: Command, bin_folder: Path, share: Path | None, socket: str
) -> Iterator[tuple[Path, str, int]]:
    name, section = command.name, command.section
    yield bin_folder / name, _launcher(command, socket), 0o755
    if share:
        yield share / f"man/man{section}/{name}.{section}", man_page(command), 0o644
        yield share / "bash-completion/completions" / name, completion(command), 0o644


def _launcher(command: Command, socket: str) -> str:
    shebang = f"#!{sys.executable} -IS"
    if " " in sys.executable or len(os.fsencode(shebang)) > _LONGEST_SHEBANG:
        shebang = f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} -IS \"$0\" \"$@\" #'''"
    # Imported from its own folder, which spares the two packages above it.
    return f"""\
{shebang}
import sys
sys.path.insert(0, {str(Path(relay.__file__).parent)!a})
import relay
del sys.path[0]
relay.main({socket!a}, {command.unreachable_status})
"""


def _write(path: Path, content: bytes, mode: int) -> bool:
    with suppress(FileNotFoundError):
        if path.read_bytes() == content and path.stat().st_mode & 0o7777 == mode:
            return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.chmod(mode)
    draft.replace(path)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m torsion.commands.install", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, metavar="DIR")
    parser.add_argument("--share", type=Path, metavar="DIR", help="for man pages and completions")
    parser.add_argument("--socket", default=relay.DEFAULT_SOCKET, metavar="PATH")
    arguments = parser.parse_args()
    os.umask(0o022)
    try:
        for path in install(arguments.bin, arguments.share, os.path.abspath(arguments.socket)):
            print(f"wrote {path}")
    except OSError as error:
        sys.exit(f"cannot write {error.filename}: {error.strerror}")


if __name__ == "__main__":
    main()
