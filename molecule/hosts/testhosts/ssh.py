"""The way in: a key, the hosts' public keys, and an `ssh` that runs on the bridge."""

import subprocess
from pathlib import Path

from testhosts import uml
from testhosts.host import Host, existing_hosts
from testhosts.machine import STATE, run
from testhosts.network import SWITCH

USER = "ansible"
WRAPPER = STATE / "ssh"
PUBLIC_KEY = STATE / "id_ed25519.pub"
_PRIVATE_KEY = PUBLIC_KEY.with_suffix("")
_CONFIG = STATE / "ssh_config"
# A login takes seconds on User-Mode Linux.
_SHARED_CONNECTION = f"  ControlMaster auto\n  ControlPersist 60\n  ControlPath {STATE}/ssh-%h\n"


def generate_key(path: Path, kind: str) -> None:
    run("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", path)


def create_client() -> None:
    generate_key(_PRIVATE_KEY, "ed25519")
    WRAPPER.write_text(f'#!/bin/sh\nexec nsenter --net={SWITCH} ssh -F {_CONFIG} "$@"\n')
    WRAPPER.chmod(0o755)


def configure_client() -> None:
    sections = [
        f"Host {host.name} {host.address}\n"
        f"  HostName {host.address}\n"
        f"  UserKnownHostsFile {host.directory / 'known_hosts'}\n"
        + (_SHARED_CONNECTION if uml.exists(host) else "")
        for host in existing_hosts()
    ]
    common = (
        f"Host *\n  User {USER}\n  IdentityFile {_PRIVATE_KEY}\n  IdentitiesOnly yes\n"
        "  BatchMode yes\n  ConnectTimeout 10\n  ServerAliveInterval 5\n"
    )
    _CONFIG.write_text("".join(sections) + common)


def run_on(host: Host, command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [WRAPPER, host.name, command], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
