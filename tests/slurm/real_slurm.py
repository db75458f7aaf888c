"""Debian's Slurm, run on loopback from unpacked packages by whoever runs the tests."""

import getpass
import ipaddress
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.cluster import open_folder, until

UNPACKED = Path(sys.prefix, "slurm/usr")  # by `make .venv/slurm/ready`
_SETTINGS = """\
SlurmctldHost={host}({address})
SlurmctldPort={port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={directory}/munge.socket
PluginDir={plugins}
SlurmUser={user}
SlurmdUser={user}
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool-%n
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd-%n.pid
SlurmctldLogFile={directory}/slurmctld.log
SlurmdLogFile={directory}/slurmd-%n.log
SlurmctldDebug=error
SlurmdDebug=error
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MailProg=/bin/true
"""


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


def _free_ports(address, count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((address, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


@contextmanager
def slurm_cluster(nodes, settings, gres=""):
    """Yields the cluster's directory, and an environment in which its commands come first.

    `nodes` has each node's part of its line in slurm.conf, `settings` has that file's other
    lines, and `gres` the text of gres.conf.
    """
    plugins, libraries = _libraries()
    host, address = socket.gethostname(), socket.gethostbyname(socket.gethostname())
    with open_folder() as directory, ExitStack() as daemons:
        port, *node_ports = _free_ports(address, 1 + len(nodes))
        places = {"directory": directory, "plugins": plugins, "address": address, "port": port}
        text = _SETTINGS.format(host=host.partition(".")[0], user=getpass.getuser(), **places)
        for (name, hardware), node_port in zip(nodes.items(), node_ports, strict=True):
            text += f"NodeName={name} NodeAddr={address} Port={node_port} {hardware}\n"
            (directory / f"spool-{name}").mkdir()
        (directory / "slurm.conf").write_text(settings + text)
        (directory / "gres.conf").write_text(gres)
        (directory / "state").mkdir()
        # A daemon that is called by another name than its own ignores GPUs.
        for name in ("slurmctld", "slurmd", "slurmstepd"):
            (directory / name).symlink_to(UNPACKED / "sbin" / f"{name}-wlm")
        env = os.environ | libraries | {"SLURM_CONF": str(directory / "slurm.conf")}
        env["PATH"] = f"{UNPACKED / 'bin'}:{env['PATH']}"
        log, started = daemons.enter_context(open(directory / "daemons.log", "w")), []

        def start(program, *options, ready=lambda: True):
            argv = [program, *options]
            daemon = subprocess.Popen(
                argv, env=env, cwd=directory, stdout=log, stderr=log, start_new_session=True
            )
            daemons.enter_context(daemon)
            daemons.callback(daemon.terminate)
            started.append(daemon)
            await_all(ready)

        def await_all(ready):
            until(lambda: any(each.poll() is not None for each in started) or ready())
            assert all(each.poll() is None for each in started), Path(log.name).read_text()

        def listens():
            with socket.socket() as probe:
                return not probe.connect_ex((address, port))

        def run(*argv):
            return subprocess.run(argv, env=env, stdout=subprocess.PIPE, text=True).stdout

        run(UNPACKED / "sbin/mungekey", f"--keyfile={directory}/munge.key")
        files = [f"--{kind}-file={directory}/munge.{kind}" for kind in ("key", "pid", "seed")]
        door = directory / "munge.socket"
        munged = UNPACKED / "sbin/munged"
        start(munged, "-F", "--num-threads=10", f"--socket={door}", *files, ready=door.exists)
        start(directory / "slurmctld", "-D", "-i", ready=listens)
        for name in nodes:
            start(directory / "slurmd", "-D", "-N", name, "-d", directory / "slurmstepd")
        await_all(lambda: run(UNPACKED / "bin/sinfo", "--noheader", "--format=%T") == "idle\n")
        yield directory, env
