"""The command line of `torsion packages`."""

import argparse
import hashlib
import os
import platform
import re
from pathlib import Path

from torsion.admin.controller.packages.contents import build, file_name, release_name
from torsion.admin.controller.packages.parts import PACKAGES
from torsion.admin.controller.packages.wheels import PYTHONS
from torsion.model.cluster.hostnames import natural_order

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}  # as Debian and macOS call them


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("dist"), metavar="DIR", help="default: dist"
    )
    parser.add_argument(
        "--arch",
        type=_machine,
        default=platform.machine(),
        help="the hosts' processor, as `uname -m` names it (default: this machine's)",
    )
    parser.add_argument(
        "--python",
        type=_python,
        action="append",
        metavar="3.N",
        help=f"carry libraries only for this Python; repeatable (default: {', '.join(PYTHONS)})",
    )


def run(arguments: argparse.Namespace) -> int:
    pythons = sorted(set(arguments.python or PYTHONS), key=natural_order)
    folder: Path = arguments.output
    folder.mkdir(parents=True, exist_ok=True)
    # All are built before any is written, so that a failure leaves no mixed set.
    built = {
        file_name(name, arguments.arch): build(name, arguments.arch, pythons) for name in PACKAGES
    }
    for name, content in built.items():
        draft = folder / f".{name}.{os.getpid()}"
        draft.write_bytes(content)
        draft.chmod(0o755)
        draft.replace(folder / name)
        print(f"{folder / name}  {len(content) / 1e6:.1f} MB")
    every = sorted(folder.glob(file_name("*", "*")))
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in every)
    (folder / "SHA256SUMS").write_text("".join(sums))
    print(f"Torsion {release_name()}, for Python {', '.join(pythons)}")
    return 0


def _machine(text: str) -> str:
    if not re.fullmatch("[a-z0-9_]+", name := text.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is no processor, such as x86_64 or aarch64")
    return _MACHINES.get(name, name)


def _python(text: str) -> str:
    if not re.fullmatch(r"3\.[1-9][0-9]", text) or text < PYTHONS[0]:
        raise argparse.ArgumentTypeError(f"{text!r} is not {PYTHONS[0]} or a later 3.N")
    return text
