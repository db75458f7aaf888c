"""The command line of `torsion local`."""

import argparse
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from torsion.admin.controller.local.folder import LocalDirectory
from torsion.admin.controller.local.processes import Processes
from torsion.commands.framework.call import Failure

MOST_NODES = 200
MOST_SLOTS = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    for action, summary in (
        (_up, "start whatever is not running, and return when jobs can run"),
        (_env, 'print what points the commands at it, for eval "$(torsion local env)"'),
        (_status, "print the name and id of each running process"),
        (_down, "stop it and its jobs, and keep its data"),
    ):
        options = actions.add_parser(action.__name__[1:], help=summary, description=summary)
        options.set_defaults(action=action)
        options.add_argument(
            "--dir", type=Path, default=_default_dir(), help="its folder (default: %(default)s)"
        )
        if action is _up:
            remembered = "as last time, or at first"
            nodes, slots = _count(MOST_NODES), _count(MOST_SLOTS)
            options.add_argument(
                "--nodes", type=nodes, metavar="N", help=f"node1 to nodeN ({remembered} 2)"
            )
            options.add_argument(
                "--np", type=slots, metavar="K", help=f"slots on each node ({remembered} 4)"
            )


def run(arguments: argparse.Namespace) -> int:
    folder = LocalDirectory(arguments.dir)
    if arguments.action is not _up and not folder.exists():
        if arguments.action is _down:
            return 0
        raise Failure(f"{folder.path} holds no cluster; `{_spell('up', folder)}` starts one")
    arguments.action(folder, arguments)
    return 0


def _up(folder: LocalDirectory, arguments: argparse.Namespace) -> None:
    from torsion.admin.controller.local.start import (
        bring_up,  # slow to import, and only `up` needs it
    )

    shape = bring_up(folder, arguments.nodes, arguments.np)
    print(f"The cluster in {folder.path} is up: {shape}. To use it:")
    print(f'  eval "$({_spell("env", folder)})"')
    print(f"  torsion web login    # for the Job Manager, at {shape.url}")
    closed = [each for each in folder.path.parents if not each.stat().st_mode & 0o001]
    if closed and os.geteuid() == 0:
        print(f"Other users cannot use it, since they cannot enter {closed[0]}.", file=sys.stderr)


def _env(folder: LocalDirectory, _: argparse.Namespace) -> None:
    for name, value in folder.variables().items():
        print(f"export {name}={shlex.quote(value)}")
    print(f'export PATH={shlex.quote(str(folder.commands))}:"$PATH"')


def _status(folder: LocalDirectory, _: argparse.Namespace) -> None:
    for name, pid in Processes(folder).running().items():
        print(name, pid)


def _down(folder: LocalDirectory, _: argparse.Namespace) -> None:
    with folder.locked():
        Processes(folder).stop_everything()


def _default_dir() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/torsion-local")  # root's home is closed to the users it serves
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "torsion-local")


def _spell(action: str, folder: LocalDirectory) -> str:
    option = [] if folder.path == _default_dir().resolve() else ["--dir", str(folder.path)]
    return shlex.join(["torsion", "local", action, *option])


def _count(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {most}")
        return int(text)

    return parse
