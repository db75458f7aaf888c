"""How site.yml and add_node grow from 10 hosts to 100. ANSIBLE_LOG_PATH keeps their output."""

import tempfile
from pathlib import Path

import psutil

from testhosts import lab
from testhosts.host import Host
from tests.bench.install import Cluster

SIZES = (10, 100)
NEW_NODE = Host("head2")  # the nodes' addresses end at node99
# The hosts share this machine's kernel, so each takes its part of these limits.
_NEEDS_OF_A_HOST = {"fs.inotify.max_user_instances": 10, "net.ipv4.neigh.default.gc_thresh3": 10}
_BYTES_OF_A_HOST = 150 << 20


def main():
    if lacking := list(lacks(SIZES[-1])):
        print(f"SKIPPED: {SIZES[-1]} test hosts need {' and '.join(lacking)}")
        return
    few, many = map(measure, SIZES)
    allowed = SIZES[-1] // SIZES[0]
    for verb, seconds in many.items():
        ratio = seconds / few[verb]
        print(f"{verb}: {ratio:.1f} times as long on {allowed} times the hosts (at most {allowed})")


def lacks(hosts):
    for name, each in _NEEDS_OF_A_HOST.items():
        if int(Path("/proc/sys", *name.split(".")).read_text()) < hosts * each:
            yield f"`sysctl {name}={hosts * each}`"
    if psutil.virtual_memory().available < hosts * _BYTES_OF_A_HOST:
        yield f"{hosts * _BYTES_OF_A_HOST >> 20} MB of free memory"


def measure(hosts):
    with tempfile.TemporaryDirectory() as scratch:
        cluster = Cluster(scratch)
        del cluster.inventory["all"]["vars"]["pbs_packages"]  # unpacking MPI would only time dpkg
        try:
            cluster.grow_to(hosts - 1)
            install, _ = cluster.play("site")
            print(f"site.yml, {hosts} bare hosts: {install:.0f} s", flush=True)
            cluster.add([NEW_NODE])
            addition, _ = cluster.play("add_node")
            print(f"add_node, one node to {hosts} hosts: {addition:.0f} s", flush=True)
        finally:
            lab.destroy(scratch)
    return {"site.yml": install, "add_node": addition}


if __name__ == "__main__":
    main()
