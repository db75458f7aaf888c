"""What the test hosts need from the machine that they run on."""

import fcntl
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

CACHE = Path("/var/cache/torsion-lab")
STATE = Path("/var/lib/torsion-lab")
PATIENCE_S = 120

PACKAGE_OF_PROGRAM = {
    "debootstrap": "debootstrap",
    "dpkg-scanpackages": "dpkg-dev",
    "gcc": "gcc",
    "gencat": "libc6-dev",
    "ip": "iproute2",
    "mkfs.ext4": "e2fsprogs",
    "nft": "nftables",
    "ssh": "openssh-client",
    "systemd-nspawn": "systemd-container",
}


class LabError(Exception):
    """A failure that is shown as a message, not as a traceback."""


def run(*command: str | Path) -> str:
    """Return the command's output. It is killed if we are, so that no build goes on unseen."""
    words = [str(word) for word in command]
    done = subprocess.run(
        ["setpriv", "--pdeathsig", "KILL", *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
    )
    if done.returncode:
        last_lines = "\n".join((done.stdout + done.stderr).splitlines()[-15:])
        raise LabError(f"`{shlex.join(words)}` exited with {done.returncode}:\n{last_lines}")
    return done.stdout


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"waited {PATIENCE_S} s for {what}")
        time.sleep(0.1)


@contextmanager
def exclusive() -> Iterator[None]:
    """Take turns with every other change to the hosts or the cache."""
    with open("/run/torsion-lab.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install_missing_programs(packages: Mapping[str, str] = PACKAGE_OF_PROGRAM) -> None:
    missing = [package for program, package in packages.items() if not shutil.which(program)]
    if missing:
        run("apt-get", "update")
        run("apt-get", "install", "--yes", "--no-install-recommends", *missing)


def debian_mirror() -> str:
    """The Debian archive that this machine's apt uses."""
    if chosen := os.environ.get("TORSION_LAB_MIRROR"):
        return chosen
    query = ("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if not run(*query):
        run("apt-get", "update")
    if mirrors := run(*query).split():
        return mirrors[0]
    raise LabError("apt on this machine uses no Debian archive: set TORSION_LAB_MIRROR to one")
