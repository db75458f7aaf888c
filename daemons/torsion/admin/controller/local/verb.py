"""The command line of `torsion local`."""

import os
import shlex
import sys
from pathlib import Path

from torsion.admin.controller.local.processes import Processes
from torsion.admin.local_directory import LIBTORQUE_SOCKET, LocalDirectory
from torsion.admin.option_values import number_up_to
from torsion.commands.framework.definition import Arguments
from torsion.model.errors import Failure
from torsion.model.text import one_line

MOST_NODES = 200
MOST_SLOTS = 4096
_SOCKET_VARIABLE = "TORSION_LIBTORQUE_SOCKET"  # for a libtorque that was built with another path


def up(arguments: Arguments) -> int:
    # This is slow to import, and only `up` needs it.
    from torsion.admin.controller.local.start import bring_up

    nodes = arguments.read("--nodes", number_up_to(MOST_NODES))
    np = arguments.read("--np", number_up_to(MOST_SLOTS))
    directory = _directory(arguments)
    if "--libtorque" in arguments and "--no-libtorque" in arguments:
        raise Failure("give either --libtorque or --no-libtorque", 2)
    libtorque = "" if "--no-libtorque" in arguments else None
    if "--libtorque" in arguments:
        libtorque = os.path.abspath(os.environ.get(_SOCKET_VARIABLE) or LIBTORQUE_SOCKET)
    spec = bring_up(directory, nodes, np, libtorque)
    print(f"The cluster in {directory.path} is up: {spec}. To use it:")
    print(f'  eval "$({_command_line("env", directory)})"')
    print(f"  torsion web login    # for the Job Manager, at {spec.url}")
    if spec.libtorque:
        print(f"Programs linked against libtorque reach it at localhost:{spec.libtorque.port}.")
    closed = [each for each in directory.path.parents if not each.stat().st_mode & 0o001]
    if closed and os.geteuid() == 0:
        print(f"Other users cannot use it, since they cannot enter {closed[0]}.", file=sys.stderr)
    return 0


def env(arguments: Arguments) -> int:
    directory = _existing_directory(arguments)
    for name, value in directory.variables().items():
        print(f"export {name}={shlex.quote(value)}")
    if (spec := directory.load_spec()) and spec.libtorque:
        print(f"export PBS_DEFAULT=localhost:{spec.libtorque.port}")
    print(f'export PATH={shlex.quote(str(directory.commands))}:"$PATH"')
    return 0


def status(arguments: Arguments) -> int:
    for name, pid in Processes(_existing_directory(arguments)).running().items():
        print(name, pid)
    return 0


def down(arguments: Arguments) -> int:
    if (directory := _directory(arguments)).exists():
        with directory.locked():
            Processes(directory).stop_everything()
    else:
        print(one_line(f"torsion local: {directory.path} holds no cluster"), file=sys.stderr)
    return 0


def _directory(arguments: Arguments) -> LocalDirectory:
    return LocalDirectory(arguments.read("--dir", Path) or _default_dir())


def _existing_directory(arguments: Arguments) -> LocalDirectory:
    if not (directory := _directory(arguments)).exists():
        raise Failure(
            f"{directory.path} holds no cluster; `{_command_line('up', directory)}` starts one"
        )
    return directory


def _default_dir() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/torsion-local")  # root's home is closed to the users it serves
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "torsion-local")


def _command_line(action: str, directory: LocalDirectory) -> str:
    option = [] if directory.path == _default_dir().resolve() else ["--dir", str(directory.path)]
    return shlex.join(["torsion", "local", action, *option])
