"""The site folder of the scenarios on a live cluster, and what their stories ask of the hosts."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from ruamel.yaml import YAML

import torsion
from testhosts import lab
from testhosts.host import Host
from testhosts.machine import STATE
from tests.support.cluster import until
from tests.support.lab import changed_hosts, on, playbook, wait_for

NODE3 = {"ansible_host": Host("node3").address}
NEXT = "99.0"
SSH = "ssh -o BatchMode=yes"
UNITS = "torsion-redis pbs_server pbs_sched trqauthd pbs_mom torsion_web"
# All that a playbook may change on a host, but for the logs and the jobs.
_WATCHED = "/etc /usr/local /opt /var/lib/torsion /var/spool/torque/server_priv/nodes"


class Site:
    folder = STATE / "site"
    inventory = folder / "inventory/hosts.yml"
    secret = folder / "inventory/.secrets/head"

    def play(self, verb, *arguments, check=True, env=None, **variables):
        """Each keyword is a variable, without its prefix torsion_."""
        extra = [f"--extra-vars=torsion_{name}='{value}'" for name, value in variables.items()]
        name, env = f"torsion.cluster.{verb}", plain_environment() | (env or {})
        began = time.monotonic()
        result = playbook(name, *arguments, *extra, cwd=self.folder, env=env, check=False)
        took = f"{time.monotonic() - began:.0f} s"
        print("$", name, *arguments, *extra, f"# status {result.returncode}, {took}")
        print(result.stdout)  # for the report of a failure
        assert not (check and result.returncode), result.stdout[-4000:]
        result.words = " ".join(result.stdout.split())
        return result

    def torsion(self, *arguments, status=0):
        argv = [Path(sys.executable).with_name("torsion"), *arguments]
        result = subprocess.run(
            argv, cwd=self.folder, env=plain_environment(), capture_output=True, text=True
        )
        print("$ torsion", *arguments, f"\n{result.stdout}{result.stderr}")
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def foretell(self, verb, *arguments, hosts=("head", "node1"), **options):
        """A dry run, which must say that something would change, and change nothing."""
        before = [files_on(host) for host in hosts], settings(), self._own_files()
        result = self.play(verb, "--check", "--diff", *arguments, **options)
        assert ([files_on(host) for host in hosts], settings(), self._own_files()) == before
        assert changed_hosts(result)
        return result

    def refused(self, verb, *arguments, **variables):
        result = self.play(verb, *arguments, check=False, **variables)
        assert result.returncode != 0
        assert not changed_hosts(result)
        return result.words

    @contextmanager
    def editing(self):
        yaml = YAML()
        yaml.preserve_quotes = True
        inventory = yaml.load(self.inventory)
        yield inventory
        yaml.dump(inventory, self.inventory)

    def list_node3(self, listed=True):
        with self.editing() as inventory:
            inventory["pbs_nodes"]["hosts"].pop("node3", None)
            inventory["pbs_nodes"]["hosts"].update({"node3": NODE3} if listed else {})

    def _own_files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


def plain_environment():
    """Without Molecule's settings, which would override the folder's."""
    return {name: value for name, value in os.environ.items() if "ANSIBLE_" not in name}


def next_version_in(folder):
    """A copy of this checkout, with a setting that this version does not know."""
    source = Path(torsion.__file__).parents[1]
    shutil.copytree(source, folder / "next", ignore=shutil.ignore_patterns("__pycache__"))
    edit(folder / "next/torsion/__init__.py", torsion.__version__, NEXT)
    edit(
        folder / "next/torsion/runtime/settings.py",
        "    sendmail:",
        "    new: int = 0\n    sendmail:",
    )
    template = folder / "next/ansible_collections/torsion/cluster/templates/torsion.toml.j2"
    edit(template, "\nsendmail =", "\nnew = 1\nsendmail =")
    return folder / "next"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


class Gated:
    """A job that runs until it is let go."""

    def __init__(self, options="", user="alice", then="true"):
        self._user, self._name = user, f"job-{secrets.token_hex(4)}"
        script = shlex.quote(f"until [ -e {self._name}.go ]; do sleep 0.5; done; {then}")
        submit = f"echo {script} | qsub -j oe -o {self._name}.out {options}"
        self.id = on("head", submit, user).stdout.strip()

    def let_go(self):
        on("head", f"touch {self._name}.go", self._user)

    def output(self):
        return on("head", f"cat {self._name}.out", self._user).stdout

    def finish(self):
        """Its output, once it has ended well, having started once."""
        self.let_go()
        ended = wait_for(self.id)
        assert (ended["exit_status"], ended["start_count"]) == ("0", "1"), self.output()
        return self.output()


def spanning(*nodes):
    """The hosts on which a job finds itself when it goes from each of these nodes to each."""
    hops = "; ".join(f"{SSH} {here} {SSH} {there} hostname" for here in nodes for there in nodes)
    return set(Gated(f"-l nodes={'+'.join(nodes)}", then=f"set -e; {hops}").finish().split())


def files_on(host, paths=_WATCHED):
    """A line for each, with its mode, its owner and what it holds or leads to."""
    find = f"find {paths} -name __pycache__ -prune -o"
    described = f"{find} -printf '%p %M %u:%g %l\\n'; {find} -type f -exec md5sum {{}} +"
    return set(on(host, described, check=False).stdout.splitlines())


def settings():
    said = on("head", "qmgr -c 'p s'; pbsnodes -ln", check=False).stdout
    return [line for line in said.splitlines() if "next_job_number" not in line]


def daemons(*hosts):
    """The process of each unit on each host."""
    show = f"systemctl show --property=MainPID --value {UNITS}"
    return {
        (host, unit): pid
        for host in hosts
        for unit, pid in zip(UNITS.split(), on(host, show).stdout.split(), strict=True)
        if pid != "0"
    }


def remains_on(host):
    """The processes and folders of an install."""
    # Apart, or pgrep would find the folder's name in its own shell's arguments.
    commands = "pgrep -af '/opt/torsio[n]|redi[s]-'", "ls -d /opt/torsion /etc/torsion"
    return "".join(on(host, command, check=False).stdout for command in commands)


def out_of_service():
    lines = on("head", "pbsnodes -ln").stdout.splitlines()
    return {line.split()[0]: line for line in lines}


def redis_admits(host, password):
    login = f"--user host:{host} --tls --cacert /etc/torsion/ca.crt -h {Host('head').address}"
    said = on("head", f"REDISCLI_AUTH={password} redis-cli {login} -p 15001 PING", check=False)
    return said.stdout.strip() == "PONG"


def password_of(host):
    return on(host, "cat /etc/torsion/secrets/host").stdout.strip()


@contextmanager
def switched_off(host):
    """From when the server has noticed."""
    lab.power_cut(Host(host))
    try:
        until(lambda: "down" in out_of_service().get(host, ""), 120)
        yield
    finally:
        lab.power_on(Host(host))
