"""What site.yml costs on the controller, for clusters of growing size. No host is contacted.

The inventory is checked and the cluster-wide files are rendered by the real actions, under
ansible-playbook. Then each host's share of the plan is rendered as the `files` action does it.
What Ansible itself spends on a task for each host, mostly a fork, is left out.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from torsion.admin.controller.site.playbook_run import PlaybookRun
from torsion.admin.controller.site.templates import COLLECTION

SIZES = (250, 500, 1000, 2000)
CLUSTER_WIDE = ("nodes", "server.qmgr", "redis.acl", "exports", "hosts", "shosts.equiv")
# One task of site.yml, which every host runs.
FOR_EACH_HOST = ("hosts", "shosts.equiv", "ssh_known_hosts", "ssh_config")
KEEP_PLAN = """\
- ansible.builtin.import_playbook: torsion.cluster.check
- hosts: pbs_servers
  gather_facts: false
  tasks:
    - torsion.cluster.managed_files: {files: %s}
    - ansible.builtin.shell: cp -r local/*/torsion plan
"""


def write_site(folder, size):
    nodes = {
        f"node{number}": {"ansible_host": f"10.1.{number // 250}.{number % 250 + 1}"}
        | ({"pbs_properties": ["bigmem"]} if number % 10 == 0 else {})
        for number in range(1, size)
    }
    head = {"ansible_connection": "local", "pbs_address": "10.0.0.1"}
    variables = {
        "ansible_python_interpreter": sys.executable,
        "pbs_domain": "lab",
        "pbs_np": 32,
        "pbs_mom_config": {"tmpdir": "/scratch"},
        "pbs_users": {f"user{uid}": {"uid": uid} for uid in range(2000, 2200)},
        "pbs_queues": {f"q{n}": {"resources_max": {"walltime": "9:00:00"}} for n in range(10)},
    }
    hosts = "".join(f"    {name}: {json.dumps(each)}\n" for name, each in nodes.items())
    (folder / "hosts.yml").write_text(
        f"pbs_servers:\n  hosts:\n    head: {json.dumps(head)}\npbs_nodes:\n  hosts:\n{hosts}"
        f"all:\n  vars: {json.dumps(variables)}\n"
    )
    owner = {"owner": folder.owner(), "group": folder.group()}
    files = [{"dest": f"{folder}/out/{n}", "template": f"{n}.j2", **owner} for n in CLUSTER_WIDE]
    (folder / "play.yml").write_text(KEEP_PLAN % json.dumps(files))
    (folder / "out").mkdir()
    return list(nodes)


def run_playbook(folder):
    environment = os.environ | {
        "ANSIBLE_CONFIG": str(COLLECTION / "starter/ansible.cfg"),
        "ANSIBLE_LOCAL_TEMP": str(folder / "local"),
    }
    argv = [sys.executable, "-m", "ansible", "playbook", "-i", "hosts.yml", "play.yml"]
    done = subprocess.run(
        argv, cwd=folder, env=environment, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr


def render_for_each(folder, hosts):
    for host in hosts:
        plan = PlaybookRun.load(folder)
        for name in FOR_EACH_HOST:
            plan.render(f"{name}.j2", host, dry_run=False)


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def processor_seconds():
    """With those of Ansible's processes. Other work on the machine hardly changes this figure."""
    return sum(os.times()[:4])


def main(sizes=SIZES):
    print("hosts  check and render  each host's share   total  per host  processor")
    for size in sizes:
        before = processor_seconds()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            nodes = write_site(folder, size)
            once = timed(run_playbook, folder)
            assert (folder / "out/nodes").read_text().count(" np=32") == len(nodes)
            kept = replace(PlaybookRun.load(folder / "plan"), directory=str(folder / "plan"))
            kept.amend()
            each = timed(render_for_each, folder / "plan", nodes)
        total = once + each
        parts = f"{once:14.1f} s  {each:15.1f} s"
        sums = (
            f"{total:4.1f} s  {total / size * 1e3:5.1f} ms  {processor_seconds() - before:7.1f} s"
        )
        print(f"{size:5}  {parts}  {sums}", flush=True)
