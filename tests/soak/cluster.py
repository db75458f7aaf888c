"""The cluster under test: its install, commands on its hosts, and whether a host is well."""

import base64
import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ruamel.yaml import YAML

from testhosts import cgroups, lab, power, volume
from testhosts.host import DEFAULT_SUITE, Host
from testhosts.machine import STATE, LabError
from tests.soak.evidence import GRACE_SECONDS
from tests.support import false_clock
from tests.support.lab import CONNECTION, playbook
from tests.support.paths import CHECKOUT

USERS = {"soak1": 2101, "soak2": 2102, "soak3": 2103}
SLOTS = 12
SPOOL = "/var/spool/torque"
STORE = "/var/lib/torsion-redis"
CLOCK = "/etc/clock-offset"
REDIS, SENTINEL, WEB = "torsion-redis", "torsion-sentinel", "torsion_web"
_PATH = "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin"
_CHECKS_OF_HEADS = ("trqauthd", "redis", "failover", "server", "scheduler", "disk")
_REAL_WAITS = "/usr/lib/real_waits.so"
_NAMESPACES = ("--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup")
_FALSE_CLOCK = "[Service]\n" + "".join(
    f"Environment={name}={value}\n"
    for name, value in false_clock.variables(_REAL_WAITS, CLOCK).items()
)


class Cluster:
    def __init__(self, heads, nodes):
        self.heads, self.nodes, self.hosts = heads, nodes, heads + nodes
        self._inits = {}

    def boot(self, owner):
        lab.up(dict.fromkeys(map(Host, self.hosts), DEFAULT_SUITE), owner, own_volumes=True)
        for host in self.hosts:
            if not volume.exists(Host(host)):  # filling its disk would fill this machine's
                raise LabError(f"{host} has no volume of its own: destroy the hosts first")
        self.revive(self.hosts)

    def revive(self, hosts):
        """Lifts whatever fault is left."""
        for host in hosts:
            power.switch_on(Host(host))
            lab.heal(Host(host))
            lab.thaw(Host(host))
        for host in hosts:
            if host not in self._inits:
                power.wait_until_ready(Host(host))
                self.note_boot(host)

    def path(self, host, path):
        """Where this machine sees a file of the host's. Reading it there starts no process."""
        if not (init := self._inits.get(host)):
            raise LabError(f"{host} is off")
        return Path(f"/proc/{init}/root{path}")

    def note_boot(self, host):
        self._inits[host] = cgroups.init_of(Host(host))

    def note_power_cut(self, host):
        del self._inits[host]

    def install(self):
        path = STATE / "soak" / "hosts.yml"
        path.parent.mkdir(exist_ok=True)
        library = path.with_name("real_waits.so")
        false_clock.build_library(library)
        self.everywhere(lambda host: self._falsify_clock(host, library))
        YAML().dump(self._inventory(), path)
        options = (f"--inventory={path}", f"--extra-vars={json.dumps(CONNECTION)}")
        playbook("torsion.cluster.site", *options, cwd=CHECKOUT)
        self.everywhere(lambda host: self.shell(host, "sync --file-system /"))

    def _inventory(self):
        def group(hosts):
            return {"hosts": {host: {"ansible_host": Host(host).address} for host in hosts}}

        settings = {
            "pbs_np": SLOTS,
            "pbs_web": True,
            "pbs_packages": ["libfaketime", "strace"],
            "pbs_shared_dirs": ["/home"],
            "pbs_users": {user: {"uid": uid} for user, uid in USERS.items()},
            "pbs_mom_config": {"source_login_batch": False},
            "pbs_server_attributes": {
                "node_grace_period": GRACE_SECONDS,
                "keep_completed": 20,
                "history_megabytes": 2048,  # The judge asks for every job at the end.
                "mail_domain": "never",
            },
        }
        return {
            "pbs_servers": group(self.heads),
            "pbs_nodes": group(self.nodes),
            "all": {"vars": settings},
        }

    def forget_logs(self):
        """Those of an earlier campaign on the same hosts."""
        script = f"rm -f {SPOOL}/*_logs/*; journalctl --rotate --vacuum-time=1s"
        self.everywhere(lambda host: self.shell(host, script))

    def _falsify_clock(self, host, library):
        encoded = base64.b64encode(library.read_bytes()).decode()
        self.shell(host, f"rm -f {_REAL_WAITS}; base64 -d > {_REAL_WAITS}", text=encoded)
        self.shell(host, f"echo +0 > {CLOCK}")
        for unit in self.units(host):
            folder = f"/etc/systemd/system/{unit}.service.d"
            self.shell(host, f"mkdir -p {folder}; cat > {folder}/clock.conf", text=_FALSE_CLOCK)

    def units(self, host):
        if host in self.nodes:
            return ["pbs_mom", "trqauthd"]
        sentinel = [SENTINEL] if len(self.heads) > 1 else []
        return [REDIS, *sentinel, "pbs_server", "pbs_sched", "trqauthd", WEB]

    def everywhere(self, work):
        with ThreadPoolExecutor(len(self.hosts)) as pool:
            return dict(zip(self.hosts, pool.map(work, self.hosts), strict=True))

    def command(self, host, *argv, user=None):
        """Enters the host directly, since ssh would cost more than the commands that it ran."""
        if not (init := self._inits.get(host)):
            raise LabError(f"{host} is off")
        identity = [f"--setuid={USERS[user]}", f"--setgid={USERS[user]}"] if user else []
        where = f"--wdns=/home/{user}" if user else "--wdns=/"
        return ["nsenter", f"--target={init}", *_NAMESPACES, where, *identity, *argv]

    def run(self, host, *argv, user=None, text="", patience=30):
        variables = {"PATH": _PATH, "PBS_CLIENTRETRY": str(patience)}
        return subprocess.run(
            self.command(host, *argv, user=user),
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            process_group=0,  # Ctrl-C is for the campaign, which then lifts its faults.
            env=variables | ({"HOME": f"/home/{user}"} if user else {}),
        )

    def shell(self, host, script, text=""):
        done = self.run(host, "sh", "-ec", script, text=text)
        if done.returncode:
            raise LabError(f"{host}: `{script}` exited with {done.returncode}: {done.stderr}")
        return done.stdout

    def daemons(self, host):
        """The process of each unit that is up, by the id that it has on its host."""
        units = self.units(host)
        shown = self.run(host, "systemctl", "show", "--property=MainPID,ActiveState", *units).stdout
        facts = [dict(line.split("=") for line in each.split()) for each in shown.split("\n\n")]
        return {
            unit: int(each["MainPID"])
            for unit, each in zip(units, facts, strict=False)
            if each.get("ActiveState") == "active"
        }

    def redis(self, head, *command):
        login = f"--user admin --tls --cacert /etc/torsion/ca.crt -h {Host(head).address} -p 15001"
        script = "set -a; . /etc/torsion/secrets/redis-admin; "
        script += f"exec timeout 5 redis-cli {login} {shlex.join(command)}"
        return self.run(head, "sh", "-c", script).stdout

    def redis_facts(self, head):
        lines = self.redis(head, "INFO").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def leader(self):
        """The head whose pbs_server holds the lease."""
        holder = self.redis(self.heads[0], "GET", "lease").partition(" ")[0]
        return holder if holder in self.heads else self.heads[0]

    def primary(self):
        return self.redis_facts(self.heads[0]).get("master_host") or Host(self.heads[0]).address

    def ailment(self, hosts):
        """What keeps a node, or some heads, from being as they were installed, if anything does."""
        for host in hosts:
            if missing := set(self.units(host)) - set(self.daemons(host)):
                return f"not running on {host}: {', '.join(sorted(missing))}"
        if (host := hosts[0]) in self.nodes:
            listing = self.run(host, "pbsnodes", "-ln", patience=5)
            out = [line for line in listing.stdout.splitlines() if line.split()[0] == host]
            return listing.stderr.strip() or "".join(out)
        # The doctor has the last word, as for an operator, but costs too much to be polled.
        return (
            (self._replication_trouble() if len(self.heads) > 1 else "")
            or self.run(host, "qstat", "-B", patience=5).stderr.strip()
            or next(filter(None, map(self._doctors_faults, hosts)), "")
        )

    def _doctors_faults(self, head):
        checks = json.loads(self.run(head, "torsion", "doctor", "--json").stdout)["checks"]
        of_heads = [each for each in checks if each["check"] in _CHECKS_OF_HEADS]
        return "; ".join(each["text"] for each in of_heads if each["status"] == "fault")

    def _replication_trouble(self):
        facts = [self.redis_facts(head) for head in self.heads]
        primaries = [each for each in facts if each.get("role") == "master"]
        following = sum(each.get("master_link_status") == "up" for each in facts)
        if len(primaries) != 1 or following != len(self.heads) - 1:
            return f"Redis has {len(primaries)} primaries and {following} replicas that follow"
        good = int(primaries[0]["min_slaves_good_slaves"])
        return "" if good == following else f"only {good} replicas keep up"
