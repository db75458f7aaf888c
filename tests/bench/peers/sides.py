"""What is compared: each side gives the command lines with which its users would do the work."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.cluster import open_folder, running_cluster
from tests.support.web import Web
from torsion.admin.server_queries import all_nodes
from torsion.client import NewJob, NewTask, Sweep
from torsion.commands.framework.session import Session
from torsion.model.job.spec import JobSpec
from torsion.protocol.client.replies import Submitted
from torsion.protocol.client.requests import Submit

SLOTS = 16
_SENDERS = 20
PYTHON = [sys.executable, "-IS", "-c"]


def sbatch_arguments(script, held, members):
    options = ["--hold"] * held + [f"--array=1-{members}"] * bool(members)
    return ["--output=/dev/null", *options, script]


class Side:
    def __init__(self, work, env):
        self.work, self.env = work, env

    def run(self, argv, **options):
        options = {"stdout": subprocess.PIPE, "text": True, "check": True, **options}
        return subprocess.run(argv, env=self.env, cwd=self.work, **options).stdout


class Torsion(Side):
    name = "torsion"

    def __init__(self, cluster):
        super().__init__(cluster.work, cluster.env)
        self.cluster = cluster

    def submit(self, script, held=False, members=0):
        if members:
            return [self.cluster.dir / "bin/sbatch", *sbatch_arguments(script, held, members)]
        quiet = ["-o", "/dev/null", "-e", "/dev/null", "-d", self.work]
        return [self.cluster.dir / "bin/qsub", *quiet, *["-h"] * held, script]

    def status(self, job=None):
        return [self.cluster.dir / "bin/qstat", *[str(job)] * bool(job)]

    def fill(self, script, count):
        held = Submit(JobSpec(name=script.name), script=script.read_bytes(), hold=True)

        def send(_):
            with Session(self.env["TORSION_SOCKET"]) as session:
                for _ in range(count // _SENDERS):
                    session.ask(held, Submitted)

        with ThreadPoolExecutor(_SENDERS) as senders:
            list(senders.map(send, range(_SENDERS)))

    def is_idle(self):
        return not self.run([self.cluster.dir / "bin/qselect", "-s", "QRE"])

    def client(self):
        client = Web(self.cluster).client
        client.me()  # a local cluster's web daemon loads its libraries for the first visitor
        return client

    def sweep(self, command, count):
        task = NewTask(command, sweep=Sweep(1, count))
        return NewJob(tasks=[task], workdir=str(self.work), submit=True)

    def containment(self):
        with Session(self.env["TORSION_SOCKET"]) as session:
            (row,) = all_nodes(session).values()
        return row.status["containment"]


class Floor(Side):
    """No scheduler: a command is a bare Python, and an array is xargs."""

    name = "floor"

    def submit(self, script, held=False, members=0):
        if members:
            return ["sh", "-c", f'seq {members} | xargs --max-procs={SLOTS} -n 1 "$0"', script]
        spawn = f"import posix; posix.posix_spawn({str(script)!r}, ['job'], posix.environ)"
        return [*PYTHON, "pass" if held else spawn]

    def bash_lines(self, line, count):
        return ["sh", "-c", f'seq {count} | xargs --max-procs={SLOTS} -n 1 bash -c "$0"', line]

    def status(self, job=None):
        return [*PYTHON, "pass"]

    def is_idle(self):
        return True


@contextmanager
def running_torsion():
    with running_cluster(nodes=1, np=SLOTS) as cluster:
        yield Torsion(cluster)


@contextmanager
def running_floor():
    with open_folder() as folder:
        yield Floor(folder, os.environ)
