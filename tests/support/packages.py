"""Packages for this machine's Python, and the trees that they install."""

import os
import platform
import subprocess
import sys
from functools import cache
from unittest import mock

from torsion import __version__
from torsion.admin.controller.packages import contents

PYTHON = "{}.{}".format(*sys.version_info)
MACHINE = platform.machine()


@cache
def _built(package, version, changes):
    source = {**contents._source(), **dict(changes)}
    source["__init__.py"] = source["__init__.py"].replace(__version__.encode(), version.encode())
    with (
        mock.patch.object(contents, "_source", return_value=source),
        mock.patch.object(contents, "release_name", return_value=f"{version}-test"),
    ):
        return contents.build(package, MACHINE, [PYTHON])


def write_package(folder, package, version="1.0", **changes):
    """Writes a package of the release VERSION-test. Each change replaces a file of torsion/."""
    path = folder / version / contents.file_name(package, MACHINE)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(_built(package, version, tuple(changes.items())))
    return path


def release(version):
    return f"{version}-test-py{PYTHON}"


def sh(package, *words, python=sys.executable, **options):
    """Runs a package with no program on PATH, as on a host that has only Python."""
    env = {"PATH": os.devnull, "TORSION_PYTHON": str(python)}
    argv = ["/bin/sh", package, *words]
    return subprocess.run(argv, env=env, capture_output=True, text=True, **options)


def install(package, root, *words, **options):
    done = sh(package, "--install", "--destdir", root, *words, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def version_of(root, program="bin/torsion"):
    """Runs an installed program, and returns the version that it prints."""
    argv = [root / "usr/local" / program, "--version"]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split()[-1]
