"""The previous release's real code, for tests that run it beside this one."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.cluster import open_folder
from tests.support.paths import CHECKOUT

PREVIOUS = "825b19481effb180d0a03b0b3289bc67a00507d1"  # move it with each release
_PREVIOUS_CLI = "torsion.admin.cli"  # its path in that commit, wherever it is today


@contextmanager
def previous_release():
    """Yields the variables with which Python imports that release."""
    git = ["git", "-c", "safe.directory=*", "-C", CHECKOUT]
    packed = subprocess.run([*git, "archive", PREVIOUS], capture_output=True)
    if packed.returncode:
        pytest.skip(f"this checkout lacks the previous release's commit, {PREVIOUS}")
    with open_folder() as directory:
        subprocess.run(["tar", "-x", "-C", directory], input=packed.stdout, check=True)
        yield {"PYTHONPATH": str(directory / "daemons")}


def bring_up_previous(cluster, variables, *options):
    """Starts whichever daemons are not running, with that release's own `torsion local up`."""
    torsion = [sys.executable, "-m", _PREVIOUS_CLI]
    cluster.run(*torsion, "local", "up", "--dir", cluster.dir, *options, env=variables)
