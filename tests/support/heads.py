"""Three heads and a node on loopback addresses, from the templates that the roles use."""

import os
import pwd
import random
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from tests.support.cluster import TORSION, LocalCluster, open_folder, until
from torsion.admin.controller.site.description import JOB_ENVIRONMENT, Host, Site
from torsion.admin.controller.site.keys import Keys
from torsion.admin.controller.site.templates import Templates
from torsion.admin.layout import Layout
from torsion.mom.supervisor_client import evict

HEADS = ("head1", "head2", "head3")
ON_A_HEAD = ("redis", "sentinel", "server", "sched")
NODE = "node1"
REDIS_SERVER = os.environ.get("TORSION_TEST_REDIS", "redis-server")  # to try another, or Valkey


@contextmanager
def three_heads(heads=HEADS, program=REDIS_SERVER):
    with open_folder() as root:
        cluster = Heads(root, program)
        try:
            cluster.found(heads)
            yield cluster
        finally:
            cluster.stop_all()


class Heads(LocalCluster):
    """Commands run on the node, which is a host of the managers."""

    def __init__(self, root, program):
        super().__init__(root)
        self._program = program
        self.earlier_release = None  # a checkout whose daemons and Redis settings are to be used
        self.processes = {}
        self.variables = {}  # by host, for its daemons
        self._keys = Keys(secrets.token_hex(32))
        self._subnet = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
        self.addresses = {name: f"{self._subnet}.{n}" for n, name in enumerate(HEADS, 1)}
        self.env["TORSION_SOCKET"] = str(self.dir / NODE / "socket")

    def found(self, heads):
        self.render(heads)
        if self.earlier_release:
            (self.data(heads[0]) / "founder").touch()
        for head in heads:
            self.start(head, *(part for part in ON_A_HEAD if len(heads) > 1 or part != "sentinel"))
        self.start(NODE, "authd", "mom")
        self.start(heads[0], "authd")
        settings = self.dir / heads[0]
        self.run(
            *("qmgr", "--apply", settings / "server.qmgr", "--nodes", settings / "nodes"),
            env={"TORSION_SOCKET": str(settings / "socket"), "PBS_CLIENTRETRY": "120"},
        )
        self.stop(heads[0], "authd")
        if len(heads) > 1:
            self.await_health()

    def render(self, heads):
        user = pwd.getpwuid(os.geteuid()).pw_name
        options = (("usecp", "*:/ /"),)
        node = Host(NODE, "127.0.0.1", computes=True, np=4, mom_options=options)
        self.site = site = Site(
            server_name="cluster",
            hosts=(
                *(Host(name, self.addresses[name], serves=True) for name in heads),
                replace(node, job_environment=JOB_ENVIRONMENT),
            ),
            settings={
                "scheduling": "True",
                "default_queue": "batch",
                "acl_roots": user,
                "admin_hosts": NODE,
                "managers": f"{user}@{NODE}",
                "keep_completed": "3600",
            },
            queues={"batch": {"queue_type": "Execution", "enabled": "True", "started": "True"}},
            superusers=(user,),
        )
        for host in site.hosts:
            self._render_host(host)

    def _render_host(self, host):
        home, site = self.dir / host.name, self.site
        layout = Layout(
            *(str(home),) * 3,
            socket=str(home / "socket"),
            redis_settings=str(home),
            redis_data=str(self.data(host.name)),
        )
        files = {name: name for name in ("torsion.toml", "ca.crt", "server_name")}
        users = {"host": f"host:{host.name}"}
        if host.serves:
            files |= {
                "server.crt": "redis.crt",
                "server.key": "redis.key",
                "users.acl": "redis.acl",
            }
            same = ("redis.conf", "sentinel.conf", "sentinel.acl", "nodes", "server.qmgr")
            files |= {name: name for name in same}
            users |= {role: role for role in ("server", "scheduler", "peer")}
        else:
            files |= {"pbs_environment": "pbs_environment", "mom_priv/config": "mom_config"}
        self.data(host.name).mkdir(parents=True, exist_ok=True)
        variables = {"site": site, "host": host, "layout": layout, "keys": self._keys}
        for name, template in files.items():
            (home / name).parent.mkdir(exist_ok=True)
            earlier = self.earlier_release and template.endswith((".conf", ".acl"))
            templates = Templates(
                "For a test.", [self.earlier_release / "templates"] if earlier else ()
            )
            (home / name).write_text(templates.render(f"{template}.j2", **variables))
        for role, user in users.items():
            (home / role).write_text(self._keys.password(user))

    def data(self, host):
        return self.dir / host / "data"

    def start(self, host, *parts, modules=None):
        env = {"PYTHONPATH": str(self.earlier_release / "daemons")} if self.earlier_release else {}
        home = self.dir / host
        config = ("--config", home / "torsion.toml")
        for part in parts or ON_A_HEAD:
            argv = [sys.executable, "-m", (modules or {}).get(part, f"torsion.{part}"), *config]
            if part in ("redis", "sentinel"):
                launch = [sys.executable, "-m", "torsion.bus.launch", *config, part]
                argv = [*launch, home / f"{part}.conf", self.data(host), self._program]
                argv += ["--sentinel"] * (part == "sentinel")
                argv = argv if self.site.replicated else [self._program, home / "redis.conf"]
            with (home / f"{part}.out").open("ab") as log:
                self.processes[host, part] = subprocess.Popen(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    env=self.env | env | self.variables.get(host, {}),
                )

    def send(self, host, number, *parts):
        for part in parts or ON_A_HEAD:
            os.killpg(self.processes[host, part].pid, number)  # with Sentinel and Redis's forks

    def stop(self, host, *parts, number=signal.SIGKILL):
        self.send(host, number, *parts)
        for part in parts or ON_A_HEAD:
            self.processes.pop((host, part)).wait()

    def stop_all(self):
        for host, part in list(self.processes):
            with suppress(ProcessLookupError):  # with the children that a Redis forks
                os.killpg(self.processes[host, part].pid, signal.SIGKILL)
            self.processes.pop((host, part)).wait()
        evict(self.dir / NODE)

    def redis(self, host, *command, sentinel=False):
        """Returns redis-cli's output, which is empty if Redis does not answer."""
        port = self.site.sentinel_port if sentinel else self.site.redis_port
        argv = ["timeout", "3", "redis-cli", "--tls", "--cacert", self.dir / host / "ca.crt"]
        argv += ["-h", self.addresses[host], "-p", port, "--user", "admin", *command]
        password = {"REDISCLI_AUTH": self._keys.password("admin")}
        return self.run(*argv, env=password, check=False).stdout

    def torsion(self, head, *words, **options):
        config = {"TORSION_CONFIG": str(self.dir / head / "torsion.toml")}
        return self.run(*TORSION, *words, env=config, **options)

    def wipe(self, head):
        """Gives a head that is down a new disk."""
        shutil.rmtree(self.data(head))
        self.data(head).mkdir()
        (self.dir / head / "server_priv/last_commit").unlink(missing_ok=True)

    def primary(self):
        """Returns the head whose Redis both others follow, if there is one."""
        for head in HEADS:
            if self.redis(head, "INFO", "replication").count("state=online") == 2:
                return head
        return None

    def leader(self):
        return until(lambda: self.redis(until(self.primary), "GET", "lease").split())[0]

    def await_health(self):
        """Waits until the cluster could survive the failure of any one head."""

        def watchful(head):
            words = self.redis(head, "SENTINEL", "MASTER", "torsion", sentinel=True).split("\n")
            facts = dict(zip(words[::2], words[1::2], strict=False))
            replicas = self.redis(head, "SENTINEL", "REPLICAS", "torsion", sentinel=True)
            return (
                (facts.get("flags"), facts.get("num-other-sentinels")) == ("master", "2")
                and facts["ip"] == self.addresses.get(self.primary())
                and replicas.count("master-link-status\nok") == 2
            )

        until(lambda: all(map(watchful, HEADS)), 120)

    def lead_from(self, head):
        """Stops the other servers until this head's has the lease."""
        others = [each for each in HEADS if each != head]
        if self.leader() != head:
            for other in others:
                self.stop(other, "server", number=signal.SIGTERM)
            until(lambda: self.leader() == head)
            for other in others:
                self.start(other, "server")

    def accounting(self, head):
        files = sorted((self.dir / head).glob("server_priv/accounting/*"))
        return [line for path in files for line in path.read_text().splitlines()]
