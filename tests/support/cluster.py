"""A live local cluster, driven through its commands as a user would."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.full_listing import attributes_in

TORSION = [sys.executable, "-m", "torsion.admin.cli"]


def until(condition, timeout=60):
    """The first true value of `condition()`."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def has_ended(pid):
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True


@contextmanager
def open_folder():
    """A scratch folder that every user can enter, which pytest's own are not."""
    path = Path(tempfile.mkdtemp(prefix="torsion-")).resolve()
    path.chmod(0o755)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def running_cluster(nodes=2, np=4):
    with open_folder() as root:
        cluster = LocalCluster(root)
        try:
            cluster.up("--nodes", nodes, "--np", np)
            yield cluster
        finally:
            cluster.down()


class LocalCluster:
    def __init__(self, root, name="cluster", owner=None):
        self.dir = root / name
        self.work = root / "work"
        self.work.mkdir(exist_ok=True)
        self.work.chmod(0o1777)
        self.owner = owner
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PBS_", "TORSION_"))}
        self.env = inherited | {
            "TORSION_SOCKET": str(self.dir / "run/trqauthd.sock"),
            "TORSION_CONFIG": str(self.dir / "server/torsion.toml"),
            "PATH": f"{self.dir / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        }

    def run(self, *argv, input=None, check=True, env=None, cwd=None, user=None):  # noqa: A002
        """`env` adds to the cluster's environment, and `user` is an account's name."""
        cwd, identity, variables = cwd or self.work, {}, {}
        if user := user or self.owner:
            account = pwd.getpwnam(user)
            groups = os.getgrouplist(user, account.pw_gid)
            identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
            variables = {"HOME": account.pw_dir, "USER": user, "LOGNAME": user}
        result = subprocess.run(
            [str(word) for word in argv],
            input=input or "",
            capture_output=True,
            text=True,
            errors="surrogateescape",
            cwd=cwd,
            env=self.env | {"PWD": str(cwd)} | variables | (env or {}),
            **identity,
        )
        if check:
            said = result.stdout + result.stderr
            assert result.returncode == 0, f"{argv} exited {result.returncode}:\n{said}"
        return result

    def submit(self, script, *args, **options):
        return self.run("qsub", *args, input=script, **options).stdout.strip()

    def job(self, job_id):
        listing = self.run("qstat", "-f", "-1", job_id).stdout
        return attributes_in(listing)

    def wait(self, job_id, state="C", timeout=60):
        job = {}

        def reached():
            nonlocal job
            job = self.job(job_id)
            return job["job_state"] == state

        try:
            until(reached, timeout)
        except AssertionError as error:
            raise AssertionError(f"{job_id} did not reach state {state}: {job}") from error
        return job

    def qmgr(self, text):
        return self.run("qmgr", input=text + "\n").stdout

    def local(self, action, *args, **options):
        return self.run(*TORSION, "local", action, "--dir", self.dir, *args, **options)

    def up(self, *args):
        self.local("up", *args)

    def down(self):
        self.local("down")

    def pids(self):
        lines = self.local("status").stdout.splitlines()
        return {name: int(pid) for name, pid in map(str.split, lines)}

    def kill(self, name, sig=signal.SIGKILL):
        """After SIGKILL or SIGTERM, returns once the process has ended."""
        pid = self.pids()[name]
        os.kill(pid, sig)
        if sig in (signal.SIGKILL, signal.SIGTERM):
            until(lambda: has_ended(pid))
