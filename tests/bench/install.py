"""How long the playbooks take on test hosts: the install, a new node, and a change of queues."""

import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ruamel.yaml import YAML

from testhosts import lab
from testhosts.host import DEFAULT_SUITE, Host
from tests.support.lab import CONNECTION, changed_hosts, on, playbook
from tests.support.paths import CHECKOUT

BUDGETS = {"on bare hosts": 240, "unchanged": 120}


def main(nodes=20):
    if os.geteuid() != 0:
        print("playbooks: skipped, since the test hosts need root")
        return
    with tempfile.TemporaryDirectory() as scratch:
        cluster = Cluster(scratch)
        try:
            cluster.grow_to(5)
            for name, budget in BUDGETS.items():
                report(f"site.yml, six hosts, {name}", budget, *cluster.play("site"))
            cluster.grow_to(nodes)
            cluster.play("add_node")
            cluster.grow_to(nodes + 1)
            report(f"add_node, to {nodes} nodes", 90, *cluster.play("add_node"))
            change_a_queue(cluster, nodes + 1)
        finally:
            lab.destroy(scratch)


def change_a_queue(cluster, nodes):
    cluster.inventory["all"]["vars"]["pbs_queues"]["students"]["Priority"] = 41
    watch = "until qmgr -c 'p s' | grep -q 'Priority = 41'; do sleep 0.25; done"
    with ThreadPoolExecutor() as pool:
        began = time.monotonic()
        run = pool.submit(cluster.play, "reconfigure")
        on("head", f'timeout 120 sh -c "{watch}"')
        live, (took, changed) = time.monotonic() - began, run.result()
    report(f"reconfigure, {nodes} nodes, done in {took:.0f} s, a queue live", 15, live, changed)


def report(what, budget, seconds, changed):
    print(f"{what}: {seconds:.0f} s (at most {budget}), {len(changed)} hosts changed")


class Cluster:
    """A copy of the six-host example, so that its secret goes with it."""

    def __init__(self, folder):
        self._folder = folder
        self.inventory = YAML().load(CHECKOUT / "inventory/six-hosts.yml")

    def grow_to(self, nodes):
        self.add([Host(f"node{number}") for number in range(1, nodes + 1)])

    def add(self, hosts):
        lab.up(dict.fromkeys([Host("head"), *hosts], DEFAULT_SUITE), self._folder)
        for host in hosts:
            self.inventory["pbs_nodes"]["hosts"].setdefault(
                host.name, {"ansible_host": host.address}
            )

    def play(self, verb, *arguments):
        """Its seconds, and the hosts that it changed."""
        path = Path(self._folder, "hosts.yml")
        YAML().dump(self.inventory, path)
        options = (f"--inventory={path}", f"--extra-vars={json.dumps(CONNECTION)}")
        began = time.monotonic()
        result = playbook(f"torsion.cluster.{verb}", *options, *arguments, cwd=CHECKOUT)
        return time.monotonic() - began, changed_hosts(result)


if __name__ == "__main__":
    main()
