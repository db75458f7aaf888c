"""Debian's Slurm at its fastest, run from unpacked packages by whoever runs the benchmark."""

import getpass
import ipaddress
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.bench.peers_sides import Side
from tests.support.cluster import open_folder, until

UNPACKED = Path(sys.prefix, "slurm/usr")  # by `make bench`
SLOTS = 512
# Its high-throughput guide's settings, but with no delay before a scheduling pass.
SETTINGS = """\
ClusterName=bench
SlurmctldHost={host}({address})
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.socket
PluginDir={plugins}
SlurmUser={user}
SlurmdUser={user}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
SlurmctldDebug=error
SlurmdDebug=error
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MinJobAge=5
MaxArraySize=2001
MaxJobCount=50000
MailProg=/bin/true
NodeName={host} NodeAddr={address} CPUs={slots}
PartitionName=batch Nodes=ALL Default=YES
"""


class Slurm(Side):
    name = "slurm"

    def submit(self, script, held=False, members=0):
        options = ["--hold"] * held + [f"--array=1-{members}"] * bool(members)
        return [UNPACKED / "bin/sbatch", "--output=/dev/null", *options, script]

    def status(self, job=None):
        return [UNPACKED / "bin/squeue", *[f"--jobs={job}"] * bool(job)]

    def fill(self, script, count):
        senders = ["xargs", "--max-procs=4", "-I{}", *self.submit(script, held=True)]
        self.run(senders, input="job\n" * count)

    def is_idle(self):
        return not self.run([*self.status(), "--noheader"])

    def version(self):
        return self.run([*self.status(), "--version"]).strip()


def _libraries():
    plugins = next(UNPACKED.glob("lib/*/slurm-wlm"))
    return plugins, {"LD_LIBRARY_PATH": f"{plugins}:{plugins.parent}"}


def why_unavailable():
    if not (UNPACKED / "sbin/slurmctld-wlm").exists():
        return f"it is not in {UNPACKED}, where `make bench` unpacks Debian's packages"
    programs = [UNPACKED / "sbin" / name for name in ("munged", "slurmd-wlm", "slurmstepd-wlm")]
    linked = subprocess.run(
        ["/usr/bin/ldd", *programs], env=_libraries()[1], capture_output=True, text=True
    )
    if missing := {line.split()[0] for line in linked.stdout.splitlines() if "not found" in line}:
        return f"it needs {', '.join(sorted(missing))}"
    try:
        if ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
            return ""
    except OSError:
        pass
    return f"it listens on the address of {socket.gethostname()}, which is not a loopback address"


@contextmanager
def running_slurm():
    plugins, libraries = _libraries()
    address = socket.gethostbyname(socket.gethostname())
    with open_folder() as folder, ExitStack() as daemons:
        with socket.create_server((address, 0)) as one, socket.create_server((address, 0)) as two:
            controller_port, node_port = one.getsockname()[1], two.getsockname()[1]
        settings = SETTINGS.format(
            host=socket.gethostname().partition(".")[0],
            address=address,
            controller_port=controller_port,
            node_port=node_port,
            folder=folder,
            plugins=plugins,
            user=getpass.getuser(),
            slots=SLOTS,
        )
        (folder / "slurm.conf").write_text(settings)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        slurm = Slurm(folder, os.environ | libraries | {"SLURM_CONF": str(folder / "slurm.conf")})
        log, started = daemons.enter_context(open(folder / "daemons.log", "w")), []

        def start(program, *options, ready):
            argv = [UNPACKED / "sbin" / program, *options]
            daemon = subprocess.Popen(
                argv, env=slurm.env, cwd=folder, stdout=log, stderr=log, start_new_session=True
            )
            daemons.enter_context(daemon)
            daemons.callback(daemon.terminate)
            started.append(daemon)
            until(lambda: any(each.poll() is not None for each in started) or ready())
            assert all(each.poll() is None for each in started), Path(log.name).read_text()

        def listens():
            with socket.socket() as probe:
                return not probe.connect_ex((address, controller_port))

        slurm.run([UNPACKED / "sbin/mungekey", f"--keyfile={folder}/munge.key"])
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        door = folder / "munge.socket"
        start("munged", "-F", "--num-threads=10", f"--socket={door}", *files, ready=door.exists)
        start("slurmctld-wlm", "-D", "-i", ready=listens)
        states = [UNPACKED / "bin/sinfo", "--noheader", "--format=%T"]
        stepd = UNPACKED / "sbin/slurmstepd-wlm"
        start("slurmd-wlm", "-D", "-d", stepd, ready=lambda: slurm.run(states).strip() == "idle")
        yield slurm
