"""A host's power switch."""

import subprocess
from contextlib import suppress
from pathlib import Path

from testhosts import cgroups, disk, network, ssh, uml, volume
from testhosts.host import Host
from testhosts.machine import STATE, LabError, wait_until

SHARED_HOME = STATE / "home"
_BOOT_SCRIPT = Path(__file__).with_name("boot.sh")


def switch_on(host: Host) -> None:
    require(host)
    if cgroups.has_processes(host):
        return
    cut(host)  # What a host that powered itself off has left.
    command: list[str | Path]
    if uml.exists(host):
        network.plug_in_tap(host)
        command = [*uml.boot_command(host)]
    else:
        network.plug_in(host)
        script = _BOOT_SCRIPT.read_text()
        command = ["unshare", "--mount", "bash", "-c", script, "boot", host.name, SHARED_HOME]
    groups = cgroups.create(host)
    with (host.directory / "console.log").open("a") as console:
        subprocess.run(
            ["setsid", "--fork", *command],
            cwd=host.directory,
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=console,
            preexec_fn=lambda: cgroups.join(groups),
            check=True,
        )


def cut(host: Host) -> None:
    # The cable goes first, so that peers meet silence, not closed connections.
    network.unplug(host)
    if volume.exists(host) and cgroups.has_processes(host):
        cgroups.set_frozen(host, True)  # No process may see its disk fail.
        with suppress(FileNotFoundError):  # It has yet to be mounted.
            volume.drop_unsynced_writes(host)
    cgroups.kill_and_remove(host)
    if volume.exists(host):
        volume.wait_until_released(host)


def wait_until_ready(host: Host) -> None:
    console = host.directory / "console.log"

    def has_booted() -> bool:
        if not cgroups.has_processes(host):
            raise LabError(f"{host.name} stopped while booting: see {console}")
        state = ssh.run_on(host, "systemctl is-system-running --wait").stdout.strip()
        # A failed unit is for the test to judge: it may be the fault under test.
        return state in ("running", "degraded")

    wait_until(has_booted, f"{host.name} to boot: see {console}")


def require(host: Host) -> None:
    if not disk.exists(host):
        raise LabError(f"there is no host {host.name}: create it with `lab up {host.name}`")


def require_running(host: Host) -> None:
    require(host)
    if not cgroups.has_processes(host):
        raise LabError(f"{host.name} is off: boot it with `lab power-on {host.name}`")
