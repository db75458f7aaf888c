"""Builds one package: a shell script that checks itself, followed by a zip archive.

Python runs such a file as it runs any archive, so a host needs nothing else.
"""

import hashlib
import json
import tempfile
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

import torsion
from torsion.admin.controller.install_commands import install_all
from torsion.admin.controller.packages.parts import COMMON, ON_REQUEST, PACKAGES, PARTS, part_of
from torsion.admin.controller.packages.wheels import (
    PYTHONS,
    Platform,
    wheel,
    with_requirements,
    zipped,
)
from torsion.admin.controller.site.templates import COLLECTION
from torsion.commands import relay

_HERE = Path(__file__).parent
_SOURCE = Path(torsion.__file__).parent
_SHARED = "ansible_collections/torsion/cluster/plugins/module_utils"
_SITE_PACKAGES = "{sys.executable[:-11]}/lib/python3.{sys.version_info[1]}/site-packages"


def file_name(package: str, machine: str) -> str:
    return f"torsion-package-{package}-linux-{machine}.sh"


@cache
def release_name() -> str:
    """The version and a hash of all the code, which every package and platform has in common."""
    libraries = [name for part in PARTS.values() for name in part.libraries]
    versions = with_requirements(libraries, Platform(PYTHONS[0], "x86_64"))
    digest = hashlib.sha256(json.dumps(versions).encode())
    for name, content in sorted({**_source(), **_installer()}.items()):
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return f"{torsion.__version__}-{digest.hexdigest()[:10]}"


def build(
    package: str, machine: str, pythons: Sequence[str], parts: Collection[str] = tuple(PARTS)
) -> bytes:
    """Returns a package that carries only those of its parts that are among `parts`."""
    carried = [part for part in PACKAGES[package] if part in parts]
    files = dict(_installer())
    wheels: dict[str, dict[str, list[str]]] = {}
    for part in carried:
        files.update((f"{part}/{name}", content) for name, content in _own_files(part))
        wheels[part] = {}
        for python in pythons:
            found = {f"wheels/{n}": content for n, content in _wheels(part, python, machine)}
            wheels[part][python] = list(found)
            files.update(found)
    manifest = {
        "package": package,
        "release": release_name(),
        "machine": machine,
        "default": [part for part in carried if part not in ON_REQUEST],
        "known": list(PARTS),
        "modules": {part: list(PARTS[part].programs.values()) for part in carried},
        "wheels": wheels,
    }
    files["package.json"] = json.dumps(manifest, indent=1).encode()
    header = (_HERE / "header.sh").read_text()
    for key, value in {**manifest, "pythons": " ".join(pythons)}.items():
        header = header.replace(f"@{key.upper()}@", str(value))
    before, _, after = header.encode().partition(b"@SHA256@")
    after += zipped(files)
    return before + hashlib.sha256(before + after).hexdigest().encode() + after


def _wheels(part: str, python: str, machine: str) -> list[tuple[str, bytes]]:
    platform = Platform(python, machine)
    had = () if part == COMMON else with_requirements(PARTS[COMMON].libraries, platform)
    needed = with_requirements(PARTS[part].libraries, platform)
    return [wheel(name, platform) for name in needed if name not in had]


def _own_files(part: str) -> Iterator[tuple[str, bytes]]:
    """Yields a part's own files. As in a wheel, the installer completes a `#!python` line."""
    for name, content in _source().items():
        if part_of(name) == part:
            yield f"library/torsion/{name}", content
    for name, module in PARTS[part].programs.items():
        yield name, f"#!python -I\nfrom {module} import main\nmain()\n".encode()
    if part == COMMON:
        yield from _commands().items()


@cache
def _commands() -> dict[str, bytes]:
    """Returns the commands, man pages and completions. A command finds the relay by its Python."""
    with tempfile.TemporaryDirectory() as scratch:
        written = install_all(Path(scratch, "bin"), Path(scratch, "share"))
        files = {str(path.relative_to(scratch)): path.read_bytes() for path in written}
    here, there = ascii(str(Path(relay.__file__).parent)), f'f"{_SITE_PACKAGES}/torsion/commands"'
    for name, content in files.items():
        if name.startswith("bin/"):
            body = content[content.index(b"\nimport sys\n") :]
            files[name] = b"#!python -IS" + body.replace(here.encode(), there.encode())
    return files


@cache
def _source() -> dict[str, bytes]:
    names = (path.relative_to(_SOURCE) for path in _SOURCE.rglob("*") if path.is_file())
    return {
        str(name): (_SOURCE / name).read_bytes()
        for name in names
        if not any(each.startswith((".", "__pycache__")) or each[-1] == "~" for each in name.parts)
    }


@cache
def _installer() -> dict[str, bytes]:
    files = {"__main__.py": (_HERE / "installer.py").read_bytes()}
    for name in ("host.py", "release.py"):
        files[f"{_SHARED}/{name}"] = (COLLECTION / "plugins/module_utils" / name).read_bytes()
    directories = list(Path(_SHARED, "any").parents)[:-1]
    return files | {f"{directory}/__init__.py": b"" for directory in directories}
