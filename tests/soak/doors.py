"""The three ways in which a user submits. Each returns the job's id, or else why there is none."""

import ctypes
import json
import os
import tomllib
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import msgspec

from testhosts.host import Host
from testhosts.machine import LabError
from testhosts.network import SWITCH
from torsion.client import ApiError, Client, NewScript
from torsion.model.job.spec import JobSpec
from torsion.protocol.client.requests import Submit

_PROGRAM = Path(__file__).with_name("program.py").read_text()
_PYTHON = "/opt/torsion/current/venv/bin/python"
_CLONE_NEWNET = 0x40000000
_SCRIPT = """\
member=${PBS_ARRAYID:-0} nodes=
while read -r node; do nodes="$nodes $node"; first=${first:-$node}; done < "$PBS_NODEFILE"
read -r began _ < /proc/uptime
echo "start $KEY $member $PBS_JOBID $began$nodes" >> "$RUNS"
if [ "$PAUSE" != 0 ]; then
    setsid sleep 10000 &
    echo scratch > "$TMPDIR/scratch"
    sleep "$PAUSE"
fi
read -r ended _ < /proc/uptime
echo "end $KEY $member $PBS_JOBID $began $first $ended" >> "$RUNS"
exit $(( (KEY * 7 + member) % 100 ))
"""


class Doors:
    """For one user on one node, in one thread."""

    def __init__(self, cluster, user, node, runs, usable, dice):
        self.user, self.node = user, node
        self._cluster, self._runs = cluster, runs
        self._usable, self._dice = usable, dice
        self._program = None
        self._web = {}
        self.last_host = ""

    def sign_in(self, authority):
        head = self._cluster.heads[0]
        token = self._cluster.run(head, "torsion", "token", "create", user=self.user).stdout
        for each in self._cluster.heads:
            self._web[each] = Client(f"https://{Host(each).address}:8443", token, ca_file=authority)
        settings = tomllib.loads(self._cluster.shell(head, "cat /etc/torsion/torsion.toml"))
        self._server_name = settings["server_name"]

    def command(self, *argv, text=""):
        self.last_host = self.node
        try:
            done = self._cluster.run(self.node, *argv, user=self.user, text=text)
        except LabError:
            return "", "its host went off"
        failure = done.stderr.strip() or "its host went off"
        return done.stdout.strip(), failure if done.returncode else ""

    def qsub(self, job):
        return self.command("qsub", *self._options(job), text=_SCRIPT)

    def rest(self, job):
        self.last_host = self._dice.choice(self._usable(self._cluster.heads))
        client = self._web[self.last_host]
        try:
            accepted = client.submit_script(NewScript(_SCRIPT, options=self._options(job)))
        except ApiError as error:
            return "", f"REST: {error.error}"
        return f"{accepted.job_id}.{self._server_name}", ""

    def program(self, job):
        spec = JobSpec(
            name=f"soak{job.key}",
            resources={"nodes": str(job.nodes), "walltime": "00:10:00"},
            rerunnable=job.rerunnable,
            output_path="/dev/null",
            join="oe",
            shells=("/bin/sh",),
        )
        variables = {name.encode(): value.encode() for name, value in self._variables(job).items()}
        request = Submit(spec, _SCRIPT.encode(), variables, hold=job.held)
        with suppress(BrokenPipeError, LabError):
            program = self._running_program()
            program.stdin.write(msgspec.json.encode(request) + b"\n")
            program.stdin.flush()
            if answer := program.stdout.readline():
                return tuple(json.loads(answer))
        self.close()
        return "", "its host went off"

    def close(self):
        if self._program:
            self._program.communicate()
            self._program = None

    def _running_program(self):
        self.last_host = self.node
        if self._program and self._program.poll() is not None:
            self.close()
        if not self._program:
            argv = self._cluster.command(self.node, _PYTHON, "-I", "-c", _PROGRAM, user=self.user)
            self._program = Popen(argv, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, process_group=0)
        return self._program

    def _variables(self, job):
        return {"KEY": str(job.key), "PAUSE": str(job.seconds), "RUNS": self._runs}

    def _options(self, job):
        options = ["-S", "/bin/sh", "-j", "oe", "-o", "/dev/null", "-N", f"soak{job.key}"]
        options += ["-v", ",".join(map("=".join, self._variables(job).items()))]
        options += ["-r", "y" if job.rerunnable else "n", "-l", f"nodes={job.nodes},walltime=600"]
        options += ["-t", f"1-{job.members}"] if job.members else []
        return options + ["-h"] * job.held


def join_the_switch():
    """Lets the calling thread reach the hosts' network, and no other."""
    with SWITCH.open() as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
            raise LabError(f"cannot join {SWITCH}: {os.strerror(ctypes.get_errno())}")
