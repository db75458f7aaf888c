"""A bridge in a network namespace of its own, with no route to or from the machine."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from testhosts.host import SUBNET, Host
from testhosts.machine import STATE, run

SWITCH = STATE / "switch"


def namespace_of(host: Host) -> Path:
    return host.directory / "network"


def switch_exists() -> bool:
    return os.path.ismount(SWITCH)


def create_switch() -> None:
    _create_namespace(SWITCH)
    _ip(SWITCH, "link add bridge0 address 02:77:00:00:00:01 up type bridge")
    _ip(SWITCH, f"address add {SUBNET}.1/24 dev bridge0")


def remove_switch() -> None:
    # Ansible's persistent SSH connections would keep the namespace alive.
    for process_namespace in Path("/proc").glob("[0-9]*/ns"):
        with suppress(OSError):
            if SWITCH.samefile(process_namespace / "net"):
                os.kill(int(process_namespace.parent.name), signal.SIGKILL)
    _remove_namespace(SWITCH)


def plug_in(host: Host) -> None:
    inside = namespace_of(host)
    _create_namespace(inside)
    # With a fixed MAC address, its peers' ARP entries stay right across a power cut.
    peer = f"name eth0 address {host.mac_address} netns {inside}"
    _ip(SWITCH, f"link add name {host.name} up master bridge0 type veth peer {peer}")
    _ip(inside, f"address add {host.address}/24 dev eth0")
    _ip(inside, "link set eth0 up")


def plug_in_tap(host: Host) -> None:
    """For a host with its own kernel, which opens the device."""
    _ip(SWITCH, f"tuntap add dev {host.name} mode tap")
    # User-Mode Linux would cut off a packet that is longer than the MTU.
    _ip(SWITCH, f"link set dev {host.name} up master bridge0 gso_max_segs 1")


def unplug(host: Host) -> None:
    if switch_exists() and re.search(f": {host.name}[@:]", _ip(SWITCH, "link show")):
        _ip(SWITCH, f"link delete dev {host.name}")
    _remove_namespace(namespace_of(host))


def partition(host: Host) -> None:
    """Only what the bridge forwards is dropped, and the controller is the bridge itself."""
    rules = f'iifname "{host.name}" drop; oifname "{host.name}" drop;'
    chain = f"chain cut {{ type filter hook forward priority 0; {rules} }};"
    _nft(f"add table bridge {host.name} {{ {chain} }}")


def heal(host: Host) -> None:
    _nft(f"add table bridge {host.name}; delete table bridge {host.name}")


def _nft(commands: str) -> None:
    run("nsenter", f"--net={SWITCH}", "nft", commands)


def _create_namespace(namespace: Path) -> None:
    namespace.touch()
    run("unshare", f"--net={namespace}", "ip", "link", "set", "lo", "up")


def _remove_namespace(namespace: Path) -> None:
    if os.path.ismount(namespace):
        run("umount", "--lazy", namespace)


def _ip(namespace: Path, command: str) -> str:
    return run("nsenter", f"--net={namespace}", "ip", *command.split())
