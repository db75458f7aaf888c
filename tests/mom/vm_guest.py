"""Runs as a systemd service in the virtual machine of test_cgroup2.py, and prints what it sees.

It plays pbs_mom to real supervisors, three times: at first, after a restart of the service, and
after a reboot.
"""

import asyncio
import json
import os
import subprocess
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tests.mom.orders import run_id, start
from torsion.formats.torque.mom_config import parse_mom_config
from torsion.model.job.run import Part
from torsion.mom.fork_client import ForkClient
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.node.trial_job import TrialJobRunner
from torsion.mom.spool import Spool
from torsion.mom.supervisor_client import SupervisorClient
from torsion.protocol.supervisor import KillPart, ModifyPart, PartStatus, RunLimits

HOME, WORK = "/var/spool/torque", Path("/var/tmp")
NODE = NodeConfig("node1", HOME, parse_mom_config(b"$usecp *:/ /", "config"))
THREADS = """import _thread, time
for _ in range(5000): _thread.start_new_thread(time.sleep, (600,))"""


def print_result(name, value):
    print("SEEN", json.dumps([name, value]), flush=True)


async def until(condition):
    while not (value := condition()):
        await asyncio.sleep(0.1)
    return value


def out(job):
    path = WORK / f"{job}.out"
    return path.read_text() if path.exists() else ""


class Daemon:
    def __init__(self):
        Spool(HOME).prepare()
        self.fork_client, self.reports, self.obits = ForkClient("node1", HOME), {}, {}
        self.fork_client.ensure()
        self.supervisors = SupervisorClient(HOME, self.fork_client, self.on_message, self.on_exited)

    def on_message(self, run, message):
        if isinstance(message, PartStatus):
            self.reports[run.job] = message.report
        else:
            print_result("log message", repr(message))

    def on_exited(self, exited):
        self.obits[exited.run.job] = exited.obit

    def spawn(self, job, script, megabytes=0, slots=(0,), node_slots=0):
        parts = (Part("node1", slots, memory=megabytes << 20),)
        order = start(job, script, parts, str(WORK), shells=("/bin/sh",))
        self.supervisors.spawn(launch_spec_of(NODE, replace(order, node_slots=node_slots)))

    async def obit(self, job):
        await until(lambda: job in self.obits)
        return self.obits[job]


async def at_first(mom):
    print_result("containment", mom.fork_client.containment)
    mom.spawn(1, "head -c 200M /dev/zero | tail; sleep 600", megabytes=40)
    obit = await mom.obit(1)
    print_result("over memory", [obit.exit_status, obit.reason.figures["limit_bytes"] >> 20])
    mom.spawn(2, "head -c 60M /dev/zero | tail >/dev/null; head -c 100M /dev/zero >$TMPDIR/file")
    print_result("peak megabytes", (await mom.obit(2)).usage.mem >> 20)

    stubborn = "(setsid sh -c 'trap \"\" TERM; while :; do :; done' &)"
    where = "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"
    mom.spawn(3, f"{stubborn}; echo {where}; sleep 600")
    cgroup = Path((await until(lambda: out(3))).strip())
    print_result("cores", (cgroup / "cpuset.cpus").read_text().strip())
    await until(lambda: mom.reports[3].usage.cput > 1)
    mom.supervisors.send(run_id(3), ModifyPart(True, {}, RunLimits(mem=64 << 20)))
    await until(lambda: "frozen 1" in (cgroup / "cgroup.events").read_text())
    print_result("new limit", int((cgroup / "memory.max").read_text()) >> 20)
    mom.supervisors.send(run_id(3), KillPart(1))
    print_result("deleted", [(await mom.obit(3)).exit_status, cgroup.exists()])

    cgroup.parent.rmdir()
    await exhaust_memory_and_pids(mom, cgroup.parent)

    mom.spawn(4, f"echo; while [ ! -e {WORK}/go ]; do sleep 1; done; exit 4")
    await until(lambda: out(4))


def hold(megabytes):
    """Shell text that prints a line once it holds that much."""
    return f"{{ (head -c {megabytes}M /dev/zero; echo >&3; sleep 600) | tail; }} 3>&1"


async def exhaust_memory_and_pids(mom, cgroup_root):
    trial_jobs = TrialJobRunner(Spool(HOME), mom.fork_client, partial(print_result, "log"))
    await trial_jobs.check(NODE, wanted=True)
    print_result(
        "repaired", [trial_jobs.fault, (cgroup_root / "memory.max").read_text().strip().isdigit()]
    )

    (cgroup_root / "memory.max").write_text("200M")
    mom.spawn(10, f"{hold(40)} & {hold(40)} & {hold(40)}")
    await until(lambda: out(10) == "\n" * 3)
    mom.spawn(11, hold(120), megabytes=150)
    print_result("no request", (await mom.obit(10)).reason.kind)
    await until(lambda: out(11))

    mom.spawn(12, f"python3 -IS -c '{THREADS}'")
    print_result("threads", (await mom.obit(12)).reason.kind)
    print_result("within its request", mom.reports[11].obit)

    (cgroup_root / "memory.max").write_text("60M")
    print_result("node-wide", (await mom.obit(11)).reason.kind)


async def after_a_restart(mom):
    mom.supervisors.adopt(run_id(4))
    await until(lambda: 4 in mom.reports)
    (WORK / "go").touch()
    print_result("adopted", [(await mom.obit(4)).exit_status, mom.fork_client.containment])
    mom.spawn(5, "echo; sleep 600")
    await until(lambda: out(5))
    subprocess.run(["systemctl", "reboot"], check=True)
    await asyncio.sleep(600)


async def after_a_reboot(mom):
    mom.supervisors.adopt(run_id(5))
    obit = await mom.obit(5)
    print_result("shut down", [obit.kind, obit.reason.kind])
    subprocess.run(["systemctl", "poweroff", "-ff"], check=True)


async def main():
    boot_step = len(list(WORK.glob("step*")))
    (WORK / f"step{boot_step}").touch()
    os.sync()
    await (at_first, after_a_restart, after_a_reboot)[boot_step](Daemon())


if __name__ == "__main__":
    asyncio.run(main())
