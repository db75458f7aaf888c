"""Reaching into the nodes of a local cluster."""

import os
import select
import subprocess
import termios
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.cluster import running_cluster, until


def home(cluster, node="node1"):
    return cluster.dir / "nodes" / node


def output(cluster, job_id, stream="o", name="STDIN"):
    path = cluster.work / f"{name}.{stream}{job_id.partition('.')[0]}"
    return path.read_text() if path.exists() else ""


def run_job(cluster, script, *args, **options):
    """The finished job, with its output under "out" and "err"."""
    job_id = cluster.submit(script, *args, **options)
    job = cluster.wait(job_id)
    return job | {"id": job_id, "out": output(cluster, job_id), "err": output(cluster, job_id, "e")}


def start_job(cluster, script, *args, **options):
    """Returns its id once it has printed a line."""
    job_id = cluster.submit(script, *args, **options)
    until(lambda: "\n" in output(cluster, job_id))
    return job_id


def wait_for(path):
    """Shell text that waits until the test creates `path`."""
    return f"while [ ! -e {path} ]; do sleep 0.05; done"


def supervisor_of(cluster, job_id):
    leader = psutil.Process(int(until(lambda: cluster.job(job_id).get("session_id"))))
    return next(each for each in leader.parents() if each.name() == "pbs_supervisor")


def fork_server_of(cluster, node="node1"):
    (fork_server,) = psutil.Process(cluster.pids()[f"pbs_mom@{node}"]).children()
    return fork_server


def is_out(cluster, node):
    """The node's line in `pbsnodes -ln`, if it has one."""
    lines = cluster.run("pbsnodes", "-ln").stdout.splitlines()
    return next((line for line in lines if line.split()[0] == node), "")


def recheck(cluster, node):
    cluster.run("momctl", "-C", "-h", node)


def containment(cluster):
    lines = cluster.run("momctl", "-d", "0", "-h", "node1").stdout.splitlines()
    return next(line for line in lines if line.startswith("Containment:")).split(None, 1)[1]


def configure(cluster, node, *lines, without=()):
    """Changes the node's configuration, and returns once pbs_mom has read it."""
    path, mark = home(cluster, node) / "mom_priv/config", f"$mark{os.urandom(4).hex()}"
    dropped = (*without, "$mark")
    kept = [line for line in path.read_text().splitlines() if not line.startswith(dropped)]
    path.with_name("draft").write_text("\n".join([*kept, *lines, mark, ""]))
    path.with_name("draft").replace(path)
    until(lambda: mark in cluster.run("momctl", "-C", "-d", "-h", node).stdout)


def write_script(path, body):
    Path(path).write_text(f"#!/bin/sh\n{body}\n")
    Path(path).chmod(0o755)
    return path


class Keyboard:
    """The user's side of a terminal."""

    def __init__(self, descriptor, process):
        self.descriptor = descriptor
        self.process = process
        self.screen = ""

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def expect(self, text):
        """Returns what came before `text`, and forgets both."""

        def shown():
            while select.select([self.descriptor], [], [], 0)[0]:
                self.screen += os.read(self.descriptor, 65536).decode(errors="replace")
            return text in self.screen

        try:
            until(shown)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {self.screen!r}") from None
        before, _, self.screen = self.screen.partition(text)
        return before


@contextmanager
def on_a_terminal(cluster, *argv, env=None):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (24, 80))
    process = subprocess.Popen(
        ["setsid", "--ctty", *map(str, argv)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=cluster.work,
        env=cluster.env | {"TERM": "vt100"} | (env or {}),
    )
    try:
        with open(ours, "rb", buffering=0) as file:
            keyboard = Keyboard(ours, process)
            keyboard.hang_up = file.close
            yield keyboard
    finally:
        os.close(theirs)
        process.kill()
        process.wait()


@contextmanager
def cluster_without_profiles(nodes=2, np=4):
    """The tester's own profile may print, be slow, or leave a lock behind when a job is killed."""
    with running_cluster(nodes, np) as cluster:
        for number in range(1, nodes + 1):
            off = "$source_login_batch false", "$source_login_interactive false"
            configure(cluster, f"node{number}", *off)
        yield cluster
