"""The command line of `torsion packages`."""

import hashlib
import platform
import re
from pathlib import Path

from torsion.admin.controller.packages.contents import build, file_name, release_name
from torsion.admin.controller.packages.parts import PACKAGES
from torsion.admin.controller.packages.wheels import PYTHONS
from torsion.commands.framework.definition import Arguments
from torsion.model.cluster.hostnames import natural_order
from torsion.runtime.files import write_atomically

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}  # as Debian and macOS call them


def run(arguments: Arguments) -> int:
    pythons = sorted(set(arguments.read_all("--python", _python) or PYTHONS), key=natural_order)
    machine = arguments.read("--arch", _machine) or _machine(platform.machine())
    directory = arguments.read("-o", Path) or Path("dist")
    directory.mkdir(parents=True, exist_ok=True)
    # All are built before any is written, so that a failure leaves no mixed set.
    built = {file_name(name, machine): build(name, machine, pythons) for name in PACKAGES}
    for name, content in built.items():
        write_atomically(directory / name, content, mode=0o755)
        print(f"{directory / name}  {len(content) / 1e6:.1f} MB")
    every = sorted(directory.glob(file_name("*", "*")))
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in every)
    (directory / "SHA256SUMS").write_text("".join(sums))
    print(f"Torsion {release_name()}, for Python {', '.join(pythons)}")
    return 0


def _machine(text: str) -> str:
    if not re.fullmatch("[a-z0-9_]+", name := text.lower()):
        raise ValueError(f"{text!r} is no processor, such as x86_64 or aarch64")
    return _MACHINES.get(name, name)


def _python(text: str) -> str:
    if not re.fullmatch(r"3\.[1-9][0-9]", text) or text < PYTHONS[0]:
        raise ValueError(f"{text!r} is not {PYTHONS[0]} or a later 3.N")
    return text
