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

from tests.mom.orders import run_id, start
from torsion.formats.torque.mom_config import parse_mom_config
from torsion.model.job.run import Part
from torsion.mom.fork_client import ForkClient
from torsion.mom.launch.launch_spec import launch_spec_of
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.node.trials import Trials
from torsion.mom.spool import Spool
from torsion.mom.supervisor_client import SupervisorClient
from torsion.protocol.supervisor import KillPart, ModifyPart, PartStatus, RunLimits

HOME, WORK = "/var/spool/torque", Path("/var/tmp")
SITE = NodeConfig("node1", HOME, parse_mom_config(b"$usecp *:/ /", "config"))
THREADS = """import _thread, time
for _ in range(5000): _thread.start_new_thread(time.sleep, (600,))"""


def say(name, value):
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
        self.forks, self.reports, self.obits = ForkClient("node1", HOME), {}, {}
        self.forks.ensure()
        self.supervisors = SupervisorClient(HOME, self.forks, self.on_news, self.on_vanished)

    def on_news(self, run, news):
        if isinstance(news, PartStatus):
            self.reports[run.job] = news.report
        else:
            say("remark", repr(news))

    def on_vanished(self, vanished):
        self.obits[vanished.run.job] = vanished.obit

    def spawn(self, job, script, megabytes=0):
        parts = (Part("node1", (0,), memory=megabytes << 20),)
        order = start(job, script, parts, str(WORK), shells=("/bin/sh",))
        self.supervisors.spawn(launch_spec_of(SITE, order))

    async def obit(self, job):
        await until(lambda: job in self.obits)
        return self.obits[job]


async def at_first(mom):
    say("containment", mom.forks.containment)
    mom.spawn(1, "head -c 200M /dev/zero | tail; sleep 600", megabytes=40)
    obit = await mom.obit(1)
    say("over memory", [obit.exit_status, obit.reason.figures["limit_bytes"] >> 20])
    mom.spawn(2, "head -c 60M /dev/zero | tail >/dev/null; head -c 100M /dev/zero >$TMPDIR/file")
    say("peak megabytes", (await mom.obit(2)).usage.mem >> 20)

    stubborn = "(setsid sh -c 'trap \"\" TERM; while :; do :; done' &)"
    where = "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"
    mom.spawn(3, f"{stubborn}; echo {where}; sleep 600")
    cgroup = Path((await until(lambda: out(3))).strip())
    say("cores", (cgroup / "cpuset.cpus").read_text().strip())
    await until(lambda: mom.reports[3].usage.cput > 1)
    mom.supervisors.tell(run_id(3), ModifyPart(True, {}, RunLimits(mem=64 << 20)))
    await until(lambda: "frozen 1" in (cgroup / "cgroup.events").read_text())
    say("new limit", int((cgroup / "memory.max").read_text()) >> 20)
    mom.supervisors.tell(run_id(3), KillPart(1))
    say("deleted", [(await mom.obit(3)).exit_status, cgroup.exists()])

    cgroup.parent.rmdir()
    await run_short(mom, cgroup.parent)

    mom.spawn(4, f"echo; while [ ! -e {WORK}/go ]; do sleep 1; done; exit 4")
    await until(lambda: out(4))


def hold(megabytes):
    """Shell text that prints a line once it holds that much."""
    return f"{{ (head -c {megabytes}M /dev/zero; echo >&3; sleep 600) | tail; }} 3>&1"


async def run_short(mom, subtree):
    trials = Trials(Spool(HOME), mom.forks, partial(say, "log"))
    await trials.check(SITE, wanted=True)
    say("mended", [trials.fault, (subtree / "memory.max").read_text().strip().isdigit()])

    (subtree / "memory.max").write_text("200M")
    mom.spawn(10, f"{hold(40)} & {hold(40)} & {hold(40)}")
    await until(lambda: out(10) == "\n" * 3)
    mom.spawn(11, hold(120), megabytes=150)
    say("no request", (await mom.obit(10)).reason.kind)
    await until(lambda: out(11))

    mom.spawn(12, f"python3 -IS -c '{THREADS}'")
    say("threads", (await mom.obit(12)).reason.kind)
    say("within its request", mom.reports[11].obit)

    (subtree / "memory.max").write_text("60M")
    say("node-wide", (await mom.obit(11)).reason.kind)


async def after_a_restart(mom):
    mom.supervisors.adopt(run_id(4))
    await until(lambda: 4 in mom.reports)
    (WORK / "go").touch()
    say("adopted", [(await mom.obit(4)).exit_status, mom.forks.containment])
    mom.spawn(5, "echo; sleep 600")
    await until(lambda: out(5))
    subprocess.run(["systemctl", "reboot"], check=True)
    await asyncio.sleep(600)


async def after_a_reboot(mom):
    mom.supervisors.adopt(run_id(5))
    obit = await mom.obit(5)
    say("shut down", [obit.kind, obit.reason.kind])
    subprocess.run(["systemctl", "poweroff", "-ff"], check=True)


async def main():
    turn = len(list(WORK.glob("turn*")))
    (WORK / f"turn{turn}").touch()
    os.sync()
    await (at_first, after_a_restart, after_a_reboot)[turn](Daemon())


if __name__ == "__main__":
    asyncio.run(main())
