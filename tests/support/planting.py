"""What another user may put where a job is about to write."""

import os
import pwd
import subprocess

PLANTS = {
    "file": "touch out; chmod 666 out",
    "closed file": "touch out; chmod 600 out",
    "link": "ln -s own/out out",
    "fifo": "mkfifo -m 666 out",
    "hard link": "",
    "linked directory": "ln -s own logs",
}


def run_as(user, script):
    account = pwd.getpwnam(user)
    identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    subprocess.run(["sh", "-ec", script], check=True, cwd="/", **identity)


def plant(kind, directory, owner, other):
    """The path for the job to write to, and a file of its owner's that must stay as it is."""
    thesis = directory / "own/out"
    run_as(owner, f"mkdir {thesis.parent}; echo thesis >{thesis}")
    run_as(other, f"cd {directory}; {PLANTS[kind]}")
    if kind == "hard link":  # as root, since fs.protected_hardlinks may be on
        os.link(thesis, directory / "out")
    return directory / ("logs/out" if kind == "linked directory" else "out"), thesis
