"""Root's benchmark runs as an ordinary user, who is given cgroups as systemd would give them."""

import compileall
import os
import pwd
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context

import torsion
from tests.support.cluster import open_folder, until
from torsion.mom.supervisor.containment.cgroup_root import own_cgroups
from torsion.mom.supervisor.containment.cgroups import UNIFIED, inherit_cpuset

SHELL = "/bin/bash"
CONTROLLERS = ("memory", "cpuacct", "freezer", "cpuset", "pids", UNIFIED)


def as_ordinary_user(work, *arguments):
    if os.geteuid() != 0:
        return work(*arguments)
    compileall.compile_dir(torsion.__path__[0], quiet=1)  # as an installation has it
    with (
        _new_account() as account,
        _delegated(account) as cgroups,
        ProcessPoolExecutor(1, get_context("fork"), _become, (account, cgroups)) as process,
    ):
        return process.submit(work, *arguments).result()


@contextmanager
def _new_account():
    """It has the system's usual profile, and exists until the benchmark ends."""
    name, readable = (
        f"bench{os.getpid()}",
        ["test", "-r", torsion.__file__, "-a", "-x", sys.executable],
    )
    with open_folder() as homes:
        options = ["--create-home", "--base-dir", homes, "--shell", SHELL]
        subprocess.run(["useradd", *options, name], check=True)
        try:
            account = pwd.getpwnam(name)
            identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            if subprocess.run(readable, **identity).returncode:
                sys.exit(
                    f"{name} cannot read {torsion.__path__[0]}; use `scripts/openly make bench`"
                )
            yield account
        finally:
            subprocess.run(["userdel", "--force", name], check=True)


@contextmanager
def _delegated(account):
    """Beneath the present cgroups, so that their limits hold."""
    parents = {name: folder for name, folder in own_cgroups().items() if name in CONTROLLERS}
    made = []
    try:
        for controller, parent in parents.items():
            folder = f"{parent}/torsion-bench-{os.getpid()}"
            with suppress(OSError):  # the report says what the node could use
                os.mkdir(folder)
                made.append(folder)
                if controller == "cpuset":
                    inherit_cpuset(folder)
                for name in (".", "cgroup.procs", "cgroup.subtree_control", "tasks"):
                    with suppress(FileNotFoundError):
                        os.chown(f"{folder}/{name}", account.pw_uid, account.pw_gid)
        yield made
    finally:
        for folder in made:
            until(lambda folder=folder: _removed(folder))


def _removed(folder):
    for inner, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):  # its last process is still ending
            os.rmdir(inner)
    return not os.path.exists(folder)


def _become(account, cgroups):
    for folder in cgroups:
        with open(f"{folder}/cgroup.procs", "w") as members:
            members.write("0")
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    os.environ.clear()
    os.environ.update(
        HOME=account.pw_dir,
        USER=account.pw_name,
        LOGNAME=account.pw_name,
        SHELL=SHELL,
        PATH=f"/usr/local/bin:{os.defpath}",
    )
